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

  template <class Tile, class Sum>
  SEGACIL_DEVICE void operator()(Tile& z, Sum sum) const {
    using T = typename Tile::Value;
    constexpr int kLength = Chunk<T>::kLength, kSlices = Tile::kOwnColumns / kLength;
    constexpr bool kByRow = std::is_integral_v<T> && kFeatures == Side::kLeft;
    constexpr bool kByColumn = std::is_integral_v<T> && kFeatures == Side::kRight;
    const Index first_slice = (z.task.column + Tile::warp_column()) / kSliceLength<T>;

    // The scales arrive during the products. Of a chunk's 16, each of the 8 quads holds two.
    float of_rows[Tile::kOwnRows] = {}, of_columns[kSlices][2] = {};
    SEGACIL_UNROLL
    for (int i = 0; i < Tile::kOwnRows; ++i) {
      if (kByRow && z.row(i) < out.rows) of_rows[i] = scales[z.row(i)];
    }
    SEGACIL_UNROLL
    for (int n = 0; n < 2 * kSlices; ++n) {
      const Index slice = first_slice + n / 2, chunk = slice * kChunks + quad_lane();
      if (kByColumn && slice < out.slices)
        of_columns[n / 2][n % 2] = scales[chunk * kLength + 2 * quad() + n % 2];
    }
    sum();

    SEGACIL_UNROLL
    for (int n = 0; n < kSlices; ++n) {
      float across[kLength] = {};
      SEGACIL_UNROLL
      for (int k = 0; k < kLength; ++k) {
        if (kByColumn) across[k] = ptx::shuffle(of_columns[n][k % 2], k / 2 * 4 + quad_lane());
      }
      SEGACIL_UNROLL
      for (int i = 0; i < Tile::kOwnRows; ++i) {
        const auto chunk = Chunk<T>::of([&](int k) {
          return activate(z(i, n * kLength + k), kByRow ? of_rows[i] : across[k]);
        });
        if (z.row(i) >= out.rows || first_slice + n >= out.slices) continue;
        *reinterpret_cast<Chunk<T>*>(chunk_at(out, z.row(i), first_slice + n, quad_lane())) = chunk;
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
      return multiply_bytes<HopperTile<8>, Elsewhere, Rectangle>(queue, left, right, by_row);
    multiply_bytes<HopperTile<8>, Elsewhere, Rectangle>(queue, left, right,
                                                        Expand<Side::kRight>{scales, out});
  } else {  // which has no scales
    multiply<Tile<T, 64, 64, 32, 32, 6>, Rectangle>(queue, left, right, by_row);
  }
}

SEGACIL_IN_BOTH_PRECISIONS(expand);

}  // namespace segacil::cuda
