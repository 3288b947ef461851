// A kernel is a struct: its arguments, `kThreads` and `run(block, shared)`.
#pragma once

#include <stdexcept>

#include "operators.h"
#include "ptx.cuh"
#include "runtime.cuh"

namespace segacil::cuda {

// Grids have one dimension, since the other two end at 65,535.
constexpr Index kMaxBlocks = 0x7FFFFFFF;

SEGACIL_HOST_DEVICE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

template <class T>
SEGACIL_HOST_DEVICE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

// What a kernel has unless it says otherwise.
struct Kernel {
  static constexpr int kSharedBytes = 0;
};

template <class Kind>
void launch(const Queue& queue, Index blocks, const Kind& kernel) {
  if (blocks > kMaxBlocks) throw std::invalid_argument("too many blocks for one launch");
  if (blocks > 0) runtime::start(queue, static_cast<unsigned>(blocks), kernel);
}

#define SEGACIL_IN_BOTH_PRECISIONS(function)                      \
  template decltype(function<std::int8_t>) function<std::int8_t>; \
  template decltype(function<double>) function<double>

}  // namespace segacil::cuda
