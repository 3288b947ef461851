// AVX-512 VNNI: unsigned by signed bytes, four to a lane, straight into 32 bits.
#include "avx512.h"
#include "tiles.h"

namespace segacil::cpu {
namespace {

struct Avx512Vnni : Avx512 {
  static constexpr bool kByteDot = true;
  static constexpr int kBias = 128, kPairedRows = 5;

  static SEGACIL_INLINE Ints dot_vectors(Ints sum, Ints u, Ints s) {
    return (Ints)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)u, (__m512i)s);
  }
  static SEGACIL_INLINE Ints dot(Ints sum, Ints columns, const Word* rows, int r) {
    return dot_vectors(sum, columns, broadcast(rows + r));
  }
};

}  // namespace

const Kernels kAvx512Vnni = make_kernels<Avx512Vnni>();

}  // namespace segacil::cpu
