// From a bundle of tokens to bytes: normalise, rotate, quantise. Each float operation here is
// rounded on its own, in the order that ops/transformer/reference.py repeats.
#pragma once

#include "tokens.h"
#include "vector.h"

namespace segacil::cpu {
namespace {

// Added to a float of less than 2^22, it rounds that to an integer and leaves it in the low bits.
constexpr float kRounder = 0x1.8p23f;

// The least that a largest value counts for, so that a token of zeros can be divided by it.
constexpr float kTiny = 0x1p-60f;

// Only Arm multiplies signed bytes by signed bytes.
template <class Isa>
constexpr int kColumnBias = Isa::kByteDot ? Isa::kBias : 128;

template <class Isa>
SEGACIL_INLINE typename Isa::Floats magnitude(typename Isa::Floats x) {
  return (typename Isa::Floats)((typename Isa::Ints)x & INT32_MAX);
}

// The low bytes of four vectors, as one word in each lane.
template <class Isa>
SEGACIL_INLINE typename Isa::Ints low_bytes(const typename Isa::Floats (&rounded)[4]) {
  using Bits = typename Isa::Bits;
  return (typename Isa::Ints)(((Bits)rounded[0] & 0xFF) | ((Bits)rounded[1] & 0xFF) << 8 |
                              ((Bits)rounded[2] & 0xFF) << 16 | (Bits)rounded[3] << 24);
}

// The sum of term(feature), in sixteen interleaved parts that are then folded in halves.
template <class Isa, class Term>
SEGACIL_INLINE typename Isa::Floats feature_sum(Index size, const Term& term) {
  typename Isa::Floats parts[16] = {};
  for (Index i = 0; i < size; ++i) parts[i & 15] += term(i);
  for (int half = 8; half; half /= 2) {
    for (int i = 0; i < half; ++i) parts[i] += parts[i + half];
  }
  return parts[0];
}

template <class Isa>
void normalise_bundle(const float* x, Index size, Norm norm, float* out) {
  using Floats = typename Isa::Floats;
  for (Index lane = 0; lane < kBundle; lane += Isa::kLanes) {
    const auto at = [&](Index i) { return load<Floats>(x + i * kBundle + lane); };
    const Floats mean = feature_sum<Isa>(size, at) / float(size);
    const auto square = [&](Index i) { return (at(i) - mean) * (at(i) - mean); };
    Floats deviation = feature_sum<Isa>(size, square) / float(size) + norm.epsilon;
    for (int i = 0; i < Isa::kLanes; ++i) deviation[i] = __builtin_sqrtf(deviation[i]);
    const Floats factor = 1.0f / deviation;
    for (Index i = 0; i < size; ++i) {
      store(out + i * kBundle + lane, (at(i) - mean) * factor * norm.gain[i] + norm.shift[i]);
    }
  }
}

// Multiplies Count vectors, `step` floats apart, by a Hadamard matrix of ones and minus ones.
template <class Isa, int Count>
SEGACIL_INLINE void hadamard(const float* from, float* to, Index step) {
  typename Isa::Floats x[Count];
  SEGACIL_UNROLL
  for (int i = 0; i < Count; ++i) x[i] = load<typename Isa::Floats>(from + i * step);
  SEGACIL_UNROLL
  for (int stage = 0; stage < __builtin_ctz(Count); ++stage) {
    SEGACIL_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (i >> stage & 1) continue;
      const auto a = x[i], b = x[i + (1 << stage)];
      x[i] = a + b, x[i + (1 << stage)] = a - b;
    }
  }
  SEGACIL_UNROLL
  for (int i = 0; i < Count; ++i) store(to + i * step, x[i]);
}

// The tokens' features, with zeros after them up to `padded`.
SEGACIL_INLINE const float* zero_padded(Tokens x, Index padded) {
  if (padded == x.size) return x.values;
  __builtin_memmove(x.scratch, x.values, x.size * kBundle * sizeof(float));
  __builtin_memset(x.scratch + x.size * kBundle, 0, (padded - x.size) * kBundle * sizeof(float));
  return x.scratch;
}

// A few of a transformer's features are far larger than the rest, and would leave those no bits.
// The rotation spreads each over 32. It is made in two passes, which fit sixteen registers.
template <class Isa>
const float* rotated(Tokens x, Index padded) {
  const float* from = zero_padded(x, padded);
  for (Index first = 0; first < padded * kBundle; first += kRotation * kBundle) {
    float* to = x.scratch + first;
    for (Index lane = 0; lane < kBundle; lane += Isa::kLanes) {
      for (Index at = lane; at < kRotation * kBundle; at += 8 * kBundle) {
        hadamard<Isa, 8>(from + first + at, to + at, kBundle);
      }
    }
    for (Index at = 0; at < 8 * kBundle; at += Isa::kLanes) {
      hadamard<Isa, kRotation / 8>(to + at, to + at, 8 * kBundle);
    }
  }
  return x.scratch;
}

// Scales each token so that its largest value is 127, and gives put(word, lane, bytes) its words.
//
// x86 without VNNI adds two neighbouring products in 16 bits. So the rows of a product are
// `Paired`: the sum of two neighbours is held to 127 as well, or 128 once rounded, and 255 x 128
// fits. That costs them less than half a bit, and every instruction set multiplies the same bytes.
template <class Isa, bool Paired, class Put>
SEGACIL_INLINE void quantise_tokens(const float* x, Index words, float* scales, const Put& put) {
  using Floats = typename Isa::Floats;
  constexpr int kVectors = kBundle / Isa::kLanes;
  const auto at = [&](Index i, int v) { return load<Floats>(x + i * kBundle + v * Isa::kLanes); };
  Floats largest[kVectors], factors[kVectors];
  for (Floats& one : largest) one = Floats{} + kTiny;
  for (Index i = 0; i < 4 * words; i += 2) {
    SEGACIL_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Floats most = Isa::larger(magnitude<Isa>(at(i, v)), magnitude<Isa>(at(i + 1, v)));
      if constexpr (Paired) most = Isa::larger(most, magnitude<Isa>(at(i, v) + at(i + 1, v)));
      largest[v] = Isa::larger(largest[v], most);
    }
  }
  for (int v = 0; v < kVectors; ++v) {
    factors[v] = float(kTop) / largest[v];
    store(scales + v * Isa::kLanes, largest[v] / float(kTop));
  }
  for (Index word = 0; word < words; ++word) {
    for (int v = 0; v < kVectors; ++v) {
      Floats rounded[4];
      SEGACIL_UNROLL
      for (int i = 0; i < 4; ++i) rounded[i] = at(4 * word + i, v) * factors[v] + kRounder;
      put(word, v * Isa::kLanes, low_bytes<Isa>(rounded));
    }
  }
}

template <class Isa>
void tokens_to_columns(Tokens x, bool rotate, ByteColumns out) {
  using Bytes = typename Isa::Bytes;
  const float* ready = rotate ? rotated<Isa>(x, 4 * out.words) : zero_padded(x, 4 * out.words);
  quantise_tokens<Isa, false>(ready, out.words, out.scales, [&](Index word, int lane, auto bytes) {
    store(out.values + word * kBundle + lane, (Bytes)bytes ^ std::int8_t(kColumnBias<Isa>));
  });
}

// `out` begins at the bundle's first row.
template <class Isa>
void tokens_to_rows(Tokens x, bool rotate, ByteRows out) {
  using Bits = typename Isa::Bits;
  using Ints = typename Isa::Ints;
  constexpr int kPiece = Isa::kLanes < kRowGroup ? Isa::kLanes : kRowGroup;
  const float* ready = rotate ? rotated<Isa>(x, 4 * out.words) : zero_padded(x, 4 * out.words);
  __builtin_memset(out.sums, 0, kBundle * sizeof *out.sums);
  quantise_tokens<Isa, true>(ready, out.words, out.scales, [&](Index word, int lane, Ints bytes) {
    Ints sums = load<Ints>(out.sums + lane);
    for (int shift = 0; shift < 32; shift += 8) sums += (Ints)((Bits)bytes << shift) >> 24;
    store(out.sums + lane, sums);
    for (int row = lane; row < lane + Isa::kLanes; row += kPiece) {
      Word* to = out.values + (row / kRowGroup * out.words + word) * kRowGroup + row % kRowGroup;
      __builtin_memcpy(to, (const char*)&bytes + (row - lane) * sizeof(Word), kPiece * sizeof *to);
    }
  });
}

// sum + each lane's four bytes times the four of rows[r].
template <class Isa>
SEGACIL_INLINE typename Isa::Ints dot_bytes(typename Isa::Ints sum, typename Isa::Ints columns,
                                            const Word* rows, int r) {
  using Bytes = typename Isa::Bytes;
  if constexpr (Isa::kByteDot) {
    return Isa::dot(sum, columns, rows, r);
  } else {
    return sum +
           Isa::sum_pairs(Isa::multiply_bytes((Bytes)columns, (Bytes)Isa::broadcast(rows + r)));
  }
}

// One register tile of a product: the rows from `row` on, and the strip at `columns`, whose bytes
// have Bias added.
template <class Isa, int Bias>
SEGACIL_INLINE Tile<Isa> multiply_tokens(const ByteRows& rows, Index row, const Word* columns) {
  using Ints = typename Isa::Ints;
  using T = Tile<Isa>;
  T tile;
  SEGACIL_UNROLL
  for (int r = 0; r < T::kRows; ++r) {
    SEGACIL_UNROLL
    for (int v = 0; v < T::kVectors; ++v) {
      tile.at[r][v] = Bias ? (Ints{} + rows.sums[row + r]) * -Bias : Ints{};
    }
  }
  const Word* down = rows.values + (row & -kRowGroup) * rows.words + (row & (kRowGroup - 1));
  _Pragma("GCC unroll 2") for (Index word = rows.words; word > 0; --word) {
    Ints across[T::kVectors];
    SEGACIL_UNROLL
    for (int v = 0; v < T::kVectors; ++v) across[v] = load<Ints>(columns + v * Isa::kLanes);
    SEGACIL_UNROLL
    for (int r = 0; r < T::kRows; ++r) {
      SEGACIL_UNROLL
      for (int v = 0; v < T::kVectors; ++v) {
        Ints sum = dot_bytes<Isa>(tile.at[r][v], across[v], down, r);
        settle(sum);
        tile.at[r][v] = sum;
      }
    }
    down += kRowGroup, columns += kBundle;
  }
  return tile;
}

// Calls use(r, lane, product) for each vector of a tile, with the scales of its row and its
// columns.
template <class Isa, class Use>
SEGACIL_INLINE void rescale(const Tile<Isa>& tile, const float* row_scales,
                            const float* column_scales, const Use& use) {
  using Floats = typename Isa::Floats;
  SEGACIL_UNROLL
  for (int v = 0; v < Tile<Isa>::kVectors; ++v) {
    const Floats across = load<Floats>(column_scales + v * Isa::kLanes);
    SEGACIL_UNROLL
    for (int r = 0; r < Tile<Isa>::kRows; ++r) {
      use(r, v * Isa::kLanes,
          __builtin_convertvector(tile.at[r][v], Floats) * across * row_scales[r]);
    }
  }
}

}  // namespace
}  // namespace segacil::cpu
