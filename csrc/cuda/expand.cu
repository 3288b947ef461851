// The expansion of Eq. 5, h = relu(x W), written as the operand of the product that follows it.
// Each lane stores whole chunks straight from its registers: see `place_of`.
#include "hopper_tile.cuh"
#include "tile.cuh"

namespace segacil::cuda {

// min(127, rint(max(z, 0) c)) in the low byte, rounded exactly as in segacil_ext/ops/reference.py.
// Floats are clamped as the integers that their bits spell. Adding 2^23 rounds to an integer, ties
// to even, at a quarter of the cost of a conversion.
SEGACIL_DEVICE std::uint32_t activate(std::int32_t z, float scale) {
  const auto level = ptx::clamp(ptx::bits_of(float(z) * scale), ptx::bits_of(kTop));
  return ptx::bits_of(ptx::float_of(level) + 0x1p23f);
}

SEGACIL_DEVICE double activate(double z, float) { return z < 0 ? 0 : z; }

template <Side kFeatures>
struct Expand {
  const float* scales;
  Operand out;

  template <class Tile>
  SEGACIL_DEVICE void operator()(Tile& z) const {
    using T = typename Tile::Value;
    constexpr int kLength = Chunk<T>::kLength;
    constexpr bool kScaled = std::is_integral_v<T>;
    struct alignas(kChunkBytes) Scales {
      float values[kLength];
    };
    const Index first_slice = (z.task.column + Tile::warp_column()) / kSliceLength<T>;
    SEGACIL_UNROLL
    for (int n = 0; n < Tile::kOwnColumns / kLength; ++n) {
      const Index slice = first_slice + n;
      if (slice >= out.slices) break;
      Scales across = {};
      if (kScaled && kFeatures == Side::kRight) {
        across = reinterpret_cast<const Scales*>(scales)[slice * kChunks + quad_lane()];
      }
      SEGACIL_UNROLL
      for (int i = 0; i < Tile::kOwnRows; ++i) {
        if (z.row(i) >= out.rows) continue;
        const float down = kScaled && kFeatures == Side::kLeft ? scales[z.row(i)] : 0;
        const auto level = [&](int k) {
          return activate(z(i, n * kLength + k),
                          kFeatures == Side::kLeft ? down : across.values[k]);
        };
        *reinterpret_cast<Chunk<T>*>(chunk_at(out, z.row(i), slice, quad_lane())) =
            Chunk<T>::of(level);
      }
    }
  }
};

// The loop is short, so several blocks share a multiprocessor: one stores while another multiplies.
template <class T>
void expand(const Queue& queue, const Operand& left, const Operand& right, Side features,
            const float* scales, const Operand& out) {
  const Expand<Side::kLeft> by_row{scales, out};
  if constexpr (std::is_integral_v<T>) {
    using Elsewhere = Tile<T, 128, 128, 64, 64, 3>;
    if (features == Side::kLeft)
      return multiply_bytes<Elsewhere, Rectangle>(queue, left, right, by_row);
    multiply_bytes<Elsewhere, Rectangle>(queue, left, right, Expand<Side::kRight>{scales, out});
  } else {  // which has no scales
    multiply<Tile<T, 64, 64, 32, 32, 6>, Rectangle>(queue, left, right, by_row);
  }
}

SEGACIL_IN_BOTH_PRECISIONS(expand);

}  // namespace segacil::cuda
