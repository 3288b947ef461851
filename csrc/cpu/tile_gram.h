// G += h^T h on and below the diagonal, from a packed panel.
//
// With a byte dot product that is a plain loop. Without one, a byte multiply leaves 16-bit sums,
// and widening them costs as much again. So a run of up to eight quads is summed in 16 bits and
// widened once. To keep those sums small, one operand is centred on its column's mean m; the
// other's total then restores the result:
//
//     sum h_i h_j  =  sum (h_i - m_i) h_j  +  m_i sum h_j
//
// Each tile takes the longest run that provably cannot overflow (tile_summary.h). The data decide
// the speed, by at most 3 instructions a multiply against 2.125, and never the result.
#pragma once

#include "tile_summary.h"
#include "tile_triangle.h"

namespace segacil::cpu {
namespace {

// Copies a strip's columns to the panel's rows, centred if they are to be summed in 16 bits.
template <class Isa>
void prepare_strip(const Panel& panel, Index strip) {
  using T = Tile<Isa>;
  using Quads = Vectors<4 * T::kRows>;
  using Bytes = typename Quads::Bytes;
  const Index quads = panel.quads;
  const Word* columns = panel.columns + strip * quads * T::kColumns;
  Word* rows = panel.rows + strip * quads * T::kColumns;
  StripSummary* summary = panel.summaries + strip;
  Bytes centres[T::kColumns / T::kRows] = {};
  if constexpr (!Isa::kByteDot) {
    summarise_strip<Isa>(columns, quads, summary);
    for (int first = 0; first < T::kColumns; first += T::kRows) {
      const auto means = load<typename Quads::Ints>(summary->means + first);
      centres[first / T::kRows] = (Bytes)(means * 0x01010101);
    }
  }
  constexpr int kRun = kRunRows / 4;  // whole lines go to each tile in turn
  for (Index run = 0; run < quads; run += kRun) {
    for (int first = 0; first < T::kColumns; first += T::kRows) {
      SEGACIL_UNROLL
      for (Index quad = run; quad < run + kRun; ++quad) {
        store(rows + first * quads + quad * T::kRows,
              load<Bytes>(columns + quad * T::kColumns + first) - centres[first / T::kRows]);
      }
    }
  }
}

struct TileTask {
  const Word *rows, *columns;
  Index quads;
  Upcoming next;
};

// The rows of the tile below are a panel's length away, and far from any core. The first tile to
// read them would wait for each line, so the tiles above ask for them.
template <class Isa, int RunQuads>
SEGACIL_INLINE void prefetch_rows_below(const Word* rows, Index quads) {
  SEGACIL_UNROLL
  for (int word = 0; word < RunQuads * Isa::kTileRows; word += 16) {
    __builtin_prefetch(rows + quads * Isa::kTileRows + word, 0, 2);
  }
}

// The main loops are kept out of line, so that they have every register to themselves.
template <class Isa>
__attribute__((noinline)) void multiply_in_32_bits(const TileTask& task, std::int32_t* sums) {
  using T = Tile<Isa>;
  const Word *rows = task.rows, *columns = task.columns;
  T tile{};
  for (Index run = 0, runs = task.quads / 4; run < runs; ++run) {
    prefetch_upcoming<T::kRows, T::kColumns>(task.next, run);
    prefetch_rows_below<Isa, 4>(rows, task.quads);
    SEGACIL_UNROLL
    for (int quad = 0; quad < 4; ++quad) {
      prefetch_columns<Isa>(columns);
      tile.add_word(rows, columns);
    }
  }
  tile.put(sums);
}

// One quad of a run. The first sets the accumulators, which saves clearing them.
template <class Isa, bool First>
SEGACIL_INLINE void multiply_quad(typename Isa::Words (&run)[Isa::kTileRows][Isa::kTileVectors],
                                  const Word*& rows, const Word*& columns) {
  using Bytes = typename Isa::Bytes;
  using T = Tile<Isa>;
  SEGACIL_UNROLL
  for (int r = 0; r < T::kRows; ++r) {
    const Bytes centred = (Bytes)Isa::broadcast(rows + r);
    SEGACIL_UNROLL
    for (int v = 0; v < T::kVectors; ++v) {
      const auto products = Isa::multiply_bytes(load<Bytes>(columns + v * Isa::kLanes), centred);
      run[r][v] = First ? products : run[r][v] + products;
      settle(run[r][v]);
    }
  }
  prefetch_columns<Isa>(columns);
  rows += T::kRows;
  columns += T::kColumns;
}

// Adds to `sums`.
template <class Isa, int RunQuads>
__attribute__((noinline)) void multiply_in_16_bits(const TileTask& task, std::int32_t* sums) {
  using T = Tile<Isa>;
  const Word *rows = task.rows, *columns = task.columns;
  for (Index index = 0, runs = task.quads / RunQuads; index < runs; ++index) {
    prefetch_upcoming<T::kRows, T::kColumns>(task.next, index);
    prefetch_rows_below<Isa, RunQuads>(rows, task.quads);
    typename Isa::Words run[T::kRows][T::kVectors];
    multiply_quad<Isa, true>(run, rows, columns);
    SEGACIL_UNROLL
    for (int quad = 1; quad < RunQuads; ++quad) multiply_quad<Isa, false>(run, rows, columns);
    SEGACIL_UNROLL
    for (int r = 0; r < T::kRows; ++r) {
      SEGACIL_UNROLL
      for (int v = 0; v < T::kVectors; ++v) {
        std::int32_t* sum = sums + r * T::kColumns + v * Isa::kLanes;
        store(sum, load<typename Isa::Ints>(sum) + Isa::sum_pairs(run[r][v]));
      }
    }
  }
}

// The tile whose rows begin at column `first` of the strip `down`.
template <class Isa>
SEGACIL_INLINE void multiply_centred(const TileTask& task, const StripSummary& down, Index first,
                                     const StripSummary& across, std::int32_t* sums) {
  using T = Tile<Isa>;
  for (int r = 0; r < T::kRows; ++r) {
    for (int v = 0; v < T::kColumns; v += Isa::kLanes) {
      store(sums + r * T::kColumns + v,
            down.means[first + r] * load<typename Isa::Ints>(across.totals + v));
    }
  }
  const auto safe = [&](int length) {
    const std::int64_t spread = down.spread[length][first / T::kRows];
    return spread * across.energy[length] <= std::int64_t{INT16_MAX} * INT16_MAX;
  };
  if (safe(2)) return multiply_in_16_bits<Isa, 8>(task, sums);
  if (safe(1)) return multiply_in_16_bits<Isa, 4>(task, sums);
  if (safe(0)) return multiply_in_16_bits<Isa, 2>(task, sums);
  return multiply_in_16_bits<Isa, 1>(task, sums);  // two products of 127 x 127 always fit
}

template <class Isa>
void gram_block(const GramTask& task) {
  using T = Tile<Isa>;
  const Panel panel = task.panel;  // a copy cannot alias the stores into G
  const auto multiply = [&](Index row, Index column, Upcoming next, std::int32_t* sums) {
    const TileTask tile{panel.rows + row * panel.quads, panel.columns + column * panel.quads,
                        panel.quads, next};
    if constexpr (Isa::kByteDot) {
      multiply_in_32_bits<Isa>(tile, sums);
    } else {
      multiply_centred<Isa>(tile, panel.summaries[row / T::kColumns], row % T::kColumns,
                            panel.summaries[column / T::kColumns], sums);
    }
  };
  add_tiles<T::kRows, T::kColumns, std::int32_t>(task.block, task.start, task.gram, task.width,
                                                 multiply);
}

}  // namespace
}  // namespace segacil::cpu
