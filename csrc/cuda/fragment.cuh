// From shared memory into the tensor cores: all that differs between int8 and float64.
//
// A stage holds one slice of each row, as a panel does: four chunks of 16 bytes, so two rows span
// the 32 banks. Rows keep their chunks in these orders:
//
//   rows 0, 1:  0 1 2 3      rows 2, 3:  1 0 3 2      rows 4, 5:  2 3 0 1      rows 6, 7:  3 2 1 0
//
// An instruction takes a step of two chunks from 16 rows: neighbours in int8, and in float64 the
// even or the odd ones. Then one chunk of eight rows (a phase of ldmatrix), two chunks of four rows
// (half a warp of float64 loads) and four chunks of two rows (a phase of cp.async) each meet every
// bank once.
#pragma once

#include "layout.cuh"

namespace segacil::cuda {

SEGACIL_DEVICE int swizzled(int row, int chunk) {
  return row * kSliceBytes + swizzle(row, chunk) * kChunkBytes;
}

// One step of 16 rows, spread over a warp. On the left it is the A of one instruction; on the
// right, each half is a B. An offset is where this lane reads, from the first of the 16 rows.
template <class T>
struct Fragment;

template <>
struct Fragment<std::int8_t> {
  using Sum = std::int32_t;
  std::uint32_t words[4];

  SEGACIL_DEVICE static int left_offset(int step) {
    return swizzled(lane() % 16, 2 * step + lane() / 16);
  }
  SEGACIL_DEVICE static int right_offset(int step) {
    return swizzled(lane() % 8 + lane() / 16 * 8, 2 * step + lane() / 8 % 2);
  }
  SEGACIL_DEVICE void load(const char* shared) { ptx::load_matrices(words, shared); }
  SEGACIL_DEVICE void multiply(const Fragment& right, int half, Sum (&sums)[4]) const {
    ptx::mma(sums, words, right.words[2 * half], right.words[2 * half + 1]);
  }
};

template <>
struct Fragment<double> {
  using Sum = double;
  double values[2];

  SEGACIL_DEVICE static int left_offset(int step) {
    return swizzled(quad(), step + quad_lane() / 2 * 2) + quad_lane() % 2 * int(sizeof(double));
  }
  SEGACIL_DEVICE static int right_offset(int step) { return left_offset(step); }
  SEGACIL_DEVICE void load(const char* shared) {
    values[0] = ptx::load_double(shared);
    values[1] = ptx::load_double(shared + 8 * kSliceBytes);
  }
  SEGACIL_DEVICE void multiply(const Fragment& right, int half, Sum (&sums)[4]) const {
    ptx::mma(sums, values, right.values[half]);
  }
};

}  // namespace segacil::cuda
