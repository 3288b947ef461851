// Scheduling: how the products of floats are cut into tasks for the kernels.
#include "floats.h"

#include <stdexcept>

#include "blocks.h"
#include "parallel.h"

namespace segacil::cpu {
namespace {

// A matrix as the columns of register tiles: [strips][depth][strip], padded with zeros.
template <class Real>
class Strips {
 public:
  Strips(const Machine& machine, const Matrix<Real>& x, Index depth)
      : depth_(depth), values_(round_up(x.columns, kTaskColumns) * depth) {
    if (!machine.kernels.float_gram) throw std::invalid_argument("these kernels lack floats");
    const Index strip = machine.kernels.shape.strip * sizeof(Word) / sizeof(Real);
    parallel_for(ceil_div(x.columns, kTaskColumns), machine.threads, [&](Index task, int) {
      const Index begin = task * kTaskColumns, end = std::min(begin + kTaskColumns, x.columns);
      std::fill_n(&values_[begin * depth], kTaskColumns * depth, Real{});
      if (x.across == 1) {
        for (Index row = 0; row < x.rows; ++row) {
          for (Index first = begin; first < end; first += strip) {
            std::copy_n(x.data + row * x.down + first, std::min(strip, end - first),
                        &values_[first * depth + row * strip]);
          }
        }
        return;
      }
      for (Index column = begin; column < end; ++column) {
        Real* to = &values_[(column - column % strip) * depth + column % strip];
        const Real* from = x.data + column * x.across;
        for (Index row = 0; row < x.rows; ++row) to[row * strip] = from[row * x.down];
      }
    });
  }

  // The column begins a strip.
  const Real* from(Index column) const { return &values_[column * depth_]; }

 private:
  static constexpr Index kTaskColumns = 64;  // whole strips, and several cache lines of each row

  Index depth_;
  Buffer<Real> values_;
};

auto product_kernel(const Kernels& kernels, float) { return kernels.float_product; }
auto product_kernel(const Kernels& kernels, double) { return kernels.double_product; }

}  // namespace

template <class Real>
void multiply(const Machine& machine, const Matrix<Real>& left, const Matrix<Real>& right,
              Real* out) {
  constexpr Index kRows = 64, kColumns = 512 / sizeof(Real);
  const Strips<Real> strips(machine, right, right.rows);
  const Index bands = ceil_div(left.rows, kRows);
  parallel_for(bands * ceil_div(right.columns, kColumns), machine.threads, [&](Index task, int) {
    const Index row = task % bands * kRows, column = task / bands * kColumns;
    const Matrix<Real> band{left.data + row * left.down, std::min(kRows, left.rows - row),
                            left.columns, left.down, left.across};
    product_kernel(machine.kernels, Real{})({band, strips.from(column), right.rows,
                                             std::min(kColumns, right.columns - column), false,
                                             out + row * right.columns + column, right.columns});
  });
}

template void multiply(const Machine&, const Matrix<float>&, const Matrix<float>&, float*);
template void multiply(const Machine&, const Matrix<double>&, const Matrix<double>&, double*);

// Each block is read once and serves twice: as it lies, and as its mirror image. The blocks of a
// round share no row and no column, as in a tournament, so no two threads add to one result.
void multiply_symmetric(const Machine& machine, const Matrix<double>& lower,
                        const Matrix<double>& right, double* out) {
  constexpr Index kSide = 192, kPitch = kSide + 8;  // rows that are 2^n apart collide in the caches
  const Index width = lower.rows, blocks = ceil_div(width, kSide), count = right.columns;
  const Index strip = machine.kernels.shape.strip / 2;
  const Strips<double> strips(machine, right, width);
  const PerThread<double> copies(kSide * kPitch, machine.threads);
  const auto add = [&](const Matrix<double>& block, Index row, Index column) {
    machine.kernels.double_product(
        {block, strips.from(0) + column * strip, width, count, true, out + row * count, count});
  };
  std::fill_n(out, width * count, 0.0);
  for (Index round = 0; round < blocks; ++round) {
    parallel_for(blocks, machine.threads, [&](Index index, int thread) {
      const Index top = index * kSide, left = (round + blocks - index) % blocks * kSide;
      if (left > top) return;
      const Index rows = std::min(kSide, width - top), columns = std::min(kSide, width - left);
      double* copy = copies.of(thread);
      for (Index r = 0; r < rows; ++r) {
        const double* from = lower.data + (top + r) * lower.down + left;
        for (Index c = 0; c < kSide; c += 8) __builtin_prefetch(from + 16 * lower.down + c, 0, 2);
        std::copy_n(from, left < top ? columns : r + 1, copy + r * kPitch);
        for (Index c = 0; left == top && c < r; ++c) copy[c * kPitch + r] = from[c];
      }
      add({copy, rows, columns, kPitch, 1}, top, left);
      if (left < top) add({copy, columns, rows, 1, kPitch}, left, top);
    });
  }
}

void add_outer(const Machine& machine, const Matrix<double>& h, double sign, double* lower,
               Index pitch) {
  if (!h.rows) return;
  const Index depth = round_up(h.rows, kFloatRunRows);
  const Strips<double> panel(machine, h, depth);
  const std::vector<Block> blocks =
      triangle_blocks(h.columns, depth * sizeof(double), machine.threads);
  parallel_for(Index(blocks.size()), machine.threads, [&](Index index, int) {
    machine.kernels.float_gram({panel.from(0), depth, sign, blocks[index], lower, pitch});
  });
}

}  // namespace segacil::cpu
