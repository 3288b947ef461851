// Scheduling: how each of the transformer's operators is cut into tasks for the kernels.
#include "transformer.h"

#include "buffer.h"
#include "parallel.h"

namespace segacil::cpu {
namespace {

// A task of a linear layer. Its bundles stay in L1 or L2, and each weight is fetched once for all.
constexpr Index kTaskBundles = 2, kTaskOutputs = 192;

PerThread<float> token_scratch(Index size, const Machine& machine) {
  return {round_up(size, kRotation) * kBundle, machine.threads};
}

ByteRows rows_from(const ByteRows& all, Index first) {
  return {all.values + first * all.words, all.scales + first, all.sums + first, all.words};
}

class OwnedRows {
 public:
  OwnedRows(Index rows, Index words)
      : words_(words), values_(rows * words), scales_(rows), sums_(rows) {}

  ByteRows from(Index first) const {
    return rows_from({values_.data(), scales_.data(), sums_.data(), words_}, first);
  }

 private:
  Index words_;
  Buffer<Word> values_;
  Buffer<float> scales_;
  Buffer<std::int32_t> sums_;
};

}  // namespace

void normalise(const Machine& machine, const Bundles& x, const Norm& norm, float* out) {
  parallel_for(x.count, machine.threads, [&](Index bundle, int) {
    const Index first = bundle * x.size * kBundle;
    machine.kernels.normalise(x.data + first, x.size, norm, out + first);
  });
}

void pack_weights(const Machine& machine, const Bundles& weights, const ByteRows& out) {
  const PerThread<float> scratch = token_scratch(weights.size, machine);
  parallel_for(weights.count, machine.threads, [&](Index bundle, int thread) {
    const Tokens x{weights.data + bundle * weights.size * kBundle, weights.size,
                   scratch.of(thread)};
    machine.kernels.to_rows(x, true, rows_from(out, bundle * kBundle));
  });
}

void linear(const Machine& machine, const Bundles& x, const Norm& norm, const Layer& layer,
            bool gelu, const float* residual, float* out, const Multiply& multiply) {
  const Index words = layer.weights.words, tokens = x.count * kBundle;
  const PerThread<float> scratch = token_scratch(x.size, machine);
  const Buffer<Word> values(tokens * words);
  const Buffer<float> scales(tokens);
  const auto columns = [&](Index bundle) {
    return ByteColumns{&values[bundle * words * kBundle], &scales[bundle * kBundle], words};
  };

  parallel_for(x.count, machine.threads, [&](Index bundle, int thread) {
    Tokens own{x.data + bundle * x.size * kBundle, x.size, scratch.of(thread)};
    if (norm.gain) {
      machine.kernels.normalise(own.values, x.size, norm, own.scratch);
      own.values = own.scratch;
    }
    machine.kernels.to_columns(own, true, columns(bundle));
  });
  const std::int32_t* products = multiply ? multiply(values.data()) : nullptr;
  const Index parts = ceil_div(layer.outputs, kTaskOutputs);
  parallel_for(ceil_div(x.count, kTaskBundles) * parts, machine.threads, [&](Index task, int) {
    const Index bundle = task / parts * kTaskBundles, begin = task % parts * kTaskOutputs;
    const Index first = bundle * layer.outputs * kBundle;
    machine.kernels.linear({layer.weights, layer.bias, begin,
                            std::min(begin + kTaskOutputs, layer.outputs), layer.outputs,
                            columns(bundle), products ? products + bundle * kBundle : nullptr,
                            tokens, std::min(kTaskBundles, x.count - bundle), gelu,
                            residual ? residual + first : nullptr, out + first});
  });
}

void attention(const Machine& machine, const Bundles& qkv, Index tokens, Index heads,
               float sharpness, float* out) {
  enum Part { kQueries, kKeys, kValues };
  const Index size = qkv.size / (3 * heads), words = ceil_div(size, 4);
  const Index bundles = ceil_div(tokens, kBundle), blocks = ceil_div(tokens, kKeyBlock);
  const Index all_heads = qkv.count / bundles * heads;  // of all the images
  const Index key_rows = bundles * kBundle, value_rows = blocks * round_up(size, kRowGroup);
  const OwnedRows keys(all_heads * key_rows, words), values(all_heads * value_rows, kKeyBlock / 4);
  const PerThread<float> floats = token_scratch(size, machine);
  const PerThread<Word> scratch((words + blocks * (kKeyBlock / 4 + 2)) * kBundle, machine.threads);
  const auto memories = [&](Index head) {
    return Memories{keys.from(head * key_rows), values.from(head * value_rows), tokens, size};
  };
  const auto find = [&](Part part, Index head, Index bundle) {
    const Index feature = (part * heads + head % heads) * size;
    return qkv.data + ((head / heads * bundles + bundle) * qkv.size + feature) * kBundle;
  };

  parallel_for(all_heads * bundles, machine.threads, [&](Index task, int thread) {
    const Index head = task / bundles, bundle = task % bundles, key = bundle * kBundle;
    machine.kernels.to_rows({find(kKeys, head, bundle), size, floats.of(thread)}, false,
                            keys.from(head * key_rows + key));
    if (key % kKeyBlock) return;
    machine.kernels.values_to_rows(find(kValues, head, bundle), qkv.size * kBundle, memories(head),
                                   key / kKeyBlock);
  });
  parallel_for(all_heads * bundles, machine.threads, [&](Index task, int thread) {
    const Index head = task / bundles, bundle = task % bundles;
    const Index first = ((head / heads * bundles + bundle) * heads + head % heads) * size * kBundle;
    machine.kernels.attend({{find(kQueries, head, bundle), size, floats.of(thread)},
                            memories(head),
                            sharpness,
                            scratch.of(thread),
                            out + first});
  });
}

}  // namespace segacil::cpu
