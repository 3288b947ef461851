// The expansion h = staircase(xq Wq) of Eq. 5, one register tile at a time, and its two
// consumers: packing for the Gram kernel, and scoring. h never reaches memory in any other form.
#pragma once

#include "vector.h"

namespace segacil::cpu {
namespace {

// min(127, rint(max(z, 0) * c)). Adding 2^23 rounds to an integer, ties to even, and leaves it in
// the low bits. The build turns contraction off, so the product is rounded before the sum.
template <class Isa>
SEGACIL_INLINE typename Isa::Ints staircase(typename Isa::Ints z, float scale) {
  using Ints = typename Isa::Ints;
  using Floats = typename Isa::Floats;
  const Floats product = __builtin_convertvector(z > 0 ? z : Ints{}, Floats) * scale;
  const Ints h = (Ints)(product + 0x1p23f) - 0x4B000000;
  return h < kTop ? h : Ints{} + kTop;
}

// The products of the rows from `row` on with one strip.
template <class Isa>
SEGACIL_INLINE Tile<Isa> multiply_tile(const Rows& rows, Index row, const Word* strip) {
  using T = Tile<Isa>;
  T tile;
  SEGACIL_UNROLL
  for (int r = 0; r < T::kRows; ++r) {
    SEGACIL_UNROLL
    for (int v = 0; v < T::kVectors; ++v) {
      tile.at[r][v] = typename Isa::Ints{} + (Isa::kBias ? rows.starts[row + r] : 0);
    }
  }
  const Word* x = rows.values + row * rows.words;
  _Pragma("GCC unroll 4") for (Index word = rows.words; word > 0; --word) {
    tile.add_word(x, strip);
  }
  return tile;
}

// h for the rows from `row` on, and one strip of the projection.
template <class Isa>
SEGACIL_INLINE Tile<Isa> expand_tile(const Rows& rows, Index row, const Word* projection) {
  using T = Tile<Isa>;
  T tile = multiply_tile<Isa>(rows, row, projection);
  SEGACIL_UNROLL
  for (int r = 0; r < T::kRows; ++r) {
    SEGACIL_UNROLL
    for (int v = 0; v < T::kVectors; ++v) {
      tile.at[r][v] = staircase<Isa>(tile.at[r][v], rows.scales[row + r]);
    }
  }
  return tile;
}

// Expands, packs, and sums the rows by label: with one-hot labels, that sum is h^T y.
template <class Isa>
void pack_strip(const PackTask& shared) {
  using Ints = typename Isa::Ints;
  using T = Tile<Isa>;
  const PackTask task = shared;  // a local copy cannot alias the stores below
  for (Index row = 0; row < task.rows.count; row += T::kRows) {
    const T h = expand_tile<Isa>(task.rows, row, task.projection);
    SEGACIL_UNROLL
    for (int v = 0; v < T::kVectors; ++v) {
      SEGACIL_UNROLL
      for (int r = 0; r < T::kRows; r += 4) {
        store(task.columns + (row + r) / 4 * T::kColumns + v * Isa::kLanes,
              h.at[r][v] | h.at[r + 1][v] << 8 | h.at[r + 2][v] << 16 | h.at[r + 3][v] << 24);
      }
      SEGACIL_UNROLL
      for (int r = 0; r < T::kRows; ++r) {
        std::int32_t* sums = task.class_sums + task.labels[row + r] * T::kColumns + v * Isa::kLanes;
        store(sums, load<Ints>(sums) + h.at[r][v]);
      }
    }
  }
}

// scores += h weight, for one tile of h. Eight sums at a time hide a multiply-add's latency.
template <class Isa>
__attribute__((noinline)) void score_tile(const std::int32_t* levels, const double* weight,
                                          Index classes, double* scores) {
  using Doubles = typename Isa::Doubles;
  using T = Tile<Isa>;
  constexpr int kLanes = Isa::kLanes / 2, kVectors = 8 / T::kRows;
  static_assert(kClassStep % (kVectors * kLanes) == 0);
  alignas(64) double h[T::kRows * T::kColumns];
  for (int i = 0; i < T::kRows * T::kColumns; ++i) h[i] = levels[i];

  for (Index first = 0; first < classes; first += kVectors * kLanes) {
    Doubles sums[T::kRows * kVectors];
    const auto place = [&](int i) {
      return scores + i / kVectors * classes + first + i % kVectors * kLanes;
    };
    SEGACIL_UNROLL
    for (int i = 0; i < T::kRows * kVectors; ++i) sums[i] = load<Doubles>(place(i));
    _Pragma("GCC unroll 1") for (int column = 0; column < T::kColumns; ++column) {
      SEGACIL_UNROLL
      for (int i = 0; i < T::kRows * kVectors; ++i) {
        const Doubles w = load<Doubles>(weight + column * classes + first + i % kVectors * kLanes);
        sums[i] = Isa::multiply_add(h[i / kVectors * T::kColumns + column] - Doubles{}, w, sums[i]);
      }
    }
    SEGACIL_UNROLL
    for (int i = 0; i < T::kRows * kVectors; ++i) store(place(i), sums[i]);
  }
}

// A strip of the projection and of the weights stays in L1 while the block's rows pass by.
template <class Isa>
void score_block(const ScoreTask& shared) {
  using T = Tile<Isa>;
  const ScoreTask task = shared;
  for (Index column = 0; column < task.strips * T::kColumns; column += T::kColumns) {
    for (Index row = 0; row < task.rows.count; row += T::kRows) {
      alignas(64) std::int32_t levels[T::kRows * T::kColumns];
      expand_tile<Isa>(task.rows, row, task.projection + column * task.rows.words).put(levels);
      score_tile<Isa>(levels, task.weight + column * task.classes, task.classes,
                      task.scores + row * task.classes);
    }
  }
}

}  // namespace
}  // namespace segacil::cpu
