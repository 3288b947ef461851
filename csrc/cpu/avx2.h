// AVX2 and FMA: 8 accumulators of the 16 registers.
#pragma once

#include <immintrin.h>

#include "vector.h"

namespace segacil::cpu {
namespace {

struct Avx2 : Vectors<32> {
  static constexpr int kTileRows = 4, kTileVectors = 2;

  // The float broadcast moves the same bits, and is the quicker one on Zen 3.
  static SEGACIL_INLINE Ints broadcast(const Word* word) {
    return (Ints)_mm256_broadcast_ss(reinterpret_cast<const float*>(word));
  }
  static SEGACIL_INLINE Words multiply_bytes(Bytes u, Bytes s) {
    return (Words)_mm256_maddubs_epi16((__m256i)u, (__m256i)s);
  }
  static SEGACIL_INLINE Ints sum_pairs(Words words) {
    return (Ints)_mm256_madd_epi16((__m256i)words, (__m256i)(Words{} + 1));
  }
  static SEGACIL_INLINE Ints dot(Ints sum, Ints columns, const Word* rows, int r) {
    return sum + (Ints)_mm256_madd_epi16((__m256i)columns, (__m256i)broadcast(rows + r));
  }
  static SEGACIL_INLINE Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
  static SEGACIL_INLINE Floats smaller(Floats a, Floats b) { return _mm256_min_ps(a, b); }
  static SEGACIL_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
    return _mm256_fmadd_ps(a, b, c);
  }
  static SEGACIL_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
    return _mm256_fmadd_pd(a, b, c);
  }
};

}  // namespace
}  // namespace segacil::cpu
