// The scores h Phi of an int8 h, on the int8 tensor cores. Most GPUs have next to no float64.
//
// A class's weights are 64-bit integers times one step. Each integer is eight signed digits of base
// 256, lowest first, and each digit is a column of the product. So one instruction scores one
// class, and lane t of a quad holds the sums of its digits 2 t and 2 t + 1.
#include "order.cuh"
#include "tile.cuh"

namespace segacil::cuda {

constexpr int kDigits = 8;

template <int kClasses>
struct Score : Kernel {
  using Sums = Tile<std::int8_t, 128, kClasses * kDigits, 32, kClasses * kDigits, 6>;
  static constexpr int kThreads = Sums::kThreads, kSharedBytes = Sums::kSharedBytes;

  Operand h, digits;
  const double* steps;
  double* scores;

  SEGACIL_DEVICE void run(int block, char* shared) const {
    const Corner corner = Rectangle<Sums>::corner(block, digits.rows);
    const Sums tile(h, corner.row, digits, corner.column, shared);
    const Index classes = digits.rows / kDigits;
    const double place = double(Index{1} << 16 * quad_lane());
    SEGACIL_UNROLL
    for (int i = 0; i < 2 * Sums::kDown; ++i) {
      const Index row = corner.row + Sums::row(i / 2, i % 2);
      SEGACIL_UNROLL
      for (int j = 0; j < Sums::kAcross; ++j) {
        const std::int32_t* sums = tile.sums[i / 2][j] + i % 2 * 2;
        const double own = double(sums[0] + Index{256} * sums[1]) * place;
        const double total = reduce_quad(own, [](double a, double b) { return a + b; });
        const Index id = (corner.column + Sums::warp_column()) / kDigits + j;
        if (quad_lane() == 0 && row < h.rows && id < classes) {
          ptx::atomic_add(scores + row * classes + id, total * steps[id]);
        }
      }
    }
  }
};

void add_scores(const Queue& queue, const Operand& h, const Operand& digits, const double* steps,
                double* scores) {
  constexpr Index kMostSlices = kMaxInt8Length / kSliceBytes;
  for (Index first = 0; first < h.slices; first += kMostSlices) {
    const auto part = [&](Operand operand) {
      operand.data += first * operand.slice_stride;
      operand.slices = lesser(kMostSlices, operand.slices - first);
      return operand;
    };
    using Kind = Score<8>;
    const Index blocks = Rectangle<Kind::Sums>::tiles(h.rows, digits.rows);
    launch(queue, blocks, Kind{{}, part(h), part(digits), steps, scores});
  }
}

}  // namespace segacil::cuda
