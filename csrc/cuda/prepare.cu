// Feature rows, of any type and stride, into an operand of the expansion.
// The int8 arithmetic must round exactly as segacil_ext/ops/reference.py does.
#include <cmath>

#include "fragment.cuh"

namespace segacil::cuda {

struct Float16 {
  std::uint16_t bits;
  SEGACIL_DEVICE operator float() const { return ptx::float_of_half(bits); }
};

struct Bfloat16 {
  std::uint16_t bits;
  SEGACIL_DEVICE operator float() const { return ptx::float_of(std::uint32_t{bits} << 16); }
};

// A feature row that goes on with zeros. A quad reads it, four adjacent values to a lane.
class Row {
 public:
  static constexpr int kQuadValues = 16;

  // A negative index gives a row of zeros.
  SEGACIL_DEVICE Row(const Features& features, Index index)
      : features_(features),
        start_(index * features.row_stride),
        size_(index < 0 ? 0 : int(features.size)) {}

  SEGACIL_DEVICE void read(int first, double (&x)[4]) const {
    switch (features_.dtype) {
      case Dtype::kFloat16:
        return read_as<Float16>(first, x);
      case Dtype::kBfloat16:
        return read_as<Bfloat16>(first, x);
      case Dtype::kFloat32:
        return read_as<float>(first, x);
      default:
        return read_as<double>(first, x);
    }
  }

 private:
  template <class Value>
  SEGACIL_DEVICE void read_as(int first, double (&x)[4]) const {
    const Value* values = static_cast<const Value*>(features_.data);
    Value raw[4] = {};
    SEGACIL_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (first + i < size_) raw[i] = values[start_ + (first + i) * features_.stride];
    }
    SEGACIL_UNROLL
    for (int i = 0; i < 4; ++i) x[i] = raw[i];
  }

  const Features& features_;
  Index start_;
  int size_;
};

// Writes xq = rint(x / max|x| * 127), and returns the staircase's scale c.
SEGACIL_DEVICE float write(const Row& row, int length, std::int8_t* out) {
  double x[4], largest = 0;
  SEGACIL_NO_UNROLL
  for (int first = 4 * quad_lane(); first < length; first += Row::kQuadValues) {
    row.read(first, x);
    SEGACIL_UNROLL
    for (int i = 0; i < 4; ++i) largest = fmax(largest, fabs(x[i]));
  }
  largest = reduce_quad(largest, [](double a, double b) { return fmax(a, b); });
  if (largest == 0) largest = 1;

  std::int32_t squares = 0;
  SEGACIL_NO_UNROLL
  for (int first = 4 * quad_lane(); first < length; first += Row::kQuadValues) {
    row.read(first, x);
    std::uint32_t word = 0;
    SEGACIL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto level = std::int32_t(rint(x[i] / largest * kTop));
      squares += level * level;
      word |= std::uint32_t(level & 0xFF) << 8 * i;
    }
    *reinterpret_cast<std::uint32_t*>(out + first) = word;
  }
  squares = reduce_quad(squares, [](std::int32_t a, std::int32_t b) { return a + b; });
  return squares == 0 ? 0 : float(kTop / (128 * sqrt(double(squares))));
}

// The float64 precision only widens its features, and has no scale.
SEGACIL_DEVICE float write(const Row& row, int length, double* out) {
  SEGACIL_NO_UNROLL
  for (int first = 4 * quad_lane(); first < length; first += Row::kQuadValues) {
    double x[4];
    row.read(first, x);
    SEGACIL_UNROLL
    for (int i = 0; i < 4; ++i) out[first + i] = x[i];
  }
  return 1;
}

// A quad takes a row. It mostly waits for memory, so many small blocks run at once.
template <class T>
struct Prepare : Kernel {
  static constexpr int kThreads = 128, kRows = kThreads / 4;

  Features features;
  Labels labels;
  Prepared out;

  SEGACIL_DEVICE void run(int block, char*) const {
    const Index slot = Index{block} * kRows + 8 * warp() + quad();
    const Index source = slot >= features.rows ? -1 : labels.order ? labels.order[slot] : slot;
    T* values = reinterpret_cast<T*>(out.rows.data + slot * out.rows.row_stride);
    const int length = int(out.rows.slices) * kSliceLength<T>;
    const float scale = write(Row(features, source), length, values);
    if (quad_lane() == 0) out.tags[slot] = {scale, label(source)};
  }

  // The caller refuses labels that are out of range. Even so, none may become an address.
  SEGACIL_DEVICE int label(Index row) const {
    const Index id = row < 0 || !labels.ids ? -1 : labels.ids[row];
    return id >= 0 && id < labels.classes ? int(id) : kNoLabel;
  }
};

template <class T>
void prepare(const Queue& queue, const Features& features, const Labels& labels,
             const Prepared& out) {
  static_assert(kBlockRows % Prepare<T>::kRows == 0);
  launch(queue, out.rows.rows / Prepare<T>::kRows, Prepare<T>{{}, features, labels, out});
}

template void prepare<std::int8_t>(const Queue&, const Features&, const Labels&, const Prepared&);
template void prepare<double>(const Queue&, const Features&, const Labels&, const Prepared&);

}  // namespace segacil::cuda
