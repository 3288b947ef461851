// Which block takes which tile.
#pragma once

#include "layout.cuh"

namespace segacil::cuda {

// A tile's corner in the product, and the slices that it sums.
struct Task {
  Index row, column;
  int first_slice, slices;
};

// Row after row, so neighbouring blocks share their left operand, which leaves memory once.
template <class Tile>
struct Rectangle {
  Index rows, columns;
  int slices, most_slices;

  SEGACIL_HOST_DEVICE Index down() const { return ceil_div(rows, Tile::kRows); }
  SEGACIL_HOST_DEVICE Index across() const { return ceil_div(columns, Tile::kColumns); }
  Index tiles() const { return down() * across() * ceil_div(slices, most_slices); }

  SEGACIL_DEVICE Task task(int tile) const {
    const int line = tile / int(across()), first = line / int(down()) * most_slices;
    return {Index{line % int(down())} * Tile::kRows, Index{tile % int(across())} * Tile::kColumns,
            first, lesser(most_slices, slices - first)};
  }
};

// Only tiles that reach the lower triangle are launched. They are numbered down the columns of a
// band of rows, so the blocks that run together cover a patch about as wide as it is tall, and find
// most of their operands in L2. With bands of three tiles:
//
//    0
//    1  3
//    2  4  5
//    6  9 12 15
//    7 10 13 16 18
//    8 11 14 17 19 20
template <class Tile>
struct Triangle {
  Index size, columns;
  int slices, most_slices;

  Index tiles() const {
    if (slices > most_slices) throw std::invalid_argument("too many rows for one panel");
    Index count = 0;
    for (Index column = 0; column < columns; column += Tile::kColumns) {
      count += ceil_div(size, Tile::kRows) - column / Tile::kRows;
    }
    return count;
  }

  SEGACIL_DEVICE Task task(int tile) const {
    int band = 0;
    for (; tile >= band * kDown * kAcross + kOnDiagonal; ++band) {
      tile -= band * kDown * kAcross + kOnDiagonal;
    }
    const Index top = Index{band} * kBand;
    const int down = int(lesser<Index>(kDown, ceil_div(size - top, Tile::kRows)));
    int column = lesser(tile / down, band * kAcross);  // the full columns, left of the diagonal
    tile -= column * down;
    int above = 0;
    for (; tile >= down - above; ++column) {
      tile -= down - above;
      above += kSlope;
    }
    return {top + (above + tile) * Tile::kRows, Index{column} * Tile::kColumns, 0, slices};
  }

 private:
  // A wave of an H100's 132 int8 tiles is then 2,048 rows by 2,112 columns.
  static constexpr int kBand = 2048;
  static constexpr int kDown = kBand / Tile::kRows, kAcross = kBand / Tile::kColumns;
  // On the diagonal, each column of tiles is this much shorter than the one before.
  static constexpr int kSlope = Tile::kColumns / Tile::kRows;
  static constexpr int kOnDiagonal = kAcross * (kDown + kSlope) / 2;
  static_assert(Tile::kColumns % Tile::kRows == 0 && kBand % Tile::kColumns == 0);
};

}  // namespace segacil::cuda
