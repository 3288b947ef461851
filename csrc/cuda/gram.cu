// The streaming Gram update, Eq. 18: G += h^T h for one panel, on and below the diagonal.
#include "hopper_tile.cuh"
#include "symmetric.cuh"
#include "tile.cuh"

namespace segacil::cuda {

template <class T>
struct Gram {
  const Total<T>* start;
  Total<T>* gram;
  Index width;

  template <class Tile, class Sum>
  SEGACIL_DEVICE void operator()(Tile& tile, Sum sum) const {
    sum();
    update_triangle(tile, start, gram, width, [](Total<T> old, auto added) { return old + added; });
  }
};

// The blocks of a wave share their operands in L2 only while they keep in step. A short ring holds
// back those that lead, since it is they who wait for memory.
template <class T>
void add_gram(const Queue& queue, const Operand& units, const Total<T>* start, Total<T>* gram) {
  const Gram<T> job{start, gram, units.rows};
  if constexpr (std::is_integral_v<T>) {
    using Elsewhere = Tile<T, 128, 256, 64, 64, 4>;
    multiply_bytes<HopperTile<4>, Elsewhere, Triangle>(queue, units, units, job, kMaxInt8Slices);
  } else {
    multiply<Tile<T, 128, 128, 64, 32, 6>, Triangle>(queue, units, units, job);
  }
}

SEGACIL_IN_BOTH_PRECISIONS(add_gram);

}  // namespace segacil::cuda
