// From feature rows of any type and strides to xq = rint(x / max|x| * 127).
#pragma once

#include "layout.h"

namespace segacil::cpu {

enum class Dtype { kFloat16, kBfloat16, kFloat32, kFloat64, kInt8 };

// Finite feature rows. Strides count elements.
struct Features {
  const void* data;
  Dtype dtype;
  Index rows, size;
  Index row_stride, stride;
};

// levels[rows][size] = xq. Rows that are quantised already stay as they are, and cost a copy.
void quantise(const Features& features, int threads, std::int8_t* levels);

}  // namespace segacil::cpu
