// Interpolation, expansion and scoring in one pass. patches.h says why that is possible.
#pragma once

#include "patches.h"
#include "tile_expand.h"

namespace segacil::cpu {
namespace {

template <class Isa, int Corners>
__attribute__((noinline)) void score_between(const PatchTask& shared) {
  using Floats = typename Isa::Floats;
  using T = Tile<Isa>;
  const PatchTask task = shared;
  const auto everywhere = [](float value) { return value - Floats{}; };
  __builtin_memset(task.scores, 0, task.classes * T::kColumns * sizeof(float));

  for (Index unit = 0; unit < task.units.count; unit += T::kRows) {
    const T filtered = multiply_tile<Isa>(task.units, unit, task.filters);
    Floats h[T::kRows][T::kVectors];
    SEGACIL_UNROLL
    for (int v = 0; v < T::kVectors; ++v) {
      SEGACIL_UNROLL
      for (int r = 0; r < T::kRows; ++r) {
        Floats z = __builtin_convertvector(filtered.at[r][v], Floats);
        SEGACIL_UNROLL
        for (int corner = 0; corner < kCorners; ++corner) {
          if (Corners < kCorners && corner % kCornersAcross == 2) continue;
          const Floats share = load<Floats>(task.shares + corner * T::kColumns + v * Isa::kLanes);
          z = Isa::multiply_add(share, everywhere(task.corners[corner][unit + r]), z);
        }
        h[r][v] = Isa::smaller(Isa::larger(z, Floats{}), load<Floats>(task.tops + v * Isa::kLanes));
      }
    }
    for (Index label = 0; label < task.classes; ++label) {
      const float* weight = task.weight + unit * task.classes + label;
      SEGACIL_UNROLL
      for (int v = 0; v < T::kVectors; ++v) {
        // The tile's own sum comes first, so one tile waits for the last by a single addition.
        Floats sum = h[0][v] * weight[0];
        SEGACIL_UNROLL
        for (int r = 1; r < T::kRows; ++r) {
          sum = Isa::multiply_add(h[r][v], everywhere(weight[r * task.classes]), sum);
        }
        float* scores = task.scores + label * T::kColumns + v * Isa::kLanes;
        store(scores, load<Floats>(scores) + sum);
      }
    }
  }
}

template <class Isa>
void score_patch(const PatchTask& task) {
  task.has_two_patches ? score_between<Isa, kCorners>(task) : score_between<Isa, 4>(task);
}

}  // namespace
}  // namespace segacil::cpu
