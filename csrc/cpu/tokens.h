// The operands of the int8 transformer, and its tasks.
//
// Tokens lie across the lanes, in bundles of 32:
//
//                  token 0  token 1       token 31
//     feature 0  |    x        x     ...      x    |
//     feature 1  |    x        x     ...      x    |      bundle[feature][kBundle]
//
// So whatever is done along a token (its mean, its rotation, its largest value, a softmax over its
// scores) is done from vector to vector, and no lane looks at another. That needs no shuffle, and
// it gives the same bits for any vector width, thread count and batch.
//
// In a product the tokens are the register tile's columns, and its result is a bundle again. The
// tile's rows are the weights, the keys or the values. A word is four bytes along the sum:
//
//     columns[word][kBundle]
//     rows[row / kRowGroup][word][kRowGroup]
#pragma once

#include "layout.h"

namespace segacil::cpu {

constexpr Index kBundle = 32;
constexpr Index kRowGroup = 8;
constexpr Index kRotation = 32;  // features that one Hadamard matrix mixes
constexpr Index kKeyBlock = 64;  // keys that share the scales of their probabilities and values
static_assert(kBundle % kMaxStrip == 0 && kRowGroup % kMaxTileRows == 0);

// Row r is scales[r] times its bytes.
struct ByteRows {
  Word* values;
  float* scales;
  std::int32_t* sums;  // of each row's bytes, which take the columns' bias out again
  Index words;
};

// One bundle. Token t is scales[t] times its bytes, less the instruction set's bias.
struct ByteColumns {
  Word* values;
  float* scales;
  Index words;
};

// LayerNorm's parameters. With no gain, tokens stay as they are.
struct Norm {
  const float *gain, *shift;
  float epsilon;
};

// One bundle, on its way to bytes.
struct Tokens {
  const float* values;
  Index size;      // the features
  float* scratch;  // [size, rounded up to kRotation][kBundle]
};

// Some outputs of a linear layer, for some neighbouring bundles.
struct LinearTask {
  ByteRows weights;
  const float* bias;
  Index begin, end, outputs;  // begin is a multiple of kRowGroup
  ByteColumns first;          // the next bundles follow it
  const std::int32_t* given;  // null, or their products with the weights: [outputs][pitch]
  Index pitch;
  Index bundles;
  bool gelu;
  const float* residual;  // null, or like `out`
  float* out;             // [bundles][outputs][kBundle]
};

// One head's keys and values, as bytes.
struct Memories {
  ByteRows keys;    // a row for each key
  ByteRows values;  // for each block of keys, a row for each feature
  Index count;      // the keys that are not padding
  Index size;       // the head's features
};

// One bundle of queries, for one head.
struct AttendTask {
  Tokens queries;
  Memories memories;
  float sharpness;  // takes a query's product with a key to a power of two
  Word* scratch;    // [words of a key + blocks * (kKeyBlock / 4 + 2)][kBundle]
  float* out;       // [size][kBundle]
};

}  // namespace segacil::cpu
