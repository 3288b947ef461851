#include "quantise.h"

#include <cmath>
#include <cstring>

#include "buffer.h"
#include "parallel.h"

namespace segacil::cpu {
namespace {

float float_from_bits(std::uint32_t bits) {
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

struct Bfloat16 {
  std::uint16_t bits;
  operator double() const { return float_from_bits(std::uint32_t{bits} << 16); }
};

struct Float16 {
  std::uint16_t bits;
  operator double() const {
    const std::uint32_t rest = bits & 0x7FFF;
    const float magnitude =
        rest < 0x400 ? rest * 0x1p-24f : float_from_bits((rest << 13) + ((127 - 15) << 23));
    return bits >> 15 ? -magnitude : magnitude;
  }
};

// In a feature map, one cache line holds a feature of this many rows.
constexpr Index kBlockRows = 16;

// Copies rows to where each is contiguous, in the order in which they lie in memory.
template <class T>
void gather(const Features& features, Index first, Index count, double* __restrict rows) {
  const T* x = static_cast<const T*>(features.data) + first * features.row_stride;
  const Index size = features.size, down = features.row_stride, across = features.stride;
  if (across == 1) {
    for (Index r = 0; r < count; ++r) std::copy_n(x + r * down, size, rows + r * size);
    return;
  }
  for (Index i = 0; i < size; ++i) {
    __builtin_prefetch(x + (i + 8) * across + (count - 1) * down);
    for (Index r = 0; r < count; ++r) rows[r * size + i] = x[r * down + i * across];
  }
}

void quantise_row(const double* __restrict x, Index size, std::int8_t* __restrict levels) {
  constexpr int kChains = 8;  // a single maximum would wait for itself
  double most[kChains] = {};
  Index i = 0;
  for (; i + kChains <= size; i += kChains) {
    for (int j = 0; j < kChains; ++j) most[j] = std::max(most[j], std::fabs(x[i + j]));
  }
  for (; i < size; ++i) most[0] = std::max(most[0], std::fabs(x[i]));
  const double found = *std::max_element(most, most + kChains), largest = found > 0 ? found : 1;
  // The sum rounds, with ties to even. The baseline x86-64 has no instruction for std::nearbyint.
  for (i = 0; i < size; ++i) levels[i] = int((x[i] / largest * kTop + 0x1.8p52) - 0x1.8p52);
}

bool copied(const Features& features, Index row, std::int8_t* __restrict levels) {
  if (features.dtype != Dtype::kInt8 || features.stride != 1) return false;
  const auto* x = static_cast<const std::int8_t*>(features.data) + row * features.row_stride;
  std::uint8_t largest = 0;
  for (Index i = 0, size = features.size; i < size; ++i) {
    largest = std::max(largest, std::uint8_t(x[i] < 0 ? -x[i] : x[i]));
    levels[i] = x[i];
  }
  return largest == kTop;
}

// In the order of Dtype.
constexpr decltype(&gather<float>) kGathers[] = {gather<Float16>, gather<Bfloat16>, gather<float>,
                                                 gather<double>, gather<std::int8_t>};

}  // namespace

void quantise(const Features& features, int threads, std::int8_t* levels) {
  const Index size = features.size, task_rows = 4 * kBlockRows;
  const PerThread<double> scratch(kBlockRows * size, threads);
  parallel_for(ceil_div(features.rows, task_rows), threads, [&](Index task, int thread) {
    const Index end = std::min((task + 1) * task_rows, features.rows);
    Index row = task * task_rows;
    while (row < end && copied(features, row, levels + row * size)) ++row;
    for (; row < end; row += kBlockRows) {
      const Index count = std::min(kBlockRows, end - row);
      kGathers[int(features.dtype)](features, row, count, scratch.of(thread));
      for (Index r = 0; r < count; ++r) {
        quantise_row(scratch.of(thread) + r * size, size, levels + (row + r) * size);
      }
    }
  });
}

}  // namespace segacil::cpu
