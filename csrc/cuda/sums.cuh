// A block's tile of sums, as its lanes hold them, and how a kernel that makes such tiles is run.
#pragma once

#include "order.cuh"

namespace segacil::cuda {

// kHeight x kWidth sums, cut into warps of kWarpHeight x kWarpWidth.
template <class T, int kHeight, int kWidth, int kWarpHeight, int kWarpWidth>
struct Sums {
  using Value = T;
  using Sum = std::conditional_t<std::is_integral_v<T>, std::int32_t, T>;
  static constexpr int kRows = kHeight, kColumns = kWidth;
  static constexpr int kWarpsAcross = kWidth / kWarpWidth;
  static constexpr int kWarps = kHeight / kWarpHeight * kWarpsAcross;

  // A warp's part is kDown x kAcross pieces of 16 x 8. Of each, a lane holds two rows by two
  // adjacent columns: so it has kOwnRows x kOwnColumns sums.
  static constexpr int kDown = kWarpHeight / 16, kAcross = kWarpWidth / 8;
  static constexpr int kOwnRows = 2 * kDown, kOwnColumns = 2 * kAcross;

  Task task;
  Sum pieces[kDown][kAcross][4] = {};

  SEGACIL_DEVICE static int warp_row() { return warp() / kWarpsAcross * kWarpHeight; }
  SEGACIL_DEVICE static int warp_column() { return warp() % kWarpsAcross * kWarpWidth; }

  // This lane's sum (i, j), and its place in the whole product.
  SEGACIL_DEVICE Sum& operator()(int i, int j) { return pieces[i / 2][j / 2][i % 2 * 2 + j % 2]; }
  SEGACIL_DEVICE Index row(int i) const { return task.row + (warp_row() + 8 * i + quad()); }
  SEGACIL_DEVICE Index column(int j) const {
    return task.column + (warp_column() + j / 2 * 8 + 2 * quad_lane() + j % 2);
  }

  // Calls visit(row, column, sum) for each of this lane's sums.
  template <class Visit>
  SEGACIL_DEVICE void for_each(Visit visit) {
    SEGACIL_UNROLL
    for (int n = 0; n < kOwnRows * kOwnColumns; ++n) {
      const int i = n / kOwnColumns, j = n % kOwnColumns;
      visit(row(i), column(j), (*this)(i, j));
    }
  }
};

// The kernel for left right^T. `Tile` is its main loop, and `Order` numbers its tiles. All that
// differs between products is job(tile, sum): it calls sum() once, and then uses the tile's sums.
template <class Tile, template <class> class Order, class Job>
struct Multiply : Kernel {
  static constexpr int kThreads = Tile::kThreads, kSharedBytes = Tile::kSharedBytes;

  Operand left, right;
  Order<Tile> order;
  Job job;
  int tiles, blocks;

  SEGACIL_DEVICE void run(int block, char* shared) const { Tile::run(*this, block, shared); }
};

// An order may cut a sum of more than `most_slices` into several tiles.
template <class Tile, template <class> class Order, class Job>
void multiply(const Queue& queue, const Operand& left, const Operand& right, const Job& job,
              Index most_slices = kMaxBlocks) {
  if (left.slices != right.slices) throw std::invalid_argument("the operands differ in length");
  const Order<Tile> order{left.rows, right.rows, int(left.slices), int(most_slices)};
  const Index tiles = left.slices ? order.tiles() : 0;
  if (tiles > kMaxBlocks / 2) throw std::invalid_argument("too many tiles for one launch");
  const int blocks = Tile::blocks(queue, left, right, int(tiles));
  launch(queue, blocks,
         Multiply<Tile, Order, Job>{{}, left, right, order, job, int(tiles), blocks});
}

}  // namespace segacil::cuda
