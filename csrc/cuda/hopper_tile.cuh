// The int8 main loop on an H100 or H200, where `mma` reaches only half of the tensor cores' peak.
//
// One warp feeds a ring of stages by bulk copies. Two groups of four warps each multiply 64 rows of
// a stage by its 256 columns, straight from shared memory. A multiprocessor has one block, which
// takes tile after tile, so the next tile's stages fill while this one is finished.
#pragma once

#include "hopper.cuh"
#include "sums.cuh"

namespace segacil::cuda {

// The sums of rows past an operand's end mean nothing.
template <int kStages>
class HopperTile : public Sums<std::int8_t, 128, 256, 16, 256> {
 public:
  static constexpr int kThreads = 32 * (kWarps + 1);
  static constexpr int kStageBytes = (kRows + kColumns) * kSliceBytes;
  static constexpr int kSharedBytes = kStages * (kStageBytes + 2 * sizeof(ptx::Barrier));

  static int blocks(const Queue& queue, const Operand& left, const Operand& right, int tiles) {
    if (!left.is_panel || !right.is_panel) throw std::invalid_argument("expected two panels");
    return lesser(tiles, queue.multiprocessors);
  }

  template <class Product>
  SEGACIL_DEVICE static void run(const Product& product, int block, char* shared) {
    if constexpr (SEGACIL_HOPPER) {
      Ring ring(shared);
      const int own = ptx::shuffle(warp(), 0);  // tells the compiler that the lanes agree
      SEGACIL_NO_UNROLL
      for (int number = block; number < product.tiles; number += product.blocks) {
        if (own == kWarps) {
          feed(ring, product.left, product.right, product.order.task(number));
        } else {
          HopperTile tile{{product.order.task(number)}};
          product.job(tile, [&] { tile.sum(ring, own / 4 * 64); });
        }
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

  SEGACIL_DEVICE static void feed(Ring& ring, const Operand& left, const Operand& right,
                                  const Task& task) {
    const int left_bytes = int(lesser<Index>(kRows, left.rows - task.row)) * kSliceBytes;
    const int right_bytes = int(lesser<Index>(kColumns, right.rows - task.column)) * kSliceBytes;
    SEGACIL_NO_UNROLL
    for (int slice = task.first_slice; slice < task.first_slice + task.slices; ++slice) {
      ring.emptied(ring.place).wait(ring.lap ^ 1);
      if (lane() == 0) {
        ptx::Barrier& filled = ring.filled(ring.place);
        filled.arrive_expecting(left_bytes + right_bytes);
        filled.copy(ring.left(), chunk_at(left, task.row, slice, 0), left_bytes);
        filled.copy(ring.right(), chunk_at(right, task.column, slice, 0), right_bytes);
      }
      ring.advance();
    }
  }

  // A slice's products run on while the next slice's are started, so its stage is given back late.
  // There is at least one slice: a way around the loop would make the compiler wait for each
  // product.
  SEGACIL_DEVICE void sum(Ring& ring, int first_row) {
    int previous = -1, slices = task.slices;
    const auto give_back = [&] {
      if (previous >= 0 && lane() == 0) ring.emptied(previous).arrive();
    };
    SEGACIL_NO_UNROLL
    do {
      ring.filled(ring.place).wait(ring.lap);
      ptx::begin_products();
      SEGACIL_UNROLL
      for (int step = 0; step < kSliceBytes; step += 2 * kChunkBytes) {
        const char* rows = ring.left() + first_row * kSliceBytes;
        ptx::start_product(pieces[0], rows + step, ring.right() + step);
      }
      ptx::commit_products();
      ptx::wait_products<1>(pieces[0]);
      give_back();
      previous = ring.place;
      ring.advance();
    } while (--slices > 0);
    ptx::wait_products<0>(pieces[0]);
    give_back();
  }
};

// `multiply` for int8, on the loop that suits the device.
template <class OnHopper, class Elsewhere, template <class> class Order, class... Arguments>
void multiply_bytes(const Queue& queue, const Arguments&... arguments) {
  if (queue.hopper) return multiply<OnHopper, Order>(queue, arguments...);
  multiply<Elsewhere, Order>(queue, arguments...);
}

}  // namespace segacil::cuda
