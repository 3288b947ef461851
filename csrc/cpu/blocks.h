// How a lower triangle is cut into tasks.
#pragma once

#include <vector>

#include "buffer.h"

namespace segacil::cpu {

// Tasks shrink until each thread has this many, so that the last one leaves little idle time.
constexpr Index kTasksPerThread = 16;

// A block's columns stay in L2 while its rows pass by: 128 of them, for a panel of 2,048 rows.
constexpr Index kBlockBytes = 256 << 10;

// The most rows that share one fetch of a block's columns.
constexpr Index kBlockRows = 512;

// The blocks that reach the lower triangle. Neighbours in this order share their columns and no
// row of G: side by side, each thread's prefetches would take cache lines from the other.
inline std::vector<Block> triangle_blocks(Index width, Index column_bytes, int threads) {
  Index rows = kBlockRows, columns = round_up(ceil_div(kBlockBytes, column_bytes), kMaxStrip);
  while (2 * rows * columns * kTasksPerThread * threads > width * width) {
    Index& longer = rows > columns ? rows : columns;
    if (longer == kMaxStrip) break;
    longer = round_up(longer / 2, kMaxStrip);
  }
  std::vector<Block> blocks;
  for (Index column = 0; column < width; column += columns) {
    for (Index row = (width - 1) / rows * rows; row + rows > column; row -= rows) {
      const Index row_end = std::min(row + rows, width);
      blocks.push_back({row, row_end, column, std::min(column + columns, row_end)});
    }
  }
  return blocks;
}

}  // namespace segacil::cpu
