// softmax(q k^T) v, with both products in bytes. No score leaves L1 as a float.
//
// Most of a query's probabilities are tiny beside its largest, and 7 bits would round them all to
// zero. So each block of keys is quantised against its own largest score, and the blocks are then
// weighed against each other in floats.
#pragma once

#include "tile_tokens.h"

namespace segacil::cpu {
namespace {

constexpr Index kBlockWords = kKeyBlock / 4;

// 127 * 2^x within 0.2%, for x <= 0: a parabola for the fraction, and the rest into the exponent.
template <class Isa>
SEGACIL_INLINE typename Isa::Floats power_of_two(typename Isa::Floats x) {
  using Bits = typename Isa::Bits;
  using Floats = typename Isa::Floats;
  x = Isa::larger(x, Floats{} - 40.0f);
  const Floats whole = x + kRounder, f = x - (whole - kRounder);
  return (Floats)((Bits)((f * 30.280477f + 89.3379f) * f + 127.05628f) + ((Bits)whole << 23));
}

SEGACIL_INLINE Index value_rows(Index size) { return (size + kRowGroup - 1) & -kRowGroup; }

// The rows of one block of keys, in the memories' values.
SEGACIL_INLINE ByteRows values_of(const Memories& memories, Index block) {
  const Index first = block * value_rows(memories.size);
  const ByteRows& all = memories.values;
  return {all.values + first * kBlockWords, all.scales + first, nullptr, kBlockWords};
}

// Quantises one block's values, each feature across the keys. Its bundles are `step` floats apart.
template <class Isa>
void values_to_rows(const float* x, Index step, const Memories& memories, Index block) {
  const ByteRows out = values_of(memories, block);
  const Index keys = least(kKeyBlock, memories.count - block * kKeyBlock);
  for (Index row = 0; row < value_rows(memories.size); ++row) {
    alignas(64) float values[kKeyBlock] = {};
    for (Index first = 0; first < keys && row < memories.size; first += kBundle) {
      const float* from = x + first / kBundle * step + row * kBundle;
      for (int i = 0; i < kBundle; ++i) {
        const float value = from[i];
        values[first + i] = i < int(keys - first) ? value : 0;
      }
    }
    std::int32_t bits = load<std::int32_t>(&kTiny);  // magnitudes are ordered as their bits are
    for (const float& value : values) bits = greatest(bits, load<std::int32_t>(&value) & INT32_MAX);
    const float largest = load<float>(&bits), factor = kTop / largest;
    std::int8_t bytes[kKeyBlock];
    for (int i = 0; i < kKeyBlock; ++i) {
      const float rounded = values[i] * factor + kRounder;
      bytes[i] = std::int8_t(load<std::int32_t>(&rounded));
    }
    out.scales[row] = largest / kTop;
    Word* to = out.values + (row & -kRowGroup) * kBlockWords + row % kRowGroup;
    for (Index word = 0; word < kBlockWords; ++word) {
      to[word * kRowGroup] = load<Word>(bytes + 4 * word);
    }
  }
}

// What one block of keys is to a bundle of queries.
struct BlockOdds {
  Word probabilities[kBlockWords][kBundle];  // 127 for each query's best key of the block
  float weights[kBundle];                    // that key's score, until `weigh_blocks`
  float totals[kBundle];                     // the probabilities' sum
};

template <class Isa>
__attribute__((noinline)) void score_keys(ByteRows keys, Index first, Index count,
                                          ByteColumns queries, float (*scores)[kBundle]) {
  using T = Tile<Isa>;
  for (Index key = 0; key < count; key += T::kRows) {
    for (Index strip = 0; strip < kBundle; strip += T::kColumns) {
      rescale<Isa>(
          multiply_tokens<Isa, kColumnBias<Isa>>(keys, first + key, queries.values + strip),
          keys.scales + first + key, queries.scales + strip,
          [&](int r, int lane, auto score) { store(&scores[key + r][strip + lane], score); });
    }
  }
  for (Index key = count; key < kKeyBlock; ++key) {
    for (float& score : scores[key]) score = -__builtin_inff();
  }
}

template <class Isa>
__attribute__((noinline)) void scores_to_odds(const float (*scores)[kBundle], BlockOdds* odds) {
  using Bits = typename Isa::Bits;
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  static constexpr Word kOnes[4] = {0x01010101};
  for (Index lane = 0; lane < kBundle; lane += Isa::kLanes) {
    const auto at = [&](Index key) { return load<Floats>(&scores[key][lane]); };
    Floats best = at(0);
    for (Index key = 0; key < kKeyBlock; key += 4) {
      best = Isa::larger(best, Isa::larger(Isa::larger(at(key), at(key + 1)),
                                           Isa::larger(at(key + 2), at(key + 3))));
    }
    Ints total{};
    for (Index word = 0; word < kBlockWords; ++word) {
      Bits bytes{};  // the rounder's own bits are in the top byte, which the shifts push out
      SEGACIL_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Bits rounded = (Bits)(power_of_two<Isa>(at(4 * word + i) - best) + 0x1p23f);
        bytes |= i ? rounded << 8 * i : rounded & 0xFF;
      }
      store(&odds->probabilities[word][lane], bytes);
      total = dot_bytes<Isa>(total, (Ints)bytes, kOnes, 0);
    }
    store(odds->weights + lane, best);
    store(odds->totals + lane, __builtin_convertvector(total, Floats));
  }
}

// Turns each block's best score into the factor that makes all the probabilities add up to one.
template <class Isa>
void weigh_blocks(BlockOdds* odds, Index blocks) {
  using Floats = typename Isa::Floats;
  for (Index lane = 0; lane < kBundle; lane += Isa::kLanes) {
    const auto at = [&](Index block) { return load<Floats>(odds[block].weights + lane); };
    Floats best = at(0), total{};
    for (Index block = 1; block < blocks; ++block) best = Isa::larger(best, at(block));
    for (Index block = 0; block < blocks; ++block) {
      store(odds[block].weights + lane, power_of_two<Isa>(at(block) - best));
      total += at(block) * load<Floats>(odds[block].totals + lane);
    }
    for (Index block = 0; block < blocks; ++block) {
      store(odds[block].weights + lane, at(block) / total);
    }
  }
}

template <class Isa>
__attribute__((noinline)) void add_values(ByteRows values, Index rows, const BlockOdds& odds,
                                          float* sums) {
  using Floats = typename Isa::Floats;
  using T = Tile<Isa>;
  for (Index row = 0; row < rows; row += T::kRows) {
    for (Index strip = 0; strip < kBundle; strip += T::kColumns) {
      rescale<Isa>(multiply_tokens<Isa, 0>(values, row, odds.probabilities[0] + strip),
                   values.scales + row, odds.weights + strip, [&](int r, int lane, Floats part) {
                     float* sum = sums + (row + r) * kBundle + strip + lane;
                     store(sum, load<Floats>(sum) + part);
                   });
    }
  }
}

template <class Isa>
void attend(const AttendTask& shared) {
  const AttendTask task = shared;
  const Memories& memories = task.memories;
  alignas(64) float scales[kBundle], scores[kKeyBlock][kBundle];
  const ByteColumns queries{task.scratch, scales, memories.keys.words};
  tokens_to_columns<Isa>(task.queries, false, queries);
  for (float& scale : scales) scale *= task.sharpness;

  BlockOdds* odds = reinterpret_cast<BlockOdds*>(task.scratch + queries.words * kBundle);
  Index blocks = 0;
  for (Index first = 0; first < memories.count; first += kKeyBlock, ++blocks) {
    score_keys<Isa>(memories.keys, first, least(kKeyBlock, memories.count - first), queries,
                    scores);
    scores_to_odds<Isa>(scores, odds + blocks);
  }
  weigh_blocks<Isa>(odds, blocks);

  const Index rows = value_rows(memories.size);
  float* sums = task.queries.scratch;
  __builtin_memset(sums, 0, rows * kBundle * sizeof *sums);
  for (Index block = 0; block < blocks; ++block) {
    add_values<Isa>(values_of(memories, block), rows, odds[block], sums);
  }
  __builtin_memcpy(task.out, sums, memories.size * kBundle * sizeof *sums);
}

}  // namespace
}  // namespace segacil::cpu
