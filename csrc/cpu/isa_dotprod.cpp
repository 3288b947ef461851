// Arm's dot-product extension (ARMv8.2): 16 accumulators of the 32 registers.
#include <arm_neon.h>

#include "tiles.h"

namespace segacil::cpu {
namespace {

struct Dotprod : Vectors<16> {
  static constexpr int kTileRows = 4, kTileVectors = 4;
  static constexpr bool kByteDot = true;

  // One load brings the words of all four rows, and the instruction picks its own.
  static SEGACIL_INLINE Ints dot(Ints sum, Ints columns, const Word* rows, int r) {
    const int8x16_t across = (int8x16_t)columns, down = load<int8x16_t>(rows);
    if (r == 0) return (Ints)vdotq_laneq_s32((int32x4_t)sum, across, down, 0);
    if (r == 1) return (Ints)vdotq_laneq_s32((int32x4_t)sum, across, down, 1);
    if (r == 2) return (Ints)vdotq_laneq_s32((int32x4_t)sum, across, down, 2);
    return (Ints)vdotq_laneq_s32((int32x4_t)sum, across, down, 3);
  }
  static SEGACIL_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
    return (Floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
  }
  static SEGACIL_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
    return (Doubles)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
  }
};

}  // namespace

const Kernels kDotprod = make_kernels<Dotprod>();

}  // namespace segacil::cpu
