// AVX-VNNI: the byte dot product on AVX2's 16 registers.
#include "avx2.h"
#include "tiles.h"

namespace segacil::cpu {
namespace {

struct AvxVnni : Avx2 {
  static constexpr bool kByteDot = true;
  static constexpr int kBias = 128, kPairedRows = 3;

  static SEGACIL_INLINE Ints dot_vectors(Ints sum, Ints u, Ints s) {
    return (Ints)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)u, (__m256i)s);
  }
  static SEGACIL_INLINE Ints dot(Ints sum, Ints columns, const Word* rows, int r) {
    return dot_vectors(sum, columns, broadcast(rows + r));
  }
};

}  // namespace

const Kernels kAvxVnni = make_kernels<AvxVnni>();

}  // namespace segacil::cpu
