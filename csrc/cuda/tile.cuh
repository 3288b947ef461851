// The main loop on every GPU: one block's tile of A B^T, summed in registers by `mma`.
#pragma once

#include "fragment.cuh"
#include "sums.cuh"

namespace segacil::cuda {

// Streams kRows rows of an operand into shared memory, slice after slice.
template <int kRows, int kThreads>
class Feed {
 public:
  // Rows past the operand's end repeat its last row, so the loop has no bounds to test.
  // Their sums are never stored.
  SEGACIL_DEVICE Feed(const Operand& operand, Index first, int first_slice)
      : stride_(slice_stride(operand)) {
    const int row = unsigned(ptx::thread()) / kChunks, place = unsigned(ptx::thread()) % kChunks;
    const int chunk = operand.is_panel ? swizzle(row, place) : place;  // so that reads are in order
    offset_ = swizzled(row, chunk);
    SEGACIL_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const Index source = lesser(first + row + pass * kPassRows, operand.rows - 1);
      from_[pass] = chunk_at(operand, source, first_slice, chunk);
    }
  }

  SEGACIL_DEVICE void copy_next(char* stage) {
    SEGACIL_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      ptx::copy_async(stage + offset_ + pass * kPassRows * kSliceBytes, from_[pass]);
      from_[pass] += stride_;
    }
  }

 private:
  static constexpr int kPassRows = kThreads / kChunks, kPasses = kRows / kPassRows;
  static_assert(kRows % kPassRows == 0 && kPassRows % 8 == 0, "the swizzle repeats every 8 rows");

  const char* from_[kPasses];
  Index stride_;
  int offset_;
};

template <class T, int kHeight, int kWidth, int kWarpHeight, int kWarpWidth, int kStages>
class Tile : public Sums<T, kHeight, kWidth, kWarpHeight, kWarpWidth> {
  using Own = Sums<T, kHeight, kWidth, kWarpHeight, kWarpWidth>;

 public:
  using Own::kAcross, Own::kDown, Own::warp_column, Own::warp_row;
  static constexpr int kThreads = 32 * Own::kWarps;
  static constexpr int kStageBytes = (kHeight + kWidth) * kSliceBytes;
  static constexpr int kSharedBytes = kStages * kStageBytes;
  static_assert(kSharedBytes <= 99 * 1024, "what compute capabilities 8.6 and 8.9 allow a block");

  static int blocks(const Queue&, const Operand&, const Operand&, int tiles) { return tiles; }

  template <class Product>
  SEGACIL_DEVICE static void run(const Product& product, int block, char* shared) {
    Tile tile{{product.order.task(block)}};
    product.job(tile, [&] { tile.sum(product.left, product.right, shared); });
  }

 private:
  // Copies run kStages - 1 slices ahead of the arithmetic, and fragments one step ahead. The one
  // barrier in each slice says both that the next stage is full and that this one may be refilled.
  SEGACIL_DEVICE void sum(const Operand& left, const Operand& right, char* shared) {
    const Task& task = this->task;
    Feed<kHeight, kThreads> left_feed(left, task.row, task.first_slice);
    Feed<kWidth, kThreads> right_feed(right, task.column, task.first_slice);
    const int slices = task.slices;
    // An empty group is committed too, so that a fixed number of groups is always pending.
    const auto request = [&](int slice, char* stage) {
      if (slice < slices) {
        left_feed.copy_next(stage);
        right_feed.copy_next(stage + kHeight * kSliceBytes);
      }
      ptx::commit_copies();
    };
    const auto await_oldest = [] {
      ptx::wait_copies<kStages - 2>();
      ptx::sync_block();
    };

    SEGACIL_UNROLL
    for (int slice = 0; slice < kStages - 1; ++slice) request(slice, shared + slice * kStageBytes);
    await_oldest();
    int current = 0, vacant = kSharedBytes - kStageBytes;
    Step even, odd;
    even.load(shared, 0);

    SEGACIL_NO_UNROLL
    for (int slice = 0; slice < slices; ++slice) {
      odd.load(shared + current, 1);
      request(slice + kStages - 1, shared + vacant);
      add(even);
      await_oldest();
      vacant = current;
      current = current + kStageBytes == kSharedBytes ? 0 : current + kStageBytes;
      if (slice + 1 < slices) even.load(shared + current, 0);
      add(odd);
    }
  }

  // A warp's operands for half a slice.
  struct Step {
    Fragment<T> left[kDown], right[kAcross / 2];

    SEGACIL_DEVICE void load(const char* stage, int step) {
      const char* a = stage + warp_row() * kSliceBytes + Fragment<T>::left_offset(step);
      const char* b =
          stage + (kHeight + warp_column()) * kSliceBytes + Fragment<T>::right_offset(step);
      SEGACIL_UNROLL
      for (int i = 0; i < kDown; ++i) left[i].load(a + 16 * i * kSliceBytes);
      SEGACIL_UNROLL
      for (int j = 0; j < kAcross / 2; ++j) right[j].load(b + 16 * j * kSliceBytes);
    }
  };

  SEGACIL_DEVICE void add(const Step& step) {
    SEGACIL_UNROLL
    for (int i = 0; i < kDown; ++i) {
      SEGACIL_UNROLL
      for (int j = 0; j < kAcross; ++j)
        step.left[i].multiply(step.right[j / 2], j % 2, this->pieces[i][j]);
    }
  }
};

}  // namespace segacil::cuda
