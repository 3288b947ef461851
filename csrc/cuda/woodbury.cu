// The products of Theorem 1 that have the size of Psi or of the weights (Eq. 29 and 31).
//
// Their tiles are small: a block of rows gives only width / 64 of them to the product with Psi, and
// the downdate needs several blocks on a multiprocessor to keep memory busy.
#include "order.cuh"
#include "tile.cuh"

namespace segacil::cuda {

// Psi h^T, and the weight correction. kColumns is 16 where a wider tile would be mostly padding.
template <int kColumns>
struct Product : Kernel {
  using Sums = Tile<double, 64, kColumns, 32, lesser(kColumns, 32), 6>;
  static constexpr int kThreads = Sums::kThreads, kSharedBytes = Sums::kSharedBytes;

  Operand left, right;
  double* sums;

  Index blocks() const { return Rectangle<Sums>::tiles(left.rows, right.rows); }

  SEGACIL_DEVICE void run(int block, char* shared) const {
    const Corner corner = Rectangle<Sums>::corner(block, right.rows);
    Sums tile(left, corner.row, right, corner.column, shared);
    tile.for_each([&](int row, int column, double sum) {
      const Index i = corner.row + row, j = corner.column + column;
      if (i < left.rows && j < right.rows) ptx::atomic_add(sums + i * right.rows + j, sum);
    });
  }
};

// Half the products and half the reads of a general update, and Psi stays symmetric to the bit.
struct Downdate : Kernel {
  using Sums = Tile<double, 64, 64, 32, 32, 4>;
  static constexpr int kThreads = Sums::kThreads, kSharedBytes = Sums::kSharedBytes;

  Operand gain;
  double* inverse;

  SEGACIL_DEVICE void run(int block, char* shared) const {
    const Index width = gain.rows;
    const Corner corner = Triangle<Sums>::corner(block, width);
    Sums tile(gain, corner.row, gain, corner.column, shared);
    const auto in_triangle = [&](auto visit) {
      tile.for_each([&](int row, int column, double& sum) {
        const Index i = corner.row + row, j = corner.column + column;
        if (i < width && j <= i) visit(i, j, sum);
      });
    };
    // All the loads first: a store between them would make each wait for the one before.
    in_triangle([&](Index i, Index j, double& sum) { sum = inverse[i * width + j] - sum; });
    in_triangle([&](Index i, Index j, double sum) {
      inverse[i * width + j] = sum;
      inverse[j * width + i] = sum;
    });
  }
};

void add_product(const Queue& queue, const Operand& left, const Operand& right, double* sums) {
  if (left.slices != right.slices) throw std::invalid_argument("the operands differ in length");
  const auto start = [&](auto kernel) { launch(queue, kernel.blocks(), kernel); };
  if (right.rows <= 32) {
    start(Product<16>{{}, left, right, sums});
  } else {
    start(Product<64>{{}, left, right, sums});
  }
}

void downdate(const Queue& queue, const Operand& gain, double* inverse) {
  launch(queue, Triangle<Downdate::Sums>::tiles(gain.rows), Downdate{{}, gain, inverse});
}

}  // namespace segacil::cuda
