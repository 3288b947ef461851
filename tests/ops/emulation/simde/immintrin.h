// Stands in for the compiler's header: the intrinsics that the kernels use, computed by SIMDe.
// They stay out of line, since unrolled tiles would otherwise take minutes to compile.
#pragma once

#define SIMDE_NO_NATIVE
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>

using __m256i = simde__m256i;
using __m512i = simde__m512i;

#define THROUGH_SIMDE(name, simde_name)                         \
  template <class... Arguments>                                 \
  __attribute__((noinline)) auto name(Arguments... arguments) { \
    return simde_name(arguments...);                            \
  }

THROUGH_SIMDE(_mm256_broadcast_ss, simde_mm256_broadcast_ss)
THROUGH_SIMDE(_mm256_dpbusd_avx_epi32, simde_mm256_dpbusd_epi32)  // one operation, two encodings
THROUGH_SIMDE(_mm256_fmadd_pd, simde_mm256_fmadd_pd)
THROUGH_SIMDE(_mm256_fmadd_ps, simde_mm256_fmadd_ps)
THROUGH_SIMDE(_mm256_madd_epi16, simde_mm256_madd_epi16)
THROUGH_SIMDE(_mm256_maddubs_epi16, simde_mm256_maddubs_epi16)
THROUGH_SIMDE(_mm256_max_ps, simde_mm256_max_ps)
THROUGH_SIMDE(_mm256_min_ps, simde_mm256_min_ps)
THROUGH_SIMDE(_mm512_dpbusd_epi32, simde_mm512_dpbusd_epi32)
THROUGH_SIMDE(_mm512_fmadd_pd, simde_mm512_fmadd_pd)
THROUGH_SIMDE(_mm512_fmadd_ps, simde_mm512_fmadd_ps)
THROUGH_SIMDE(_mm512_madd_epi16, simde_mm512_madd_epi16)
THROUGH_SIMDE(_mm512_maddubs_epi16, simde_mm512_maddubs_epi16)
THROUGH_SIMDE(_mm512_maskz_max_ps, simde_mm512_maskz_max_ps)
THROUGH_SIMDE(_mm512_maskz_min_ps, simde_mm512_maskz_min_ps)
