// Psi -= V V^T, Eq. 29. It has half the products and half the reads of a general update, and Psi
// stays symmetric to the bit.
#include "tile.cuh"

namespace segacil::cuda {

struct Downdate {
  double* inverse;
  Index width;

  template <class Tile>
  SEGACIL_DEVICE void operator()(Tile& tile) const {
    const auto in_triangle = [&](auto visit) {
      tile.for_each([&](Index i, Index j, double& sum) {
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

// It takes many warps on a multiprocessor to keep memory busy.
void downdate(const Queue& queue, const Operand& gain, double* inverse) {
  multiply<Tile<double, 64, 64, 16, 32, 4>, Triangle>(queue, gain, gain,
                                                      Downdate{inverse, gain.rows});
}

}  // namespace segacil::cuda
