// Features, labels and matrices into the operands of the products.
// The int8 arithmetic must round exactly as segacil_ext/ops/reference.py does.
#include <cmath>

#include "layout.cuh"

namespace segacil::cuda {

struct Float16 {
  std::uint16_t bits;
  SEGACIL_DEVICE operator float() const { return ptx::float_of_half(bits); }
};

struct Bfloat16 {
  std::uint16_t bits;
  SEGACIL_DEVICE operator float() const { return ptx::float_of(std::uint32_t{bits} << 16); }
};

// A feature row that goes on with zeros, and is read by a warp.
template <class Value>
class Row {
 public:
  SEGACIL_DEVICE Row(const Features& features, Index index)
      : values_(static_cast<const Value*>(features.data)),
        start_(index * features.row_stride),
        stride_(features.stride),
        size_(index < features.rows ? int(features.size) : 0) {}

  // Calls visit(column, x) for this lane's share of the first `length` values.
  template <class Visit>
  SEGACIL_DEVICE void read(int length, Visit visit) const {
    constexpr int kInFlight = 4;
    SEGACIL_NO_UNROLL
    for (int first = lane(); first < length; first += 32 * kInFlight) {
      Value x[kInFlight] = {};
      SEGACIL_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (first + 32 * i < size_) x[i] = values_[start_ + (first + 32 * i) * stride_];
      }
      SEGACIL_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (first + 32 * i < length) visit(first + 32 * i, double(x[i]));
      }
    }
  }

 private:
  const Value* values_;
  Index start_, stride_;
  int size_;
};

// A warp takes a row.
template <class T>
struct Prepare : Kernel {
  static constexpr int kThreads = 256, kRows = kThreads / 32;
  static_assert(kSliceLength<T> % kRows == 0);

  Features features;
  Side side;
  Operand rows;
  float* scales;
  const std::int64_t* labels;
  Operand members;

  SEGACIL_DEVICE void run(int block, char*) const {
    const Index index = Index{block} * kRows + warp();
    if (labels) {
      const Index label = index < features.rows ? labels[index] : -1;
      for (Index id = lane(); id < members.rows; id += 32)
        *value_at<T>(members, id, index) = id == label;
    }
    switch (features.dtype) {
      case Dtype::kFloat16:
        return write(Row<Float16>(features, index), index);
      case Dtype::kBfloat16:
        return write(Row<Bfloat16>(features, index), index);
      case Dtype::kFloat32:
        return write(Row<float>(features, index), index);
      default:
        return write(Row<double>(features, index), index);
    }
  }

  // In int8, xq = rint(x / max|x| * 127) and the staircase's scale c. In float64, the row as it is.
  template <class Value>
  SEGACIL_DEVICE void write(const Row<Value>& row, Index index) const {
    const int length = int(rows.slices) * kSliceLength<T>;
    const Index place = place_of<T>(index, side);
    if constexpr (std::is_integral_v<T>) {
      double largest = 0;
      row.read(length, [&](int, double x) { largest = fmax(largest, fabs(x)); });
      largest = reduce<32>(largest, [](double a, double b) { return fmax(a, b); });
      if (largest == 0) largest = 1;

      std::int32_t squares = 0;
      row.read(length, [&](int column, double x) {
        // Many features are zero, and dividing zero takes a slow path.
        const auto level = x == 0 ? 0 : std::int32_t(rint(x / largest * kTop));
        squares += level * level;
        *value_at<T>(rows, place, column) = T(level);
      });
      squares = reduce<32>(squares, [](std::int32_t a, std::int32_t b) { return a + b; });
      if (lane() == 0) scales[index] = squares ? float(kTop / (128 * sqrt(double(squares)))) : 0;
    } else {
      row.read(length, [&](int column, double x) { *value_at<T>(rows, place, column) = x; });
    }
  }
};

// A thread makes a chunk. Neighbouring threads read neighbouring columns.
template <class T>
struct Transpose : Kernel {
  static constexpr int kThreads = 256;

  const T* matrix;
  Index height, width;
  Side side;
  Operand out;

  SEGACIL_DEVICE void run(int block, char*) const {
    const Index number = Index{block} * kThreads + ptx::thread();
    const Index column = number % out.rows, first = number / out.rows * Chunk<T>::kLength;
    if (first >= out.slices * kSliceLength<T>) return;
    T* chunk = value_at<T>(out, place_of<T>(column, side), first);
    *reinterpret_cast<Chunk<T>*>(chunk) = Chunk<T>::of([&](int i) {
      return column < width && first + i < height ? matrix[(first + i) * width + column] : T{0};
    });
  }
};

template <class T>
void prepare(const Queue& queue, const Features& features, Side side, const Operand& rows,
             float* scales, const std::int64_t* labels, const Operand& members) {
  launch(queue, rows.rows / Prepare<T>::kRows,
         Prepare<T>{{}, features, side, rows, scales, labels, members});
}

template <class T>
void transpose(const Queue& queue, const T* matrix, Index height, Index width, Side side,
               const Operand& out) {
  launch(queue, ceil_div(out.rows * out.slices * kChunks, Transpose<T>::kThreads),
         Transpose<T>{{}, matrix, height, width, side, out});
}

SEGACIL_IN_BOTH_PRECISIONS(prepare);
SEGACIL_IN_BOTH_PRECISIONS(transpose);

}  // namespace segacil::cuda
