// Psi -= V V^T, Eq. 29. It has half the products and half the reads of a general update, and Psi
// stays symmetric to the bit.
#include "symmetric.cuh"
#include "tile.cuh"

namespace segacil::cuda {

struct Downdate {
  double* inverse;
  Index width;

  template <class Tile, class Sum>
  SEGACIL_DEVICE void operator()(Tile& tile, Sum sum) const {
    sum();
    update_triangle(tile, inverse, inverse, width,
                    [](double old, double& value) { return value = old - value; });
    tile.for_each([&](Index i, Index j, double value) {
      if (i < width && j < i) inverse[j * width + i] = value;
    });
  }
};

// It takes many warps on a multiprocessor to keep memory busy.
void downdate(const Queue& queue, const Operand& gain, double* inverse) {
  multiply<Tile<double, 64, 64, 16, 32, 4>, Triangle>(queue, gain, gain,
                                                      Downdate{inverse, gain.rows});
}

}  // namespace segacil::cuda
