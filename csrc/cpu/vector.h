// Vector types, moves and the register tile, on GCC's and Clang's vector extensions.
//
// An instruction set is a struct that derives from Vectors<bytes> and adds:
//
//   kTileRows, kTileVectors       the register tile: that many rows by that many vectors
//   dot(sum, columns, rows, r)    sum + each lane's dot product with the word rows[r]
//   multiply_add(a, b, c)         a * b + c in floats or doubles, fused or not
//
// If kByteDot, `dot` takes four bytes to a word: the rows signed, and the columns too unless there
// is a kBias. Otherwise it takes two int16 within +-127, and the Gram kernel is made of:
//
//   broadcast(word)               that word in every lane
//   multiply_bytes(u, s)          two products of bytes, summed in each 16-bit lane;
//                                 u is unsigned, s is signed, and their sum fits
//   sum_pairs(words)              two 16-bit lanes, summed in each 32-bit lane
//
// With kPairedRows there is a paired Gram kernel too (tile_gram.h). It needs `broadcast`, and:
//
//   dot_vectors(sum, u, s)        sum + each lane's dot product of unsigned and signed bytes
#pragma once

#include "layout.h"

#define SEGACIL_INLINE inline __attribute__((always_inline))
#define SEGACIL_UNROLL _Pragma("GCC unroll 32")
#ifdef __clang__
#define SEGACIL_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define SEGACIL_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace segacil::cpu {
namespace {

template <int Size>
struct Vectors {
  typedef std::int8_t Bytes __attribute__((vector_size(Size)));
  typedef std::uint8_t Octets __attribute__((vector_size(Size)));
  typedef std::int16_t Words __attribute__((vector_size(Size)));
  typedef std::int32_t Ints __attribute__((vector_size(Size)));
  typedef std::uint32_t Bits __attribute__((vector_size(Size)));
  typedef float Floats __attribute__((vector_size(Size)));
  typedef double Doubles __attribute__((vector_size(Size)));
  static constexpr int kLanes = Size / 4;
  static constexpr bool kByteDot = false;
  static constexpr int kBias = 0, kPairedRows = 0;

  // GCC makes a comparison and a blend of these, so x86 names its instruction.
  static SEGACIL_INLINE Floats larger(Floats a, Floats b) { return a > b ? a : b; }
  static SEGACIL_INLINE Floats smaller(Floats a, Floats b) { return a < b ? a : b; }
};

template <class T>
SEGACIL_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
SEGACIL_INLINE void store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

SEGACIL_INLINE Index least(Index a, Index b) { return a < b ? a : b; }

template <class T>
SEGACIL_INLINE T greatest(T a, T b) {
  return a > b ? a : b;
}

// Pins a sum to a register here. The compiler would otherwise regroup the additions of an unrolled
// loop into a tree, and spill the products that wait for it.
template <class T>
SEGACIL_INLINE void settle([[maybe_unused]] T& sum) {
#if defined(__x86_64__) && !defined(SEGACIL_EMULATED)  // an emulated vector fits no register
  asm("" : "+v"(sum));
#elif defined(__aarch64__) && !defined(SEGACIL_EMULATED)
  asm("" : "+w"(sum));
#endif
}

// Accumulators that live in registers. A tile is one strip wide.
template <class Isa>
struct Tile {
  using Ints = typename Isa::Ints;
  static constexpr int kRows = Isa::kTileRows;
  static constexpr int kVectors = Isa::kTileVectors;
  static constexpr int kColumns = kVectors * Isa::kLanes;
  static_assert(kRows % 4 == 0 && kMaxTileRows % kRows == 0);
  static_assert(kColumns % kRows == 0 && kMaxStrip % kColumns == 0);

  // Adds the products of one word, and moves on to the next.
  SEGACIL_INLINE void add_word(const Word*& rows, const Word*& columns) {
    Ints across[kVectors];
    SEGACIL_UNROLL
    for (int v = 0; v < kVectors; ++v) across[v] = load<Ints>(columns + v * Isa::kLanes);
    SEGACIL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      SEGACIL_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        Ints sum = Isa::dot(at[r][v], across[v], rows, r);
        if constexpr (Isa::kByteDot) settle(sum);  // or GCC copies it around each instruction
        at[r][v] = sum;
      }
    }
    rows += kRows;
    columns += kColumns;
  }

  SEGACIL_INLINE void put(std::int32_t* to) const {
    SEGACIL_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      store(to + i * Isa::kLanes, at[i / kVectors][i % kVectors]);
    }
  }

  Ints at[kRows][kVectors];
};

}  // namespace
}  // namespace segacil::cpu
