// Which element of a matrix each value of each lane is. The runner's instructions know nothing else
// of the hardware, and ../cute/layouts.cpp holds these against NVIDIA's own.
#pragma once

namespace simt {

struct Place {
  int row, column;
};

// D (16 x 8) = A (16 x kDepth) B^T + C, where B is 8 x kDepth.
struct Shape16x8 {
  static constexpr Place c(int lane, int i) { return {lane / 4 + i / 2 * 8, lane % 4 * 2 + i % 2}; }
};

struct Int8Mma : Shape16x8 {
  static constexpr int kDepth = 32;
  static constexpr Place a(int lane, int i) {
    return {lane / 4 + i / 4 % 2 * 8, lane % 4 * 4 + i % 4 + i / 8 * 16};
  }
  static constexpr Place b(int lane, int i) {
    return {lane / 4, lane % 4 * 4 + i % 4 + i / 4 * 16};
  }
};

struct Float64Mma : Shape16x8 {
  static constexpr int kDepth = 4;
  static constexpr Place a(int lane, int i) { return {lane / 4 + i * 8, lane % 4}; }
  static constexpr Place b(int lane, int) { return {lane / 4, lane % 4}; }
};

// One warp's 16 x 256 sums of a warpgroup's product.
struct WarpgroupMma {
  static constexpr Place c(int lane, int i) {
    const Place place = Shape16x8::c(lane, i % 4);
    return {place.row, place.column + i / 4 * 8};
  }
};

// Where a warpgroup's product finds a byte of an operand with rows of 64.
template <class Address>
constexpr Address swizzle_64(Address address) {
  return address ^ (address >> 3 & 0x30);
}

// ldmatrix.x4: `row` is the lane that gave the address, and `column` the word at that address.
constexpr Place loaded_word(int lane, int i) { return {8 * i + lane / 4, lane % 4}; }

}  // namespace simt
