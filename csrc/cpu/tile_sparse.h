// G += h^T h without the quads that are zero, for a byte dot product.
//
// Half of h is zero. Rows that are alike are zero in the same places, so once they stand together,
// four quads in ten are zero as a whole. A tall register tile cannot pass over those, since its
// rows have them in different places. So here the tile is two rows of G, and long. It loads a
// vector for nearly every multiply, which only L1 can supply: the panel goes by in chunks.
#pragma once

#include "vector.h"

namespace segacil::cpu {
namespace {

constexpr Index kSketchWords = 4;

// A row's signs. Those of a long row are of sums, so that every feature has a say.
SEGACIL_INLINE void sketch_row(const std::int8_t* row, Index size, std::uint64_t* sketch) {
  constexpr Index kBits = 64 * kSketchWords;
  std::int32_t sums[kBits] = {};
  for (Index first = 0; first < size; first += kBits) {
    for (Index i = 0; i < least(kBits, size - first); ++i) sums[i] += row[first + i];
  }
  for (Index word = 0; word < kSketchWords; ++word) {
    std::uint64_t bits = 0;
    for (int i = 0; i < 64; ++i) bits |= std::uint64_t(sums[64 * word + i] > 0) << i;
    sketch[word] = bits;
  }
}

// Reorders up to kSortedRows rows: each quad's first is joined by the three that are most like it.
inline void group_alike(const std::int8_t* levels, Index size, std::int32_t* order, Index count) {
  struct Entry {
    std::uint64_t sketch[kSketchWords];
    std::int32_t row;
  } entries[kSortedRows];
  for (Index at = 0; at < count; ++at) {
    entries[at].row = order[at];
    sketch_row(levels + order[at] * size, size, entries[at].sketch);
  }
  for (Index first = 0; first + 4 < count; first += 4) {
    std::int32_t keys[kSortedRows];  // the distance, and then the place
    for (Index at = first + 1; at < count; ++at) {
      int distance = 0;
      for (Index word = 0; word < kSketchWords; ++word) {
        distance += __builtin_popcountll(entries[at].sketch[word] ^ entries[first].sketch[word]);
      }
      keys[at] = distance * kSortedRows + at;
    }
    for (Index to = first + 1; to < first + 4; ++to) {
      std::int32_t best = INT32_MAX;
      for (Index at = to; at < count; ++at) best = keys[at] < best ? keys[at] : best;
      const Index from = best % kSortedRows;
      const Entry chosen = entries[from];
      entries[from] = entries[to], entries[to] = chosen;
      keys[from] = keys[to] - to + from;
    }
  }
  for (Index at = 0; at < count; ++at) order[at] = entries[at].row;
}

// Fills in a strip's part of `panel.live`, and returns how many quads are not zero.
template <class Isa>
Index mark_strip(const Panel& panel, Index strip) {
  constexpr int kStrip = Tile<Isa>::kColumns;
  const Word* columns = panel.columns + strip * panel.quads * kStrip;
  Live* live = panel.live + strip * panel.chunks * kStrip;
  Index count = 0;
  for (Index first = 0; first < panel.quads; first += kChunkQuads, live += kStrip) {
    Live bits[kStrip] = {};
    for (Index quad = least(first + kChunkQuads, panel.quads); quad-- > first;) {
      _Pragma("GCC unroll 1") for (int lane = 0; lane < kStrip; ++lane) {
        bits[lane] = 2 * bits[lane] + (columns[quad * kStrip + lane] != 0);
      }
    }
    for (int lane = 0; lane < kStrip; ++lane)
      count += __builtin_popcountll(live[lane] = bits[lane]);
  }
  return count;
}

// The sums of two neighbouring rows of G.
template <class Isa>
struct RowPair {
  using Ints = typename Isa::Ints;
  static constexpr int kVectors = Isa::kRowVectors, kColumns = kVectors * Isa::kLanes;

  // Adds those quads of the chunk to the rows from Begin to End, whose own are a strip apart.
  template <int Begin, int End>
  SEGACIL_INLINE void add(Live live, const Word* quads, const Word* chunk) {
    for (; live; live &= live - 1) {
      const Index quad = __builtin_ctzll(live);
      const Word *own = quads + quad * Tile<Isa>::kColumns, *across = chunk + quad * kColumns;
      const Ints down[2] = {Isa::broadcast(own), Isa::broadcast(own + 1)};
      SEGACIL_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        Ints column = load<Ints>(across + v * Isa::kLanes);
        if constexpr (End - Begin > 1) settle(column);  // or it is loaded for each row
        SEGACIL_UNROLL
        for (int r = Begin; r < End; ++r) {
          Ints sum = Isa::dot_vectors(at[r * kVectors + v], down[r], column);
          settle(sum);
          at[r * kVectors + v] = sum;
        }
      }
    }
  }

  Ints at[2 * kVectors];
};

template <class Isa>
SEGACIL_INLINE void add_chunk(const Live* live, const Word* quads, const Word* chunk,
                              std::int32_t* sums) {
  RowPair<Isa> pair;
  SEGACIL_UNROLL
  for (int i = 0; i < 2 * pair.kVectors; ++i) {
    pair.at[i] = load<typename Isa::Ints>(sums + i * Isa::kLanes);
  }
  pair.template add<0, 1>(live[0] & ~live[1], quads, chunk);
  pair.template add<0, 2>(live[0] & live[1], quads, chunk);
  pair.template add<1, 2>(~live[0] & live[1], quads, chunk);
  SEGACIL_UNROLL
  for (int i = 0; i < 2 * pair.kVectors; ++i) store(sums + i * Isa::kLanes, pair.at[i]);
}

// The chunks go round and round, past a window of the block's rows. At each turn a few rows enter
// the window, and a few that have met every chunk leave it for G. So G's traffic is spread evenly.
template <class Isa>
void sparse_gram_block(const GramTask& shared, std::int32_t* window) {
  constexpr Index kStrip = Tile<Isa>::kColumns, kColumns = RowPair<Isa>::kColumns;
  constexpr Index kLines = kColumns / 8;  // of a row of G
  const GramTask task = shared;
  const Panel& panel = task.panel;
  const Index left = task.block.column_begin, columns = task.block.column_end - left;
  const Index top = greatest(task.block.row_begin, left), bottom = task.block.row_end;
  const Index stride = kWindowRows / panel.chunks & -2, span = stride * panel.chunks;
  const Index lines = (kLines + panel.chunks - 1) / panel.chunks;
  const auto sums = [&](std::uint64_t row) { return window + row % kWindowRows * kColumns; };
  alignas(64) Word chunk[kChunkQuads * kColumns] = {};
  __builtin_memset(window, 0, kWindowRows * kColumns * sizeof *window);

  for (Index turn = 0, first = top + stride - span; first < bottom; ++turn, first += stride) {
    const Index index = turn % panel.chunks, quad = index * kChunkQuads;
    const auto strip = [&](Index unit) {
      return panel.columns + unit * panel.quads + quad * kStrip;
    };
    const auto live = [&](Index unit) { return panel.live + unit * panel.chunks + index * kStrip; };
    for (Index column = 0; column < columns; column += kStrip) {
      for (Index n = 0; n < least(kChunkQuads, panel.quads - quad); ++n) {
        __builtin_memcpy(chunk + n * kColumns + column, strip(left + column) + n * kStrip,
                         kStrip * sizeof(Word));
      }
    }
    for (Index row = first, leaving = first; leaving < first + stride; leaving += 2) {
      const Index next = (leaving + 2) * task.width + left;
      for (Index line = 0, end = row + 2 * panel.chunks; row < end; row += 2) {
        for (const Index last = least(line + lines, kLines); line < last; ++line) {
          for (Index r = 0, at = next + 8 * line; r < 2; ++r, at += task.width) {
            __builtin_prefetch(task.start + at, 0, 2);
            if (task.start != task.gram) __builtin_prefetch(task.gram + at, 0, 2);
          }
        }
        if (row < top || row >= bottom) continue;
        const Index lane = row & (kStrip - 1), unit = row - lane;  // and each fetches for the next
        __builtin_prefetch(live(unit + kStrip) + lane);
        SEGACIL_UNROLL
        for (Index word = 0; word < 2 * kChunkQuads; word += 16) {
          __builtin_prefetch(strip(unit + kStrip) + lane * kChunkQuads + word, 0, 2);
        }
        add_chunk<Isa>(live(unit) + lane, strip(unit) + lane, chunk, sums(row));
      }
      for (Index done = greatest(leaving, top); done < least(leaving + 2, bottom); ++done) {
        const Index corner = done * task.width + left, reach = least(columns, done + 1 - left);
        std::int32_t* own = sums(done);
        SEGACIL_INDEPENDENT
        for (Index c = 0; c < reach; ++c) task.gram[corner + c] = task.start[corner + c] + own[c];
        SEGACIL_UNROLL
        for (Index c = 0; c < kColumns; c += Isa::kLanes) store(own + c, typename Isa::Ints{});
      }
    }
  }
}

}  // namespace
}  // namespace segacil::cpu
