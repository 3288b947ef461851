// From feature rows of any type and strides to xq = rint(x / max|x| * 127), in doubles.
// These are plain loops, which the compiler widens to the instruction set's vectors.
#pragma once

#include "vector.h"

namespace segacil::cpu {
namespace {

struct Bfloat16 {
  std::uint16_t bits;
  SEGACIL_INLINE operator double() const {
    const std::uint32_t wide = std::uint32_t{bits} << 16;
    return load<float>(&wide);
  }
};

struct Float16 {
  std::uint16_t bits;
  SEGACIL_INLINE operator double() const {
    const std::uint32_t rest = bits & 0x7FFF, wide = (rest << 13) + ((127 - 15) << 23);
    const float magnitude = rest < 0x400 ? rest * 0x1p-24f : load<float>(&wide);
    return bits >> 15 ? -magnitude : magnitude;
  }
};

// The sum rounds, with ties to even, and leaves the integer in its low bits.
SEGACIL_INLINE std::uint64_t level(double x, double largest) {
  const double rounded = x / largest * kTop + 0x1.8p52;
  return load<std::uint64_t>(&rounded) & 0xFF;
}

template <class T>
SEGACIL_INLINE void quantise_row(const T* __restrict x, Index size, Index stride,
                                 std::int8_t* __restrict levels) {
  std::int64_t bits = 0;  // magnitudes are ordered as their bits are
  for (Index i = 0; i < size; ++i) {
    const double value = x[i * stride];
    bits = greatest(bits, load<std::int64_t>(&value) & INT64_MAX);
  }
  const double largest = bits ? load<double>(&bits) : 1;
  for (Index i = 0; i < size; ++i) levels[i] = std::int8_t(level(x[i * stride], largest));
}

// In a feature map the rows lie side by side, so each lane takes one.
constexpr Index kMapRows = 32;

template <class T>
void quantise_map(const T* __restrict x, Index size, Index stride, std::int8_t* __restrict levels) {
  double largest[kMapRows] = {};
  for (Index i = 0; i < size; ++i) {
    __builtin_prefetch(x + i * stride + 3 * kMapRows / 2);
    __builtin_prefetch(x + i * stride + 2 * kMapRows);
    _Pragma("GCC unroll 1") for (Index r = 0; r < kMapRows; ++r) {
      largest[r] = greatest(largest[r], __builtin_fabs(double(x[i * stride + r])));
    }
  }
  for (double& one : largest) one = one > 0 ? one : 1;
  Index i = 0;
  for (; i + 8 <= size; i += 8) {
    std::uint64_t bytes[kMapRows] = {};
    for (int j = 0; j < 8; ++j) {
      _Pragma("GCC unroll 1") for (Index r = 0; r < kMapRows; ++r) {
        bytes[r] |= level(x[(i + j) * stride + r], largest[r]) << 8 * j;
      }
    }
    for (Index r = 0; r < kMapRows; ++r) store(levels + r * size + i, bytes[r]);
  }
  for (; i < size; ++i) {
    for (Index r = 0; r < kMapRows; ++r) {
      levels[r * size + i] = std::int8_t(level(x[i * stride + r], largest[r]));
    }
  }
}

// Copies a row of bytes, and returns whether it was quantised already.
SEGACIL_INLINE bool copy_row(const std::int8_t* __restrict x, Index size,
                             std::int8_t* __restrict levels) {
  std::uint8_t largest = 0;
  for (Index i = 0; i < size; ++i) {
    largest = greatest(largest, std::uint8_t(x[i] < 0 ? -x[i] : x[i]));
    levels[i] = x[i];
  }
  return largest == kTop;
}

template <class T>
void quantise_as(const Features& features, Index row, Index end, std::int8_t* levels) {
  const Index size = features.size, stride = features.stride;
  const T* x = static_cast<const T*>(features.data);
  for (; features.row_stride == 1 && row + kMapRows <= end; row += kMapRows) {
    quantise_map(x + row, size, stride, levels + row * size);
  }
  for (; row < end; ++row) {
    const T* from = x + row * features.row_stride;
    if (stride != 1) {
      quantise_row(from, size, stride, levels + row * size);
    } else if (sizeof(T) > 1 || !copy_row((const std::int8_t*)from, size, levels + row * size)) {
      quantise_row(from, size, 1, levels + row * size);
    }
  }
}

void quantise_rows(const Features& features, Index begin, Index end, std::int8_t* levels) {
  switch (features.dtype) {
    case Dtype::kFloat16:
      return quantise_as<Float16>(features, begin, end, levels);
    case Dtype::kBfloat16:
      return quantise_as<Bfloat16>(features, begin, end, levels);
    case Dtype::kFloat32:
      return quantise_as<float>(features, begin, end, levels);
    case Dtype::kFloat64:
      return quantise_as<double>(features, begin, end, levels);
    case Dtype::kInt8:
      return quantise_as<std::int8_t>(features, begin, end, levels);
  }
}

}  // namespace
}  // namespace segacil::cpu
