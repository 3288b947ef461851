// The only calls into the CUDA runtime.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "operators.h"

namespace segacil::cuda::runtime {

// Asking for only one block on each multiprocessor leaves the compiler every register it can use.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, 1) run(const Kernel kernel) {
  extern __shared__ __align__(1024) char shared[];
  kernel.run(blockIdx.x, shared);
}

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  throw std::runtime_error(std::string(cudaGetErrorName(status)) + ": " +
                           cudaGetErrorString(status));
}

template <class Kernel>
void start(const Queue& queue, unsigned blocks, const Kernel& kernel) {
  // This module has its own copy of the runtime. The caller's device guard undoes the selection.
  check(cudaSetDevice(queue.device));
  // More than 48 KB must be asked for, on each device.
  check(cudaFuncSetAttribute(run<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             Kernel::kSharedBytes));
  const auto stream = static_cast<cudaStream_t>(queue.stream);
  run<<<blocks, Kernel::kThreads, Kernel::kSharedBytes, stream>>>(kernel);
  check(cudaGetLastError());
}

}  // namespace segacil::cuda::runtime
