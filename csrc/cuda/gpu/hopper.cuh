// The instructions of sm_90a: bulk copies, the barriers that count them, and warpgroup products.
// For any other architecture SEGACIL_HOPPER is 0, and none of these may be called.
#pragma once

#include "ptx.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define SEGACIL_HOPPER 1
#else
#define SEGACIL_HOPPER 0
#endif

namespace segacil::cuda::ptx {

// In shared memory. A phase ends when all its arrivals, and all the bytes they announced, are in.
class alignas(8) Barrier {
 public:
  // A barrier of the block must follow before any other use.
  SEGACIL_DEVICE void begin(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.proxy.async.shared::cta;"
                 :
                 : "r"(shared_address(this)), "r"(arrivals)
                 : "memory");
  }

  SEGACIL_DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  SEGACIL_DEVICE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :
                 : "r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }

  // Starts a copy whose bytes this barrier counts. All three are multiples of 16.
  SEGACIL_DEVICE void copy(char* shared, const char* global, int bytes) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        :
        : "r"(shared_address(shared)), "l"(global), "r"(bytes), "r"(shared_address(this))
        : "memory");
  }

  // The whole warp waits for the end of the even or odd phase. Phase -1 has ended from the start.
  SEGACIL_DEVICE void wait(int parity) {
    asm volatile(
        "{ .reg .pred ended;"
        "  again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
        "  @!ended bra again; }"
        :
        : "r"(shared_address(this)), "r"(parity)
        : "memory");
    __syncwarp();
  }

 private:
  std::uint64_t state_;
};

// Rows of 64 bytes in the 64-byte swizzle (mode 2), with 512 bytes from eight rows to the next.
SEGACIL_DEVICE std::uint64_t descriptor(const char* shared) {
  return (shared_address(shared) >> 4 & 0x3FFF) | 1ull << 16 | 512ull / 16 << 32 | 2ull << 62;
}

// Comes before each group of products.
SEGACIL_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

#define SEGACIL_4(i) "+r"(c[i][0]), "+r"(c[i][1]), "+r"(c[i][2]), "+r"(c[i][3])
#define SEGACIL_16(i) SEGACIL_4(i), SEGACIL_4(i + 1), SEGACIL_4(i + 2), SEGACIL_4(i + 3)
#define SEGACIL_64(i) SEGACIL_16(i), SEGACIL_16(i + 4), SEGACIL_16(i + 8), SEGACIL_16(i + 12)

// Four warps start C (64 x 256) += A (64 x 32) B^T (32 x 256). Each has 16 rows of C, and c[j] is
// columns 8 j to 8 j + 7 as `mma` holds them. `a` and `b` point into their first rows, which are
// aligned to 512 bytes.
SEGACIL_DEVICE void start_product(std::int32_t (&c)[32][4], const char* a, const char* b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n256k32.s32.s8.s8 {"
      " %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19,"
      " %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37,"
      " %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55,"
      " %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, %70, %71, %72, %73,"
      " %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91,"
      " %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107,"
      " %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122,"
      " %123, %124, %125, %126, %127},"
      " %128, %129, 1;"
      : SEGACIL_64(0), SEGACIL_64(16)
      : "l"(descriptor(a)), "l"(descriptor(b))
      : "memory");
}

// Closes a group of products.
SEGACIL_DEVICE void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all groups but the latest kPending. It names the sums, so that no use of them moves up.
template <int kPending>
SEGACIL_DEVICE void wait_products(std::int32_t (&c)[32][4]) {
  asm volatile("wgmma.wait_group.sync.aligned %128;"
               : SEGACIL_64(0), SEGACIL_64(16)
               : "n"(kPending)
               : "memory");
}

#undef SEGACIL_64
#undef SEGACIL_16
#undef SEGACIL_4

}  // namespace segacil::cuda::ptx
