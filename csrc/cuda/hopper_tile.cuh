// The main loop of the int8 Gram kernel on an H100 or H200, where `mma` cannot fill the tensor
// cores.
//
// One warp feeds a ring of stages by bulk copies. Two groups of four warps each multiply 64 rows of
// a stage by its 256 columns, straight from shared memory. A bulk copy moves bytes as they lie, so
// the panel is written in the swizzle that the tensor cores read.
#pragma once

#include "fragment.cuh"
#include "hopper.cuh"

namespace segacil::cuda {

class HopperTile {
 public:
  static constexpr int kRows = 128, kColumns = 256;
  static constexpr int kWarps = kRows / 16, kThreads = 32 * (kWarps + 1);
  static constexpr int kStages = 9, kStageBytes = (kRows + kColumns) * kSliceBytes;
  static constexpr int kSharedBytes = kStages * (kStageBytes + 2 * sizeof(ptx::Barrier));

  // Calls visit(row, column, sum) for the tile of panel panel^T whose corner is (top, start).
  // The sums of rows past the panel's end mean nothing.
  template <class Visit>
  SEGACIL_DEVICE static void of(const Operand& panel, Index top, Index start, char* shared,
                                Visit visit) {
    if constexpr (SEGACIL_HOPPER) {
      Ring ring(shared);
      const int own = ptx::uniform(warp());
      if (own == kWarps) return feed(ring, panel, top, start);
      std::int32_t sums[kColumns / 8][4] = {};
      multiply(ring, int(panel.slices), own / 4 * 64, sums);
      SEGACIL_UNROLL
      for (int n = 0; n < kColumns / 2; ++n) {
        const int j = n / 4, half = n / 2 % 2, e = n % 2;
        visit(16 * own + 8 * half + quad(), 8 * j + 2 * quad_lane() + e, sums[j][n % 4]);
      }
    }
  }

 private:
  // A warp's place in the ring. A stage's barriers end one phase in each lap.
  struct Ring {
    char* stages;
    int place = 0, lap = 0;

    SEGACIL_DEVICE explicit Ring(char* shared) : stages(shared) {
      if (const int stage = ptx::thread(); stage < kStages) {
        filled(stage).begin(1);
        emptied(stage).begin(kWarps);
      }
      ptx::sync_block();
    }

    SEGACIL_DEVICE ptx::Barrier& filled(int stage) const {
      return reinterpret_cast<ptx::Barrier*>(stages + kStages * kStageBytes)[stage];
    }
    SEGACIL_DEVICE ptx::Barrier& emptied(int stage) const { return filled(kStages + stage); }
    SEGACIL_DEVICE char* left() const { return stages + place * kStageBytes; }
    SEGACIL_DEVICE char* right() const { return left() + kRows * kSliceBytes; }
    SEGACIL_DEVICE void advance() {
      if (++place == kStages) place = 0, lap ^= 1;
    }
  };

  SEGACIL_DEVICE static void feed(Ring& ring, const Operand& panel, Index top, Index start) {
    const int left_bytes = int(lesser<Index>(kRows, panel.rows - top)) * kSliceBytes;
    const int right_bytes = int(lesser<Index>(kColumns, panel.rows - start)) * kSliceBytes;
    SEGACIL_NO_UNROLL
    for (int slice = 0; slice < int(panel.slices); ++slice, ring.advance()) {
      ring.emptied(ring.place).wait(ring.lap ^ 1);
      if (lane() != 0) continue;
      const char* rows = panel.data + slice * panel.slice_stride;
      ptx::Barrier& filled = ring.filled(ring.place);
      filled.arrive_expecting(left_bytes + right_bytes);
      filled.copy(ring.left(), rows + top * kSliceBytes, left_bytes);
      filled.copy(ring.right(), rows + start * kSliceBytes, right_bytes);
    }
  }

  // A slice's products run on while the next slice's are started, so its stage is given back late.
  // There is at least one slice: a way around the loop would make the compiler wait for each
  // product.
  SEGACIL_DEVICE static void multiply(Ring& ring, int slices, int first_row,
                                      std::int32_t (&sums)[kColumns / 8][4]) {
    int previous = -1;
    SEGACIL_NO_UNROLL
    do {
      ring.filled(ring.place).wait(ring.lap);
      ptx::begin_products();
      SEGACIL_UNROLL
      for (int step = 0; step < kSliceBytes; step += 2 * kChunkBytes) {
        ptx::start_product(sums, ring.left() + first_row * kSliceBytes + step, ring.right() + step);
      }
      ptx::commit_products();
      ptx::wait_products<1>(sums);
      if (previous >= 0 && lane() == 0) ring.emptied(previous).arrive();
      previous = ring.place;
      ring.advance();
    } while (--slices > 0);
    ptx::wait_products<0>(sums);
  }
};

}  // namespace segacil::cuda
