// The scores h Phi of an int8 h, on the int8 tensor cores. Most GPUs have next to no float64.
//
// A class's weights are 62-bit integers times one step, which is a power of two. So they keep all
// that float64 would, and weights that `ridge.snap` has rounded give exact scores. Each integer is
// eight signed digits of base 256, lowest first, and each digit is a column of the product.
#include <cmath>
#include <cstring>

#include "hopper_tile.cuh"
#include "tile.cuh"

namespace segacil::cuda {

// A block takes a class.
struct Digits : Kernel {
  static constexpr int kThreads = 32 * 32, kSharedBytes = 32 * sizeof(int);
  static constexpr int kBits = 62, kNotFinite = 0x7FF;

  const double* weight;
  Index width;
  Operand digits;
  double* steps;

  SEGACIL_DEVICE void run(int id, char* shared) const {
    const auto at = [&](Index unit) { return weight[unit * (digits.rows / kDigits) + id]; };
    const int exponent = largest_exponent(at, reinterpret_cast<int*>(shared));
    const bool finite = exponent != kNotFinite;
    const double step = finite ? bits_as<double>(Index{exponent + 1 - kBits} << 52) : NAN;
    if (ptx::thread() == 0) steps[id] = step;
    for (Index unit = ptx::thread(); unit < digits.slices * kSliceBytes; unit += kThreads) {
      // Adding 128 to each digit makes it a plain byte, with no carries left to follow.
      constexpr std::uint64_t kSigns = 0x8080808080808080;
      const Index whole = finite && unit < width ? Index(rint(at(unit) / step)) : 0;
      const std::uint64_t bytes = (whole + kSigns) ^ kSigns;
      SEGACIL_UNROLL
      for (int digit = 0; digit < kDigits; ++digit) {
        *value_at<std::uint8_t>(digits, id * kDigits + digit, unit) = bytes >> 8 * digit;
      }
    }
  }

  // As float64 stores it, and large enough for the step to be a normal number.
  template <class At>
  SEGACIL_DEVICE int largest_exponent(At at, int* of_warps) const {
    const auto greater = [](int a, int b) { return a < b ? b : a; };
    int exponent = kBits;
    for (Index unit = ptx::thread(); unit < width; unit += kThreads) {
      exponent = greater(exponent, bits_as<Index>(at(unit)) >> 52 & kNotFinite);
    }
    exponent = reduce<32>(exponent, greater);
    if (lane() == 0) of_warps[warp()] = exponent;
    ptx::sync_block();
    return reduce<32>(of_warps[lane()], greater);
  }

  template <class To, class From>
  SEGACIL_DEVICE static To bits_as(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
  }
};

// Each piece of 16 x 8 sums is one class, and lane t of a quad holds its digits 2 t and 2 t + 1.
struct Score {
  const double* steps;
  double* scores;
  Index rows, classes;

  template <class Tile, class Sum>
  SEGACIL_DEVICE void operator()(Tile& tile, Sum sum) const {
    sum();
    const double place = double(Index{1} << 16 * quad_lane());
    const Index first = (tile.task.column + Tile::warp_column()) / kDigits;
    SEGACIL_UNROLL
    for (int j = 0; j < Tile::kAcross; ++j) {
      if (first + j >= classes) break;
      SEGACIL_UNROLL
      for (int i = 0; i < Tile::kOwnRows; ++i) {
        const double own = double(tile(i, 2 * j) + Index{256} * tile(i, 2 * j + 1)) * place;
        const double total = reduce<4>(own, [](double a, double b) { return a + b; });
        if (quad_lane() == 0 && tile.row(i) < rows) {
          ptx::atomic_add(scores + tile.row(i) * classes + first + j, total * steps[first + j]);
        }
      }
    }
  }
};

void write_digits(const Queue& queue, const double* weight, Index width, const Operand& digits,
                  double* steps) {
  launch(queue, digits.rows / kDigits, Digits{{}, weight, width, digits, steps});
}

void add_scores(const Queue& queue, const Operand& h, const Operand& digits, const double* steps,
                double* scores) {
  const Score job{steps, scores, h.rows, digits.rows / kDigits};
  using Elsewhere = Tile<std::int8_t, 128, 96, 64, 48, 6>;
  multiply_bytes<HopperTile<8>, Elsewhere, Rectangle>(queue, h, digits, job, kMaxInt8Slices);
}

}  // namespace segacil::cuda
