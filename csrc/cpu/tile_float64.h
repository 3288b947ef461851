// G += h^T h on and below the diagonal, for the float64 precision.
//
// Each element is summed in the order of the rows, so the thread count cannot change it.
#pragma once

#include "tile_triangle.h"

namespace segacil::cpu {
namespace {

// Both operands are strips of the panel; `rows` points at the tile's first column inside its own.
template <class Isa>
__attribute__((noinline)) void multiply_doubles(const double* rows, const double* columns,
                                                Index depth, Upcoming next, double* sums) {
  using Doubles = typename Isa::Doubles;
  using T = Tile<Isa>;
  constexpr int kLanes = Isa::kLanes / 2, kStrip = T::kColumns / 2;
  Doubles tile[T::kRows * T::kVectors] = {};
  for (Index run = 0; run < depth / kFloatRunRows; ++run) {
    prefetch_upcoming<T::kRows, kStrip>(next, run);
    _Pragma("GCC unroll 4") for (int k = 0; k < kFloatRunRows; ++k) {
      prefetch_columns<Isa>(columns);
      SEGACIL_UNROLL
      for (int i = 0; i < T::kRows * T::kVectors; ++i) {
        const Doubles across = load<Doubles>(columns + i % T::kVectors * kLanes);
        tile[i] = Isa::multiply_add(rows[i / T::kVectors] - Doubles{}, across, tile[i]);
      }
      rows += kStrip, columns += kStrip;
    }
  }
  SEGACIL_UNROLL
  for (int i = 0; i < T::kRows * T::kVectors; ++i) store(sums + i * kLanes, tile[i]);
}

template <class Isa>
void float_gram_block(const FloatGramTask& shared) {
  constexpr int kRows = Tile<Isa>::kRows, kStrip = Tile<Isa>::kColumns / 2;
  const FloatGramTask task = shared;
  add_tiles<kRows, kStrip, double>(
      task.block, task.gram, task.gram, task.width,
      [&](Index row, Index column, Upcoming next, double* sums) {
        const double* rows = task.panel + (row - row % kStrip) * task.depth + row % kStrip;
        multiply_doubles<Isa>(rows, task.panel + column * task.depth, task.depth, next, sums);
      });
}

}  // namespace
}  // namespace segacil::cpu
