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

// Prepared rows come in whole blocks of this many. Those past the last feature row are zero.
constexpr int kBlockRows = 128;

// The largest level of a quantised feature, and of h.
constexpr int kTop = 127;

// 132,104 products of 127 x -128 fill an int32, so no int8 sum may be longer.
constexpr Index kMaxInt8Length = 132'104;

struct Queue {
  int device;
  void* stream;
};

// One side of a product A B^T. The sum runs along the rows, which are whole slices long.
// The address and both strides (in bytes) are multiples of 16.
struct Operand {
  char* data;
  Index rows, slices;
  Index row_stride, slice_stride;
};

// h^T, with each slice of all units in one piece: panel[slice][unit][64 bytes].
struct Panel : Operand {
  // For the int8 kernel of sm_90a. The 16-byte chunk c of unit u is then in place c ^ (u / 2 % 4).
  bool for_hopper;
};

enum class Dtype { kFloat16, kBfloat16, kFloat32, kFloat64 };

struct Features {
  const void* data;
  Dtype dtype;
  Index rows, size;
  Index row_stride, stride;  // in elements
};

struct Labels {
  const std::int64_t* ids;    // null if there are none
  const std::int64_t* order;  // null, or a permutation of the rows: quickest if it sorts the ids
  Index classes;
};

constexpr int kNoLabel = 0x7FFFFFFF;

struct alignas(8) Tag {
  float scale;  // the staircase's c
  int label;
};

// Feature rows as the expansion takes them.
struct Prepared {
  Operand rows;
  Tag* tags;  // one for each row
};

// T is std::int8_t, whose sums are int64, or double.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, std::int64_t, T>;

template <class T>
void prepare(const Queue& queue, const Features& features, const Labels& labels,
             const Prepared& out);

// h = relu(x W), a row for each row of x. A column of W or h is a unit, and `units` is W^T, in the
// order that expand.cu describes.
template <class T>
void expand(const Queue& queue, const Prepared& x, const Operand& units, const Operand& h);

// Writes h^T as a panel, and adds h^T y to cross[width][classes].
template <class T>
void expand_panel(const Queue& queue, const Prepared& x, const Operand& units, const Panel& panel,
                  Total<T>* cross, Index classes);

// gram[width][width] += the lower triangle of panel panel^T.
template <class T>
void add_gram(const Queue& queue, const Panel& panel, Total<T>* gram);

// scores[h.rows][classes] += h weight, for int8 h. Each class has eight rows of `digits` and one of
// `steps`, as score.cu describes.
void add_scores(const Queue& queue, const Operand& h, const Operand& digits, const double* steps,
                double* scores);

// sums[left.rows][right.rows] += left right^T.
void add_product(const Queue& queue, const Operand& left, const Operand& right, double* sums);

// inverse[width][width] -= gain gain^T. It reads the lower triangle and writes both.
void downdate(const Queue& queue, const Operand& gain, double* inverse);

}  // namespace segacil::cuda
