// The walk over a block of G that both precisions share.
#pragma once

#include "vector.h"

namespace segacil::cpu {
namespace {

// Where the next tile lies in G, whose elements have 8 bytes.
struct Upcoming {
  const char *start, *corner;
  Index row_bytes;
};

// G is far larger than any cache, so each run of a main loop asks for one line of the next
// tile. All at once, they would fill the miss buffers and stall the loop.
template <int TileRows, int TileColumns>
SEGACIL_INLINE void prefetch_upcoming(Upcoming next, std::uint64_t run) {
  if (run < TileRows * (TileColumns / 8 + 1)) {  // a row may straddle one more line
    const Index line = run % TileRows * next.row_bytes + run / TileRows * 64;
    __builtin_prefetch(next.start + line, 0, 2);
    __builtin_prefetch(next.corner + line, 0, 2);
  }
}

// The columns stream from L2, a little faster than the processor fetches them unasked.
template <class Isa>
SEGACIL_INLINE void prefetch_columns(const void* columns) {
  constexpr int kBytes = Tile<Isa>::kColumns * sizeof(Word);
  SEGACIL_UNROLL
  for (int line = 0; line < kBytes; line += 64) {
    __builtin_prefetch(static_cast<const char*>(columns) + 8 * kBytes + line);
  }
}

template <int TileRows, int TileColumns, class Sum, class Element>
SEGACIL_INLINE void add_whole(const Sum* sums, const Element* start, Element* corner, Index width) {
  for (int r = 0; r < TileRows; ++r, sums += TileColumns, start += width, corner += width) {
    // Unrolled first, it would stay scalar. The two matrices are one, or do not overlap.
    SEGACIL_INDEPENDENT _Pragma("GCC unroll 1") for (int c = 0; c < TileColumns; ++c) {
      corner[c] = start[c] + sums[c];
    }
  }
}

// G = start + what multiply(row, column, upcoming, sums) gives, for each tile that reaches the
// triangle. A tile's rows stay in L1 while the block's columns pass by, and G is walked by rows.
template <int TileRows, int TileColumns, class Sum, class Element, class Multiply>
SEGACIL_INLINE void add_tiles(Block block, const Element* start, Element* gram, Index width,
                              const Multiply& multiply) {
  for (Index row = block.row_begin; row < block.row_end; row += TileRows) {
    const Index end = least(block.column_end, row + TileRows);
    for (Index column = block.column_begin; column < end; column += TileColumns) {
      const Index corner = row * width + column;
      const Index below = least(row + TileRows, width - 1) * width + block.column_begin;
      const Index next = column + TileColumns < end ? corner + TileColumns : below;
      alignas(64) Sum sums[TileRows * TileColumns];
      multiply(row, column, {(const char*)(start + next), (const char*)(gram + next), 8 * width},
               sums);
      if (column + TileColumns <= row && row + TileRows <= block.row_end) {
        add_whole<TileRows, TileColumns>(sums, start + corner, gram + corner, width);
        continue;
      }
      for (Index r = 0; r < least(TileRows, block.row_end - row); ++r) {
        for (Index c = 0; c < least(TileColumns, row + r + 1 - column); ++c) {
          gram[corner + r * width + c] = start[corner + r * width + c] + sums[r * TileColumns + c];
        }
      }
    }
  }
}

}  // namespace
}  // namespace segacil::cpu
