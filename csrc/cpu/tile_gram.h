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
//
// Some processors can add on twice as many ports as they can multiply. There, Winograd's identity
// trades one of two multiplies for two additions. With a and b the columns i and j, in two rows:
//
//     (b0 + a1) (b1 + a0 - 128)  =  a0 b0 + a1 b1  +  a1 (a0 - 128)  +  b0 (b1 - 128)
//
// h has 7 bits, so the first factor fits an unsigned byte and the second a signed one. The last two
// terms each belong to one column, and are summed once for the panel. Only `Paired` of a tile's
// rows go this way: as many as keep all the ports busy.
#pragma once

#include "tile_summary.h"
#include "tile_triangle.h"

namespace segacil::cpu {
namespace {

constexpr Word kTopBits = 0x80808080;  // to flip them is to subtract 128 from each byte

template <class Isa>
void sum_surplus(const Word* columns, Index quads, StripSummary* summary) {
  using Ints = typename Isa::Ints;
  constexpr int kStrip = Tile<Isa>::kColumns;
  for (int lane = 0; lane < kStrip; lane += Isa::kLanes) {
    Ints as_row{}, as_column{};
    for (const Word* at = columns + lane; at < columns + quads * kStrip; at += 2 * kStrip) {
      const Ints even = load<Ints>(at), odd = load<Ints>(at + kStrip);
      as_row = Isa::dot_vectors(as_row, odd, even ^ std::int32_t(kTopBits));
      as_column = Isa::dot_vectors(as_column, even, odd ^ std::int32_t(kTopBits));
    }
    store(summary->as_row + lane, as_row);
    store(summary->as_column + lane, as_column);
  }
}

// Copies a strip's columns to the panel's rows, less what their kernel wants subtracted.
template <class Isa, int Paired>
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
  typename Quads::Bits flips[2] = {};
  if constexpr (Paired > 0) {
    sum_surplus<Isa>(columns, quads, summary);
    for (int r = 0; r < Paired; ++r) flips[0][r] = kTopBits;
  }
  constexpr int kRun = kRunRows / 4;  // whole lines go to each tile in turn
  for (Index run = 0; run < quads; run += kRun) {
    for (int first = 0; first < T::kColumns; first += T::kRows) {
      SEGACIL_UNROLL
      for (Index quad = run; quad < run + kRun; ++quad) {
        const Bytes own = load<Bytes>(columns + quad * T::kColumns + first);
        store(rows + first * quads + quad * T::kRows,
              (own - centres[first / T::kRows]) ^ (Bytes)flips[(quad - run) % 2]);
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

template <class Isa, int Paired>
__attribute__((noinline)) void multiply_in_pairs(const TileTask& task, const std::int32_t* as_row,
                                                 const std::int32_t* as_column,
                                                 std::int32_t* sums) {
  using Ints = typename Isa::Ints;
  using T = Tile<Isa>;
  const Word *rows = task.rows, *columns = task.columns;
  T tile{};
  SEGACIL_UNROLL
  for (int i = 0; i < Paired * T::kVectors; ++i) {
    const int r = i / T::kVectors, v = i % T::kVectors;
    tile.at[r][v] = -as_row[r] - load<Ints>(as_column + v * Isa::kLanes);
  }
  for (Index run = 0, runs = task.quads / 4; run < runs; ++run) {
    prefetch_upcoming<T::kRows, T::kColumns>(task.next, run);
    prefetch_rows_below<Isa, 4>(rows, task.quads);
    SEGACIL_UNROLL
    for (int pair = 0; pair < 2; ++pair, rows += 2 * T::kRows, columns += 2 * T::kColumns) {
      prefetch_columns<Isa>(columns);
      prefetch_columns<Isa>(columns + T::kColumns);
      Ints b[2 * T::kVectors];
      SEGACIL_UNROLL
      for (int v = 0; v < 2 * T::kVectors; ++v) b[v] = load<Ints>(columns + v * Isa::kLanes);
      SEGACIL_UNROLL
      for (int r = 0; r < T::kRows; ++r) {
        const Ints a0 = Isa::broadcast(rows + r), a1 = Isa::broadcast(rows + T::kRows + r);
        SEGACIL_UNROLL
        for (int v = 0; v < T::kVectors; ++v) {
          using Bytes = typename Isa::Octets;
          const Ints b0 = b[v], b1 = b[T::kVectors + v];
          Ints sum = tile.at[r][v];
          sum = r < Paired ? Isa::dot_vectors(sum, Ints(Bytes(b0) + Bytes(a1)),
                                              Ints(Bytes(b1) + Bytes(a0)))
                           : Isa::dot_vectors(Isa::dot_vectors(sum, b0, a0), b1, a1);
          settle(sum);
          tile.at[r][v] = sum;
        }
      }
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

template <class Isa, int Paired>
void gram_block(const GramTask& task) {
  using T = Tile<Isa>;
  const Panel panel = task.panel;  // a copy cannot alias the stores into G
  const auto multiply = [&](Index row, Index column, Upcoming next, std::int32_t* sums) {
    const TileTask tile{panel.rows + row * panel.quads, panel.columns + column * panel.quads,
                        panel.quads, next};
    const StripSummary& down = panel.summaries[row / T::kColumns];
    const StripSummary& across = panel.summaries[column / T::kColumns];
    if constexpr (Paired > 0) {
      multiply_in_pairs<Isa, Paired>(tile, down.as_row + row % T::kColumns, across.as_column, sums);
    } else if constexpr (Isa::kByteDot) {
      multiply_in_32_bits<Isa>(tile, sums);
    } else {
      multiply_centred<Isa>(tile, down, row % T::kColumns, across, sums);
    }
  };
  add_tiles<T::kRows, T::kColumns, std::int32_t>(task.block, task.start, task.gram, task.width,
                                                 multiply);
}

}  // namespace
}  // namespace segacil::cpu
