// Edge-avoiding smoothing of scores. As in tile_filters.h, these are plain loops whose floats are
// rounded in the order of ops/pixels/reference.py.
#pragma once

#include "patches.h"
#include "vector.h"

namespace segacil::cpu {
namespace {

// The weights come from the colours alone, so all classes share them.
void smooth_line(const SmoothTask& shared) {
  constexpr Index kPixels = 128;
  constexpr float kOwn = 6, kNearness[kTaps] = {1, 4, 4, 1};
  const auto [guide, scores, taps, count, classes, plane, out] = shared;
  for (Index first = 0; first < count; first += kPixels) {
    const Index pixels = least(kPixels, count - first);
    float weights[kTaps][kPixels], totals[kPixels];
    for (Index i = 0; i < pixels; ++i) {
      const float* own = guide + first + i;
      float total = kOwn;
      SEGACIL_UNROLL
      for (int t = 0; t < kTaps; ++t) {
        const auto gap = [&, tap = taps[t]](Index at) { return own[at + tap] - own[at]; };
        const float red = gap(0), green = gap(plane), blue = gap(2 * plane);
        total += weights[t][i] = kNearness[t] / (1 + (red * red + green * green + blue * blue));
      }
      totals[i] = total;
    }
    for (Index label = 0; label < classes; ++label) {
      const Index start = label * plane + first;
      SEGACIL_INDEPENDENT
      for (Index i = 0; i < pixels; ++i) {
        float sum = scores[start + i] * kOwn;
        SEGACIL_UNROLL
        for (int t = 0; t < kTaps; ++t) sum += scores[start + i + taps[t]] * weights[t][i];
        out[start + i] = sum / totals[i];
      }
    }
  }
}

}  // namespace
}  // namespace segacil::cpu
