// The filter bank, a line at a time. These are plain loops, which the compiler widens. Each float
// operation is rounded on its own, in the order that ops/pixels/reference.py repeats, and none is
// a library's. So an image has the same bytes on every machine.
#pragma once

#include "patches.h"
#include "tile_tokens.h"

namespace segacil::cpu {
namespace {

// [1 4 6 4 1] / 16, with its taps `step` floats apart.
void blur_line(const float* __restrict x, Index step, Index count, float* __restrict out) {
  for (Index i = 0; i < count; ++i) {
    const float outer = x[i - 2 * step] + x[i + 2 * step], inner = x[i - step] + x[i + step];
    out[i] = (outer + 4 * inner + 6 * x[i]) * 0.0625f;
  }
}

SEGACIL_INLINE std::int8_t rounded_byte(float value) {
  const float rounded = value + kRounder;
  return std::int8_t(load<std::uint32_t>(&rounded));
}

// Channels lie within a half of zero.
SEGACIL_INLINE std::int8_t level_byte(float level, float gain) {
  return rounded_byte(level * gain);
}

// A faint change keeps its precision, and a strong one cannot drown the rest of the row.
SEGACIL_INLINE std::int8_t change_byte(float change, float gain) {
  return rounded_byte(gain * change / (0.02f + __builtin_fabsf(change)));
}

void level_line(const float* __restrict x, Index count, float gain, std::int8_t* __restrict out) {
  for (Index i = 0; i < count; ++i) out[i] = level_byte(x[i], gain);
}

// The level, what the blur took from it, its gradient's length and its Hessian's eigenvalues.
void filter_line(const FilterTask& shared) {
  const auto [gains, finer, level, down, across, count, out, plane] = shared;
  const float gain = gains.change;
  SEGACIL_INDEPENDENT
  for (Index i = 0; i < count; ++i) {
    const float *at = level + i, *above = at - down, *below = at + down;
    const float x = (at[across] - at[-across]) * 0.5f, y = (*below - *above) * 0.5f;
    const float xx = at[across] + at[-across] - 2 * *at, yy = *below + *above - 2 * *at;
    const float xy = ((below[across] - below[-across]) - (above[across] - above[-across])) * 0.25f;
    const float mean = (xx + yy) * 0.5f, skew = (xx - yy) * 0.5f;
    const float spread = __builtin_sqrtf(skew * skew + xy * xy);
    out[i] = level_byte(*at, gains.level);
    out[i + plane] = change_byte(finer[i] - *at, gain);
    out[i + 2 * plane] = change_byte(__builtin_sqrtf(x * x + y * y), gain);
    out[i + 3 * plane] = change_byte(mean + spread, gain);
    out[i + 4 * plane] = change_byte(mean - spread, gain);
  }
}

}  // namespace
}  // namespace segacil::cpu
