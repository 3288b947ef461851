// Every instruction that the kernels need beyond plain C++, but for those in hopper.cuh.
// tests/cuda/runner has a host version of this folder, and compiles the rest unchanged.
//
// In the layouts below, lane = 4 g + t: a warp is eight quads g of four lanes t.
#pragma once

#include <cstdint>

#define SEGACIL_DEVICE __device__ __forceinline__
#define SEGACIL_HOST_DEVICE __host__ __device__ __forceinline__
#define SEGACIL_UNROLL _Pragma("unroll")
#define SEGACIL_NO_UNROLL _Pragma("unroll 1")

namespace segacil::cuda::ptx {

SEGACIL_DEVICE int thread() { return threadIdx.x; }
SEGACIL_DEVICE void sync_block() { __syncthreads(); }

template <class T>
SEGACIL_DEVICE T shuffle(T value, int from_lane) {
  return __shfl_sync(0xFFFFFFFF, value, from_lane);
}

// The old value is discarded, so no later instruction depends on the round trip to L2.
SEGACIL_DEVICE void atomic_add(double* sum, double value) { atomicAdd(sum, value); }
SEGACIL_DEVICE void atomic_add(std::int64_t* sum, std::int32_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(sum), static_cast<long long>(value));
}

// Two 64-bit values of global memory, aligned to 16 bytes. The compiler would split a plain copy.
SEGACIL_DEVICE void load_pair(std::int64_t (&pair)[2], const std::int64_t* place) {
  asm volatile("ld.global.v2.s64 {%0, %1}, [%2];"
               : "=l"(pair[0]), "=l"(pair[1])
               : "l"(place)
               : "memory");
}
SEGACIL_DEVICE void load_pair(double (&pair)[2], const double* place) {
  asm volatile("ld.global.v2.f64 {%0, %1}, [%2];"
               : "=d"(pair[0]), "=d"(pair[1])
               : "l"(place)
               : "memory");
}
SEGACIL_DEVICE void store_pair(std::int64_t* place, const std::int64_t (&pair)[2]) {
  asm volatile("st.global.v2.s64 [%0], {%1, %2};"
               :
               : "l"(place), "l"(pair[0]), "l"(pair[1])
               : "memory");
}
SEGACIL_DEVICE void store_pair(double* place, const double (&pair)[2]) {
  asm volatile("st.global.v2.f64 [%0], {%1, %2};"
               :
               : "l"(place), "d"(pair[0]), "d"(pair[1])
               : "memory");
}

// The low bytes of four words.
SEGACIL_DEVICE std::uint32_t pack(std::uint32_t a, std::uint32_t b, std::uint32_t c,
                                  std::uint32_t d) {
  return __byte_perm(__byte_perm(a, b, 0x40), __byte_perm(c, d, 0x40), 0x5410);
}

// max(min(value, most), 0), which from sm_90 on is one instruction.
SEGACIL_DEVICE std::int32_t clamp(std::int32_t value, std::int32_t most) {
  return max(min(value, most), 0);
}

SEGACIL_DEVICE std::uint32_t bits_of(float value) { return __float_as_uint(value); }
SEGACIL_DEVICE float float_of(std::uint32_t bits) { return __uint_as_float(bits); }
SEGACIL_DEVICE float float_of_half(std::uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

SEGACIL_DEVICE std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts a copy of 16 aligned bytes from global to shared memory, past L1. The rest of the source's
// line is fetched into L2, where the next slice of a row-major operand finds it.
SEGACIL_DEVICE void copy_async(char* shared, const char* global) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;"
               :
               : "r"(shared_address(shared)), "l"(global)
               : "memory");
}

// Closes a group of this thread's copies. A group may be empty.
SEGACIL_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the latest kPending. Other threads need a barrier too.
template <int kPending>
SEGACIL_DEVICE void wait_copies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(kPending) : "memory");
}

// Lane 8 m + r points at row r (16 aligned bytes) of matrix m. words[m] is word t of its row g.
SEGACIL_DEVICE void load_matrices(std::uint32_t (&words)[4], const char* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

// A plain load. It has a name so that the runner can count its bank conflicts.
SEGACIL_DEVICE double load_double(const char* shared) {
  return *reinterpret_cast<const double*>(shared);
}

// C (16 x 8) += A (16 x 32) B^T (32 x 8), with four values of k in each word.
//   a[i] = A[g + 8 (i % 2)][4 t + 16 (i / 2) ...]     b0 = B[g][4 t ...], b1 = B[g][4 t + 16 ...]
//   c[i] = C[g + 8 (i / 2)][2 t + i % 2]
SEGACIL_DEVICE void mma(std::int32_t (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                        std::uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// C (16 x 8) += A (16 x 4) B^T (4 x 8).   a[i] = A[g + 8 i][t]     b = B[g][t]     c as above
SEGACIL_DEVICE void mma(double (&c)[4], const double (&a)[2], double b) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
      " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
      : "d"(a[0]), "d"(a[1]), "d"(b));
#else
  SEGACIL_UNROLL
  for (int half = 0; half < 2; ++half) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(c[2 * half]), "+d"(c[2 * half + 1])
                 : "d"(a[half]), "d"(b));
  }
#endif
}

}  // namespace segacil::cuda::ptx
