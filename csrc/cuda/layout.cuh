// Where a thread is in its block, and where a value is in an operand.
#pragma once

#include "launch.cuh"

namespace segacil::cuda {

// The largest level of a quantised feature, and of h.
constexpr int kTop = 127;

// 132,104 products of 127 x -128 fill an int32, so no int8 sum may be longer.
constexpr Index kMaxInt8Slices = 132'104 / kSliceBytes;

constexpr int kChunkBytes = 16;
constexpr int kChunks = kSliceBytes / kChunkBytes;

// What a lane stores at once. `of` takes a function from 0, 1, ... to its values.
template <class T>
struct Chunk;

template <>
struct alignas(kChunkBytes) Chunk<std::int8_t> {
  static constexpr int kLength = 16;
  std::uint32_t words[4];

  template <class Value>
  SEGACIL_DEVICE static Chunk of(Value value) {
    Chunk chunk;
    SEGACIL_UNROLL
    for (int k = 0; k < kLength; k += 4) {
      chunk.words[k / 4] = ptx::pack(value(k), value(k + 1), value(k + 2), value(k + 3));
    }
    return chunk;
  }
};

template <>
struct alignas(kChunkBytes) Chunk<double> {
  static constexpr int kLength = 2;
  double values[2];

  template <class Value>
  SEGACIL_DEVICE static Chunk of(Value value) {
    return {{value(0), value(1)}};
  }
};

// Unsigned, so that dividing by a power of two is a shift.
SEGACIL_DEVICE int warp() { return unsigned(ptx::thread()) / 32; }
SEGACIL_DEVICE int lane() { return unsigned(ptx::thread()) % 32; }
SEGACIL_DEVICE int quad() { return unsigned(lane()) / 4; }
SEGACIL_DEVICE int quad_lane() { return unsigned(lane()) % 4; }

// Over each kLanes neighbouring lanes, which all get the result. The whole warp must call this.
template <int kLanes, class T, class Combine>
SEGACIL_DEVICE T reduce(T value, Combine combine) {
  SEGACIL_UNROLL
  for (int step = 1; step < kLanes; step *= 2)
    value = combine(value, ptx::shuffle(value, lane() ^ step));
  return value;
}

// The place of a chunk in its slice of a panel, and also the chunk that is in a place.
SEGACIL_DEVICE int swizzle(int row, int chunk) { return chunk ^ (row >> 1 & 3); }

SEGACIL_DEVICE Index slice_stride(const Operand& operand) {
  return (operand.is_panel ? operand.rows : 1) * kSliceBytes;
}

SEGACIL_DEVICE char* chunk_at(const Operand& operand, Index row, Index slice, int chunk) {
  const Index first = operand.is_panel ? row : row * operand.slices;
  const int place = operand.is_panel ? swizzle(int(row), chunk) : chunk;
  return operand.data + first * kSliceBytes + slice * slice_stride(operand) + place * kChunkBytes;
}

template <class T>
SEGACIL_DEVICE T* value_at(const Operand& operand, Index row, Index column) {
  const auto byte = std::uint64_t(column) * sizeof(T);
  char* chunk = chunk_at(operand, row, byte / kSliceBytes, byte % kSliceBytes / kChunkBytes);
  return reinterpret_cast<T*>(chunk + byte % kChunkBytes);
}

// Where `expand` wants row n of an operand. Of each 64 int8 sums, lane t holds the columns
// 8 j + 2 t + e. If those are rows 16 t + 2 j + e of the right operand, it holds one whole chunk.
template <class T>
SEGACIL_DEVICE Index place_of(Index n, Side side) {
  if (side == Side::kLeft || !std::is_integral_v<T>) return n;
  return (n & ~Index{62}) | (n >> 3 & 6) | (n & 14) << 2;
}

}  // namespace segacil::cuda
