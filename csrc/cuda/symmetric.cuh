// Updates of a symmetric matrix, on and below its diagonal.
#pragma once

#include "layout.cuh"

namespace segacil::cuda {

// to[i][j] = change(from[i][j], the tile's sum), for j <= i < width. `change` may alter the sum.
//
// A lane's two adjacent values move in one access where they can: on an H100, an update in place
// takes several times as long by single values. A store between two loads would make the second
// wait for the first, so they go in batches.
template <class Tile, class T, class Change>
SEGACIL_DEVICE void update_triangle(Tile& tile, const T* from, T* to, Index width, Change change) {
  constexpr int kBatch = 4;
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(from) | reinterpret_cast<std::uintptr_t>(to);
  const bool aligned = width % 2 == 0 && addresses % kChunkBytes == 0;
  SEGACIL_UNROLL
  for (int i = 0; i < Tile::kOwnRows; ++i) {
    const Index row = tile.row(i), first = row * width + tile.column(0);
    // Pair n is 8 n columns on. This many columns are in the triangle, and this many can be paired.
    const int inside = row < width ? int(row - tile.column(0)) + 1 : 0;
    const int paired = aligned ? inside - 1 : 0;
    SEGACIL_UNROLL
    for (int batch = 0; batch < Tile::kAcross; batch += kBatch) {
      T pairs[kBatch][2] = {};
      SEGACIL_UNROLL
      for (int n = batch; n < batch + kBatch; ++n) {
        T(&pair)[2] = pairs[n - batch];
        const T* place = from + first + 8 * n;
        if (8 * n < paired) {
          ptx::load_pair(pair, place);
        } else {
          if (8 * n < inside) pair[0] = place[0];
          if (8 * n + 1 < inside) pair[1] = place[1];
        }
      }
      SEGACIL_UNROLL
      for (int n = batch; n < batch + kBatch; ++n) {
        const T(&old)[2] = pairs[n - batch];
        const T pair[] = {change(old[0], tile(i, 2 * n)), change(old[1], tile(i, 2 * n + 1))};
        T* place = to + first + 8 * n;
        if (8 * n < paired) {
          ptx::store_pair(place, pair);
        } else {
          if (8 * n < inside) place[0] = pair[0];
          if (8 * n + 1 < inside) place[1] = pair[1];
        }
      }
    }
  }
}

}  // namespace segacil::cuda
