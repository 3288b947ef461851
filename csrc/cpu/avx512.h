// AVX-512 F and BW: 16 accumulators of the 32 registers.
#pragma once

#include <immintrin.h>

#include "vector.h"

namespace segacil::cpu {
namespace {

struct Avx512 : Vectors<64> {
  static constexpr int kTileRows = 8, kTileVectors = 2;

  static SEGACIL_INLINE Ints broadcast(const Word* word) {
    return Ints{} + load<std::int32_t>(word);
  }
  static SEGACIL_INLINE Words multiply_bytes(Bytes u, Bytes s) {
    return (Words)_mm512_maddubs_epi16((__m512i)u, (__m512i)s);
  }
  static SEGACIL_INLINE Ints sum_pairs(Words words) {
    return (Ints)_mm512_madd_epi16((__m512i)words, (__m512i)(Words{} + 1));
  }
  static SEGACIL_INLINE Ints dot(Ints sum, Ints columns, const Word* rows, int r) {
    return sum + (Ints)_mm512_madd_epi16((__m512i)columns, (__m512i)broadcast(rows + r));
  }
  // The same instructions as the forms with no mask, of which GCC 12 warns falsely.
  static SEGACIL_INLINE Floats larger(Floats a, Floats b) { return _mm512_maskz_max_ps(-1, a, b); }
  static SEGACIL_INLINE Floats smaller(Floats a, Floats b) { return _mm512_maskz_min_ps(-1, a, b); }
  static SEGACIL_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
    return _mm512_fmadd_ps(a, b, c);
  }
  static SEGACIL_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
    return _mm512_fmadd_pd(a, b, c);
  }
};

}  // namespace
}  // namespace segacil::cpu
