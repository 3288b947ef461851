// Which block takes which tile.
#pragma once

#include "launch.cuh"

namespace segacil::cuda {

struct Corner {
  Index row, column;
};

// Row after row, so neighbouring blocks share their left operand, which leaves memory once.
template <class Tile>
struct Rectangle {
  static Index tiles(Index rows, Index columns) {
    return ceil_div(rows, Tile::kRows) * ceil_div(columns, Tile::kColumns);
  }

  SEGACIL_DEVICE static Corner corner(int tile, Index columns) {
    const int across = int(ceil_div(columns, Tile::kColumns));
    return {Index{tile / across} * Tile::kRows, Index{tile % across} * Tile::kColumns};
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
class Triangle {
 public:
  static Index tiles(Index size) {
    Index count = 0;
    for (Index column = 0; column < size; column += Tile::kColumns) {
      count += ceil_div(size, Tile::kRows) - column / Tile::kRows;
    }
    return count;
  }

  SEGACIL_DEVICE static Corner corner(int tile, Index size) {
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
    return {top + (above + tile) * Tile::kRows, Index{column} * Tile::kColumns};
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
