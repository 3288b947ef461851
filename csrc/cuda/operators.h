// What the binding can ask of the kernels. segacil_ext/ops/reference.py defines the results.
// Each call queues one kernel and returns. Every pointer is device memory that the caller owns.
#pragma once

#include <cstdint>
#include <type_traits>

namespace segacil::cuda {

using Index = std::int64_t;

// The main loop takes this many bytes of each row at a time: 64 int8 or 8 float64 values.
constexpr int kSliceBytes = 64;
template <class T>
constexpr int kSliceLength = kSliceBytes / sizeof(T);

// T is std::int8_t, whose sums are int64, or double.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, std::int64_t, T>;

struct Queue {
  int device;
  void* stream;
  int multiprocessors;
  bool hopper;  // whether the device runs the code for sm_90a
};

// One side of a product A B^T. The sum runs along the rows, which are whole slices long and end in
// zeros. The address is a multiple of 16.
//
// It is a plain matrix, or a panel: panel[slice][row][64 bytes], in which the 16-byte chunk c of
// row r is in place c ^ (r / 2 % 4). That is how Hopper's tensor cores read their shared memory, so
// a tile of a panel gets there by one copy. The int8 operands of a product are all panels.
struct Operand {
  char* data;
  Index rows, slices;
  bool is_panel;
};

enum class Dtype { kFloat16, kBfloat16, kFloat32, kFloat64 };

struct Features {
  const void* data;
  Dtype dtype;
  Index rows, size;
  Index row_stride, stride;  // in elements
};

// Which operand of `expand` something is to be.
enum class Side { kLeft, kRight };

// Writes the features as `rows`, of which there are whole slices, and in int8 the staircase's scale
// for each. If there are labels, `members` gets y^T: a row for each class.
template <class T>
void prepare(const Queue& queue, const Features& features, Side side, const Operand& rows,
             float* scales, const std::int64_t* labels, const Operand& members);

// Writes the columns of matrix[height][width] as the rows of `out`. On the right, there are whole
// slices of them.
template <class T>
void transpose(const Queue& queue, const T* matrix, Index height, Index width, Side side,
               const Operand& out);

// out = relu(left right^T). That is h if the feature rows are on the left and W^T is on the right,
// and h^T the other way around.
template <class T>
void expand(const Queue& queue, const Operand& left, const Operand& right, Side features,
            const float* scales, const Operand& out);

// On and below the diagonal, gram[width][width] = start + units units^T. The two may be one matrix.
template <class T>
void add_gram(const Queue& queue, const Operand& units, const Total<T>* start, Total<T>* gram);

// sums[left.rows][right.rows] += left right^T.
template <class T>
void add_product(const Queue& queue, const Operand& left, const Operand& right, Total<T>* sums);

// The rows that `write_digits` makes for each class.
constexpr int kDigits = 8;

// Writes weight[width][classes] as int8 digits, and the step of each class.
void write_digits(const Queue& queue, const double* weight, Index width, const Operand& digits,
                  double* steps);

// scores[h.rows][classes] += h weight, for an int8 h.
void add_scores(const Queue& queue, const Operand& h, const Operand& digits, const double* steps,
                double* scores);

// inverse[width][width] -= gain gain^T. It reads the lower triangle and writes both.
void downdate(const Queue& queue, const Operand& gain, double* inverse);

}  // namespace segacil::cuda
