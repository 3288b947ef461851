// Products of floats and of doubles. The BLAS that torch brings runs at half this speed on AMD.
//
// Each element is summed in the order of the depth, so the thread count cannot change it.
#pragma once

#include "tile_triangle.h"

namespace segacil::cpu {
namespace {

template <class Isa, class Real>
struct RealTile {
  typedef Real Vector __attribute__((vector_size(4 * Isa::kLanes)));
  static constexpr int kRows = Isa::kTileRows, kVectors = Isa::kTileVectors;
  static constexpr int kLanes = sizeof(Vector) / sizeof(Real), kColumns = kVectors * kLanes;

  // Adds row(r) times the columns to each row r.
  template <class Row>
  SEGACIL_INLINE void add(const Row& row, const Real* columns) {
    SEGACIL_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      const Vector across = load<Vector>(columns + i % kVectors * kLanes);
      at[i] = Isa::multiply_add(row(i / kVectors) - Vector{}, across, at[i]);
    }
  }

  SEGACIL_INLINE void put(Real* to, Real factor) const {
    SEGACIL_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) store(to + i * kLanes, at[i] * factor);
  }

  Vector at[kRows * kVectors] = {};
};

// Both operands are strips of the panel; `rows` points at the tile's first column inside its own.
template <class Isa>
__attribute__((noinline)) void multiply_doubles(const double* rows, const double* columns,
                                                Index depth, double sign, Upcoming next,
                                                double* sums) {
  using T = RealTile<Isa, double>;
  T tile;
  for (Index run = 0; run < depth / kFloatRunRows; ++run) {
    prefetch_upcoming<T::kRows, T::kColumns>(next, 2 * run);
    prefetch_upcoming<T::kRows, T::kColumns>(next, 2 * run + 1);
    SEGACIL_UNROLL
    for (int k = 0; k < kFloatRunRows; ++k) {
      prefetch_columns<Isa>(columns);
      tile.add([&](int r) { return rows[r]; }, columns);
      rows += T::kColumns, columns += T::kColumns;
    }
  }
  tile.put(sums, sign);
}

template <class Isa>
void float_gram_block(const FloatGramTask& shared) {
  constexpr int kRows = Tile<Isa>::kRows, kStrip = Tile<Isa>::kColumns / 2;
  const FloatGramTask task = shared;
  add_tiles<kRows, kStrip, double>(
      task.block, task.gram, task.gram, task.pitch,
      [&](Index row, Index column, Upcoming next, double* sums) {
        const double* rows = task.panel + (row - row % kStrip) * task.depth + row % kStrip;
        multiply_doubles<Isa>(rows, task.panel + column * task.depth, task.depth, task.sign, next,
                              sums);
      });
}

// The tile whose rows begin at `row`. Those past the end repeat the last.
template <class Isa, class Real>
__attribute__((noinline)) void multiply_in_place(const Matrix<Real>& left, Index row,
                                                 const Real* strip, Real* sums) {
  using T = RealTile<Isa, Real>;
  const Real* rows[T::kRows];
  SEGACIL_UNROLL
  for (int r = 0; r < T::kRows; ++r)
    rows[r] = left.data + least(row + r, left.rows - 1) * left.down;
  T tile;
  const Index step = left.across;
  _Pragma("GCC unroll 4") for (Index k = left.columns, at = 0; k > 0; --k, at += step) {
    tile.add([&](int r) { return rows[r][at]; }, strip);
    strip += T::kColumns;
  }
  tile.put(sums, 1);
}

template <class Isa, class Real>
void product_block(const ProductTask<Real>& shared) {
  using T = RealTile<Isa, Real>;
  const ProductTask<Real> task = shared;
  for (Index row = 0; row < task.left.rows; row += T::kRows) {
    for (Index column = 0; column < task.columns; column += T::kColumns) {
      const Index rows = least(T::kRows, task.left.rows - row);
      Real* corner = task.out + row * task.pitch + column;
      for (Index r = 0; r < rows; ++r) {
        __builtin_prefetch(corner + r * task.pitch, 1);
        __builtin_prefetch(corner + r * task.pitch + T::kColumns - 1, 1);
      }
      alignas(64) Real sums[T::kRows * T::kColumns];
      multiply_in_place<Isa>(task.left, row, task.right + column * task.right_depth, sums);
      const auto put = [&](Index columns) __attribute__((always_inline)) {
        for (Index r = 0; r < rows; ++r, corner += task.pitch) {
          SEGACIL_INDEPENDENT _Pragma("GCC unroll 1") for (Index c = 0; c < columns; ++c) {
            corner[c] = (task.adds ? corner[c] : 0) + sums[r * T::kColumns + c];
          }
        }
      };
      column + T::kColumns <= task.columns ? put(T::kColumns) : put(task.columns - column);
    }
  }
}

}  // namespace
}  // namespace segacil::cpu
