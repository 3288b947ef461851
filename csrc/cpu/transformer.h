// The int8 transformer's operators. segacil_ext/ops/transformer/reference.py defines them, and
// tokens.h has the layouts. Floats are contiguous: [bundles][features][kBundle].
#pragma once

#include <functional>

#include "kernels.h"

namespace segacil::cpu {

struct Bundles {
  const float* data;
  Index count, size;
};

// out = LayerNorm(x).
void normalise(const Machine& machine, const Bundles& x, const Norm& norm, float* out);

// Rotates and quantises a layer's weights, which come bundled with an output in each lane.
void pack_weights(const Machine& machine, const Bundles& weights, const ByteRows& out);

struct Layer {
  ByteRows weights;
  const float* bias;
  Index outputs;
};

// Another library's product. From all the bundles' columns, to [outputs, in whole bundles][tokens].
using Multiply = std::function<const std::int32_t*(const Word* columns)>;

// out = layer(norm(x)), through GELU if asked, plus the residual if there is one.
void linear(const Machine& machine, const Bundles& x, const Norm& norm, const Layer& layer,
            bool gelu, const float* residual, float* out, const Multiply& multiply = {});

// Each image is `tokens` tokens, in whole bundles. Their features are [q, k, v][heads][size], and
// those of `out` are [heads][size].
void attention(const Machine& machine, const Bundles& qkv, Index tokens, Index heads,
               float sharpness, float* out);

}  // namespace segacil::cpu
