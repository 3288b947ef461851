// The streaming Gram update, Eq. 18: G += h^T h for one panel, on and below the diagonal.
#include "hopper_tile.cuh"
#include "order.cuh"
#include "tile.cuh"

namespace segacil::cuda {

template <class T, class Sums>
struct GramIn : Kernel {
  static constexpr int kThreads = Sums::kThreads, kSharedBytes = Sums::kSharedBytes;

  Operand panel;
  Total<T>* gram;

  Index blocks() const { return panel.slices ? Triangle<Sums>::tiles(panel.rows) : 0; }

  // No other thread adds to these. An atomic only spares the wait for the old value.
  SEGACIL_DEVICE auto adding(const Corner& corner) const {
    return [corner, width = panel.rows, gram = gram](int row, int column, auto sum) {
      const Index i = corner.row + row, j = corner.column + column;
      if (i < width && j <= i) ptx::atomic_add(gram + i * width + j, sum);
    };
  }
};

// The sums of either tile fill half the registers of a multiprocessor.
template <class T>
using GramTile =
    TileFor<T, Tile<std::int8_t, 128, 256, 64, 64, 4>, Tile<double, 128, 128, 64, 32, 6>>;

template <class T>
struct Gram : GramIn<T, GramTile<T>> {
  SEGACIL_DEVICE void run(int block, char* shared) const {
    const Operand& panel = this->panel;
    const Corner corner = Triangle<GramTile<T>>::corner(block, panel.rows);
    GramTile<T>(panel, corner.row, panel, corner.column, shared).for_each(this->adding(corner));
  }
};

struct HopperGram : GramIn<std::int8_t, HopperTile> {
  static constexpr int kMaxSharedBytes = 227 * 1024;

  SEGACIL_DEVICE void run(int block, char* shared) const {
    const Corner corner = Triangle<HopperTile>::corner(block, panel.rows);
    HopperTile::of(panel, corner.row, corner.column, shared, adding(corner));
  }
};

template <class T>
void add_gram(const Queue& queue, const Panel& panel, Total<T>* gram) {
  const auto start = [&](auto kernel) { launch(queue, kernel.blocks(), kernel); };
  if constexpr (std::is_integral_v<T>) {
    if (panel.slices * kSliceBytes > kMaxInt8Length) {
      throw std::invalid_argument("too many rows for one panel");
    }
    if (panel.for_hopper) return start(HopperGram{{{}, panel, gram}});
  }
  start(Gram<T>{{{}, panel, gram}});
}

template void add_gram<std::int8_t>(const Queue&, const Panel&, std::int64_t*);
template void add_gram<double>(const Queue&, const Panel&, double*);

}  // namespace segacil::cuda
