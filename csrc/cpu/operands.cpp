#include "operands.h"

#include <cmath>
#include <cstring>

#include "parallel.h"

namespace segacil::cpu {
namespace {

constexpr Index kTaskRows = 128;  // that one task quantises

// Puts one row's xq into words that are `step` apart.
template <int WordFeatures>
void spread(const std::int8_t* levels, Index size, Word* out, Index step) {
  const auto word = [&](Index first, Index count) {
    Word bits = 0;
    for (Index i = 0; i < count; ++i) bits |= in_word<WordFeatures>(levels[first + i], i);
    return bits;
  };
  Index i = 0;
  for (; i + WordFeatures <= size; i += WordFeatures, out += step) {
    if constexpr (WordFeatures == sizeof(Word)) {
      std::memcpy(out, levels + i, sizeof(Word));
    } else {
      *out = word(i, WordFeatures);
    }
  }
  if (i < size) *out = word(i, size - i);
}

// Columns of the projection that one task packs: whole cache lines, and whole strips.
constexpr Index kPackColumns = 256;

template <int WordFeatures>
void pack_columns(const Projection& projection, Index features, const Shape& shape, Index first,
                  Word* out) {
  const Index columns = std::min(kPackColumns, projection.width - first);
  const Index words = ceil_div(features, WordFeatures);
  for (Index word = 0; word < words; ++word) {
    Word line[kPackColumns];
    std::fill_n(line, kPackColumns, biased_zeros<WordFeatures>(shape));
    for (Index i = word * WordFeatures; i < std::min((word + 1) * WordFeatures, features); ++i) {
      const std::int8_t* from = projection.data + i * projection.width + first;
      for (Index c = 0; c < columns; ++c) line[c] ^= in_word<WordFeatures>(from[c], i);
    }
    for (Index c = 0; c < columns; c += shape.strip) {
      std::copy_n(line + c, shape.strip, out + (first + c) * words + word * shape.strip);
    }
  }
}

}  // namespace

void quantise(const Machine& machine, const Features& features, std::int8_t* levels) {
  parallel_for(ceil_div(features.rows, kTaskRows), machine.threads, [&](Index task, int) {
    const Index begin = task * kTaskRows;
    machine.kernels.quantise(features, begin, std::min(begin + kTaskRows, features.rows), levels);
  });
}

QuantisedRows::QuantisedRows(const Machine& machine, const Features& features, Order order)
    : count_(round_up(features.rows, order == kDealt ? kRunRows : kMaxTileRows)),
      words_(ceil_div(features.size, machine.kernels.shape.word_features)),
      hands_(order == kDealt ? count_ / kRunRows : 0),
      values_(count_ * words_),
      scales_(count_, 0),
      starts_(count_, 0) {
  const Shape& shape = machine.kernels.shape;
  const Index size = features.size;
  const Buffer<std::int8_t> levels(features.rows * size);
  quantise(machine, features, levels.data());
  const auto put = shape.word_features == 2 ? spread<2> : spread<4>;
  parallel_for(ceil_div(count_, kRunRows), machine.threads, [&](Index task, int) {
    const Index begin = task * kRunRows, end = std::min(begin + kRunRows, count_);
    std::fill(&values_[begin * words_], &values_[end * words_], 0);
    for (Index at = begin; at < end; ++at) {
      const Index row = source(at), in_tile = at % shape.tile_rows;
      if (row >= features.rows) continue;
      const std::int8_t* xq = &levels[row * size];
      put(xq, size, &values_[(at - in_tile) * words_ + in_tile], shape.tile_rows);
      std::int32_t sum = 0, squares = 0;  // 2^17 features of 127 x 128 fit an int32
      for (Index i = 0; i < size; ++i) sum += xq[i], squares += xq[i] * xq[i];
      if (squares) scales_[at] = float(kTop / (128 * std::sqrt(double(squares))));
      starts_[at] = -shape.bias * sum;
    }
  });
}

PackedProjection::PackedProjection(const Projection& projection, Index features, const Shape& shape,
                                   int threads)
    : strips_(ceil_div(projection.width, shape.strip)),
      strip_size_(ceil_div(features, shape.word_features) * shape.strip),
      values_(strips_ * strip_size_) {
  const auto pack = shape.word_features == 2 ? pack_columns<2> : pack_columns<4>;
  parallel_for(ceil_div(projection.width, kPackColumns), threads, [&](Index task, int) {
    pack(projection, features, shape, task * kPackColumns, values_.data());
  });
}

}  // namespace segacil::cpu
