// The products with a thin right operand: Q += h^T y (Eq. 23), float64 scores, and Woodbury's
// Psi h^T and weight correction (Eq. 31). Their tiles are small, since there are few of them.
#include "tile.cuh"

namespace segacil::cuda {

template <class T>
struct Product {
  Total<T>* sums;
  Index rows, columns;

  template <class Tile, class Sum>
  SEGACIL_DEVICE void operator()(Tile& tile, Sum sum) const {
    sum();
    tile.for_each([&](Index i, Index j, auto value) {
      if (i < rows && j < columns) ptx::atomic_add(sums + i * columns + j, value);
    });
  }
};

template <class T>
void add_product(const Queue& queue, const Operand& left, const Operand& right, Total<T>* sums) {
  const Product<T> job{sums, left.rows, right.rows};
  if constexpr (std::is_integral_v<T>) {
    // Integers add up alike in any order, so several blocks can share a long sum.
    multiply<Tile<T, 128, 32, 32, 32, 4>, Rectangle>(queue, left, right, job, 128);
  } else if (right.rows <= 32) {
    multiply<Tile<T, 64, 16, 32, 16, 12>, Rectangle>(queue, left, right, job);
  } else {
    multiply<Tile<T, 64, 64, 32, 32, 6>, Rectangle>(queue, left, right, job);
  }
}

SEGACIL_IN_BOTH_PRECISIONS(add_product);

}  // namespace segacil::cuda
