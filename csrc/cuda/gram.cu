// The streaming Gram update, Eq. 18: G += h^T h for one panel, on and below the diagonal.
#include "hopper_tile.cuh"
#include "tile.cuh"

namespace segacil::cuda {

template <class T>
struct Gram {
  const Total<T>* start;
  Total<T>* gram;
  Index width;

  // A store between two loads would make the second wait for the first, so they go in batches.
  template <class Tile>
  SEGACIL_DEVICE void operator()(Tile& tile) const {
    constexpr int kBatch = 8;
    SEGACIL_UNROLL
    for (int i = 0; i < Tile::kOwnRows; ++i) {
      const Index row = tile.row(i), first = row * width + tile.column(0);
      const int last = row < width ? int(row - tile.column(0)) : -1;  // the diagonal's offset
      const auto offset = [&](int j) { return int(tile.column(j) - tile.column(0)); };
      SEGACIL_UNROLL
      for (int batch = 0; batch < Tile::kOwnColumns; batch += kBatch) {
        Total<T> old[kBatch] = {};
        SEGACIL_UNROLL
        for (int j = batch; j < batch + kBatch; ++j) {
          if (offset(j) <= last) old[j - batch] = start[first + offset(j)];
        }
        SEGACIL_UNROLL
        for (int j = batch; j < batch + kBatch; ++j) {
          if (offset(j) <= last) gram[first + offset(j)] = old[j - batch] + tile(i, j);
        }
      }
    }
  }
};

template <class T>
void add_gram(const Queue& queue, const Operand& units, const Total<T>* start, Total<T>* gram) {
  const Gram<T> finish{start, gram, units.rows};
  if constexpr (std::is_integral_v<T>) {
    using Elsewhere = Tile<T, 128, 256, 64, 64, 4>;
    multiply_bytes<Elsewhere, Triangle>(queue, units, units, finish, kMaxInt8Slices);
  } else {
    multiply<Tile<T, 64, 64, 32, 32, 6>, Triangle>(queue, units, units, finish);
  }
}

SEGACIL_IN_BOTH_PRECISIONS(add_gram);

}  // namespace segacil::cuda
