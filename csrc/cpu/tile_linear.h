// A linear layer in bytes. Each register tile is rescaled and gets its bias, its GELU and its
// residual before it is stored, so no integer result reaches memory.
#pragma once

#include "tile_tokens.h"

namespace segacil::cpu {
namespace {

// x Phi(x) within 0.00034. Phi is an odd polynomial about a half, which meets 0 and 1 at -+3.75.
template <class Isa>
SEGACIL_INLINE typename Isa::Floats gelu(typename Isa::Floats x) {
  using Floats = typename Isa::Floats;
  constexpr float kTerms[] = {-1.43170303e-06f, 4.3683176e-05f, -0.00076369656f,
                              0.00848782435f,   -0.0638680384f, 0.397332519f};
  const Floats t = Isa::smaller(Isa::larger(x, Floats{} - 3.75f), Floats{} + 3.75f), square = t * t;
  Floats sum = Floats{} + 2.04907202e-08f;
  SEGACIL_UNROLL
  for (float term : kTerms) sum = sum * square + term;
  return x * (sum * t + 0.5f);
}

// One bundle's outputs from `row` on, as many as a tile has rows.
template <class Isa>
__attribute__((noinline)) void multiply_bundle(const ByteRows& weights, Index row,
                                               const Word* columns, const float* scales,
                                               float* products) {
  for (Index strip = 0; strip < kBundle; strip += Tile<Isa>::kColumns) {
    rescale<Isa>(multiply_tokens<Isa, kColumnBias<Isa>>(weights, row, columns + strip),
                 weights.scales + row, scales + strip,
                 [&](int r, int lane, auto y) { store(products + r * kBundle + strip + lane, y); });
  }
}

// The same outputs, from integers that are given.
template <class Isa>
__attribute__((noinline)) void rescale_bundle(const LinearTask& task, Index row, Index bundle,
                                              float* products) {
  using T = Tile<Isa>;
  for (Index strip = 0; strip < kBundle; strip += T::kColumns) {
    const Index token = bundle * kBundle + strip;
    T tile;
    for (int r = 0; r < T::kRows; ++r) {
      __builtin_memcpy(tile.at[r], task.given + (row + r) * task.pitch + token, sizeof tile.at[r]);
    }
    rescale<Isa>(tile, task.weights.scales + row, task.first.scales + token,
                 [&](int r, int lane, auto y) { store(products + r * kBundle + strip + lane, y); });
  }
}

template <class Isa>
void linear_block(const LinearTask& shared) {
  using Floats = typename Isa::Floats;
  constexpr int kRows = Tile<Isa>::kRows;
  const LinearTask task = shared;
  for (Index row = task.begin; row < task.end; row += kRows) {
    for (Index bundle = 0; bundle < task.bundles; ++bundle) {
      alignas(64) float products[kRows * kBundle];
      if (task.given) {
        rescale_bundle<Isa>(task, row, bundle, products);
      } else {
        multiply_bundle<Isa>(task.weights, row,
                             task.first.values + bundle * task.first.words * kBundle,
                             task.first.scales + bundle * kBundle, products);
      }
      const Index first = (bundle * task.outputs + row) * kBundle;
      for (Index r = 0; r < least(kRows, task.end - row); ++r) {
        SEGACIL_UNROLL
        for (int lane = 0; lane < kBundle; lane += Isa::kLanes) {
          const Index at = r * kBundle + lane;
          Floats y = load<Floats>(products + at) + task.bias[row + r];
          if (task.gelu) y = gelu<Isa>(y);
          if (task.residual) y += load<Floats>(task.residual + first + at);
          store(task.out + first + at, y);
          __builtin_prefetch(task.out + first + at + kRows * kBundle, 1);
        }
      }
    }
  }
}

}  // namespace
}  // namespace segacil::cpu
