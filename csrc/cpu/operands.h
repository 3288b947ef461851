// From the caller's arrays to the operands of the expansion, as layout.h describes them.
#pragma once

#include "buffer.h"
#include "kernels.h"

namespace segacil::cpu {

// Wq, row-major: [features.size][width].
struct Projection {
  const std::int8_t* data;
  Index width;
};

// `value` as the part of a word that feature `i` has.
template <int WordFeatures>
Word in_word(int value, Index i) {
  constexpr int kBits = 32 / WordFeatures;
  return (Word(value) & ((1 << kBits) - 1)) << i % WordFeatures * kBits;
}

// A word of columns that are all zero. The bias is 0 or a byte's top bit, so a value is put into
// this word by flipping bits.
template <int WordFeatures>
Word biased_zeros(const Shape& shape) {
  Word zeros = 0;
  for (int i = 0; i < WordFeatures; ++i) zeros |= in_word<WordFeatures>(shape.bias, i);
  return zeros;
}

// levels[rows][size] = xq. Rows that are quantised already stay as they are, and cost a copy.
void quantise(const Machine& machine, const Features& features, std::int8_t* levels);

// xq and c = 127 / (128 |xq|), for each row.
class QuantisedRows {
 public:
  // Neighbouring pixels are alike, and would fill the Gram kernel's 16-bit sums together.
  // `kDealt` deals the rows out over its runs, like cards.
  enum Order { kGiven, kDealt };

  QuantisedRows(const Machine& machine, const Features& features, Order order);

  // The row of the features that stands at a place. Those past their end are padding.
  Index source(Index at) const { return hands_ ? at % kRunRows * hands_ + at / kRunRows : at; }
  Index count() const { return count_; }
  Rows slice(Index begin, Index end) const {
    return {&values_[begin * words_], &scales_[begin], &starts_[begin], end - begin, words_};
  }

 private:
  Index count_, words_, hands_;
  Buffer<Word> values_;
  Buffer<float> scales_;
  Buffer<std::int32_t> starts_;
};

class PackedProjection {
 public:
  PackedProjection(const Projection& projection, Index features, const Shape& shape, int threads);

  Index strips() const { return strips_; }
  const Word* strip(Index index) const { return values_.data() + index * strip_size_; }

 private:
  Index strips_, strip_size_;
  Buffer<Word> values_;
};

}  // namespace segacil::cpu
