// The expansion of Eq. 5, h = relu(x W), written as the operand of the product that follows it.
//
// A lane stores 16 bytes of a slice straight from its registers. In float64 those are two adjacent
// columns of its tile. In int8, byte 16 t + 2 j + e of a slice is column 8 j + 2 t + e.
//
//   ExpandPanel writes h^T for the Gram kernel, whose sum over rows does not mind their order.
//   Expand writes h. It is given the units in the opposite order, so that they come out right.
#include "order.cuh"
#include "tile.cuh"

namespace segacil::cuda {

// A lane's part of one slice of h.
template <class T>
struct Chunk;

template <>
struct alignas(kChunkBytes) Chunk<std::int8_t> {
  static constexpr int kLength = 16;
  std::uint32_t words[4];

  // min(127, rint(max(z, 0) c)) in the low byte, rounded exactly as in
  // segacil_ext/ops/reference.py. Floats are clamped as the integers that their bits spell. Adding
  // 2^23 rounds to an integer, ties to even, at a quarter of the cost of a conversion.
  SEGACIL_DEVICE static std::uint32_t activate(std::int32_t z, float scale) {
    const auto level = ptx::clamp(ptx::bits_of(float(z) * scale), ptx::bits_of(kTop));
    return ptx::bits_of(ptx::float_of(level) + 0x1p23f);
  }

  template <class Value>
  SEGACIL_DEVICE static Chunk of(Value value) {
    Chunk chunk;
    SEGACIL_UNROLL
    for (int k = 0; k < kLength; k += 4) {
      chunk.words[k / 4] = ptx::pack(value(k), value(k + 1), value(k + 2), value(k + 3));
    }
    return chunk;
  }

  SEGACIL_DEVICE std::int32_t dot(const Chunk& other, std::int32_t sum) const {
    SEGACIL_UNROLL
    for (int i = 0; i < 4; ++i) sum = ptx::dot(words[i], other.words[i], sum);
    return sum;
  }
};

template <>
struct alignas(kChunkBytes) Chunk<double> {
  static constexpr int kLength = 2;
  double values[2];

  SEGACIL_DEVICE static double activate(double z, float) { return z < 0 ? 0 : z; }

  template <class Value>
  SEGACIL_DEVICE static Chunk of(Value value) {
    return {{double(value(0)), double(value(1))}};
  }

  SEGACIL_DEVICE double dot(const Chunk& other, double sum) const {
    return sum + values[0] * other.values[0] + values[1] * other.values[1];
  }
};

// One block's tile of relu(left right^T), as chunks.
template <class T>
struct Activated {
  // Its loop is short, so several blocks share a multiprocessor: one's epilogue overlaps another's
  // products.
  using Sums = TileFor<T, Tile<std::int8_t, 128, kBlockRows, 64, 64, 4>,
                       Tile<double, 64, kBlockRows, 32, 64, 4>>;
  static constexpr int kResident = 2;
  static constexpr int kLength = Chunk<T>::kLength;
  static constexpr int kRows = 2 * Sums::kDown, kSlices = 2 * Sums::kAcross / kLength;

  Corner corner;
  Chunk<T> chunks[kRows][kSlices];

  // Where in the whole product a chunk's row lies, and the column of its value k.
  SEGACIL_DEVICE Index row(int i) const { return corner.row + Sums::row(i / 2, i % 2); }
  SEGACIL_DEVICE Index column(int slice, int k) const {
    return corner.column + Sums::column((slice * kLength + k) / 2, k % 2);
  }

  static Index blocks(const Operand& left, const Operand& right) {
    return Rectangle<Sums>::tiles(left.rows, right.rows);
  }

  // scale(row, column) is the staircase's.
  template <class Scale>
  SEGACIL_DEVICE Activated(const Operand& left, const Operand& right, int block, char* shared,
                           Scale scale)
      : corner(Rectangle<Sums>::corner(block, right.rows)) {
    const Sums z(left, corner.row, right, corner.column, shared);
    for_each([&](int i, int slice) {
      chunks[i][slice] = Chunk<T>::of([&](int k) {
        const auto sum = z.sums[i / 2][(slice * kLength + k) / 2][i % 2 * 2 + k % 2];
        return Chunk<T>::activate(sum, scale(row(i), column(slice, k)));
      });
    });
  }

  SEGACIL_DEVICE void store(const Operand& out, bool swizzle = false) const {
    const Index first = (corner.column + Sums::warp_column()) / kSliceLength<T>;
    for_each([&](int i, int slice) {
      if (row(i) >= out.rows || first + slice >= out.slices) return;
      char* place = out.data + row(i) * out.row_stride + (first + slice) * out.slice_stride;
      reinterpret_cast<Chunk<T>*>(place)[quad_lane() ^ (swizzle ? quad() / 2 : 0)] =
          chunks[i][slice];
    });
  }

  template <class Visit>
  SEGACIL_DEVICE static void for_each(Visit visit) {
    SEGACIL_UNROLL
    for (int n = 0; n < kRows * kSlices; ++n) visit(n / kSlices, n % kSlices);
  }
};

template <class T>
struct Expand : Kernel {
  using H = Activated<T>;
  static constexpr int kThreads = H::Sums::kThreads, kSharedBytes = H::Sums::kSharedBytes;
  static constexpr int kResident = H::kResident;

  Prepared x;
  Operand units, out;

  SEGACIL_DEVICE void run(int block, char* shared) const {
    const auto scale = [&](Index row, Index) { return x.tags[row].scale; };
    H(x.rows, units, block, shared, scale).store(out);
  }
};

template <class T>
struct ExpandPanel : Expand<T> {
  using H = Activated<T>;
  using Expand<T>::x;

  bool for_hopper;
  Total<T>* cross;
  Index classes;

  SEGACIL_DEVICE void run(int block, char* shared) const {
    const auto scale = [&](Index, Index column) { return x.tags[column].scale; };
    const H h(this->units, x.rows, block, shared, scale);
    int labels[H::kSlices * H::kLength];
    SEGACIL_UNROLL
    for (int n = 0; n < H::kSlices * H::kLength; ++n) {
      labels[n] = x.tags[h.column(n / H::kLength, n % H::kLength)].label;
    }
    h.store(this->out, for_hopper);

    // Every quad spans the same rows, so the warp agrees on this.
    const auto next_after = [&](int label) {
      int next = kNoLabel;
      SEGACIL_UNROLL
      for (const int other : labels) next = other > label ? lesser(next, other) : next;
      return reduce_quad(next, [](int a, int b) { return lesser(a, b); });
    };
    // Once for each label among the warp's rows, so usually once if the rows are sorted.
    SEGACIL_NO_UNROLL
    for (int label = next_after(-1); label != kNoLabel; label = next_after(label)) {
      add_class(h, labels, label);
    }
  }

  // One column of Q += h^T y, Eq. 23.
  SEGACIL_DEVICE void add_class(const H& h, const int* labels, int label) const {
    using Sum = typename H::Sums::Sum;
    Sum totals[H::kRows] = {};
    H::for_each([&](int i, int slice) {
      const auto y = Chunk<T>::of([&](int k) { return labels[slice * H::kLength + k] == label; });
      totals[i] = h.chunks[i][slice].dot(y, totals[i]);
    });
    SEGACIL_UNROLL
    for (int i = 0; i < H::kRows; ++i) {
      const Sum total = reduce_quad(totals[i], [](Sum a, Sum b) { return a + b; });
      if (quad_lane() == 0 && h.row(i) < this->out.rows) {
        ptx::atomic_add(cross + h.row(i) * classes + label, total);
      }
    }
  }
};

template <class T>
void expand(const Queue& queue, const Prepared& x, const Operand& units, const Operand& h) {
  launch(queue, Activated<T>::blocks(x.rows, units), Expand<T>{{}, x, units, h});
}

template <class T>
void expand_panel(const Queue& queue, const Prepared& x, const Operand& units, const Panel& panel,
                  Total<T>* cross, Index classes) {
  const ExpandPanel<T> kernel{{{}, x, units, panel}, panel.for_hopper, cross, classes};
  launch(queue, Activated<T>::blocks(units, x.rows), kernel);
}

template void expand<std::int8_t>(const Queue&, const Prepared&, const Operand&, const Operand&);
template void expand<double>(const Queue&, const Prepared&, const Operand&, const Operand&);
template void expand_panel<std::int8_t>(const Queue&, const Prepared&, const Operand&, const Panel&,
                                        std::int64_t*, Index);
template void expand_panel<double>(const Queue&, const Prepared&, const Operand&, const Panel&,
                                   double*, Index);

}  // namespace segacil::cuda
