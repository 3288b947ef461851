// csrc/cuda/gpu/ptx.cuh for the host.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "layouts.h"
#include "simt.h"

#define SEGACIL_DEVICE inline
#define SEGACIL_HOST_DEVICE inline
#define SEGACIL_UNROLL
#define SEGACIL_NO_UNROLL

namespace segacil::cuda::ptx {

// Runs Operands::perform(lanes) once for the warp. Each lane finds its results in `own`.
template <class Operands>
void as_warp(Operands& own) {
  const auto instruction = [](void* const(&operands)[simt::kLanes]) {
    Operands* lanes[simt::kLanes];
    for (int i = 0; i < simt::kLanes; ++i) lanes[i] = static_cast<Operands*>(operands[i]);
    Operands::perform(lanes);
  };
  simt::collective(instruction, &own);
}

template <class To, class From>
To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

inline int thread() { return simt::thread(); }
inline void sync_block() { simt::barrier(); }

template <class T>
struct Shuffle {
  T given, taken;
  int from;
  static void perform(Shuffle** lanes) {
    for (int i = 0; i < simt::kLanes; ++i) lanes[i]->taken = lanes[lanes[i]->from]->given;
  }
};

template <class T>
T shuffle(T value, int from_lane) {
  Shuffle<T> own{value, {}, from_lane};
  as_warp(own);
  return own.taken;
}

inline void atomic_add(double* sum, double value) { *sum += value; }
inline void atomic_add(std::int64_t* sum, std::int32_t value) { *sum += value; }

inline void copy_pair(void* to, const void* from, const void* global) {
  simt::require(reinterpret_cast<std::uintptr_t>(global) % 16 == 0, "a misaligned pair");
  std::memcpy(to, from, 16);
}
template <class T>
void load_pair(T (&pair)[2], const T* place) {
  copy_pair(pair, place, place);
}
template <class T>
void store_pair(T* place, const T (&pair)[2]) {
  copy_pair(place, pair, place);
}

inline std::uint32_t pack(std::uint32_t a, std::uint32_t b, std::uint32_t c, std::uint32_t d) {
  return (a & 0xFF) | (b & 0xFF) << 8 | (c & 0xFF) << 16 | d << 24;
}

inline std::int32_t clamp(std::int32_t value, std::int32_t most) {
  return std::clamp(value, 0, most);
}

inline std::uint32_t bits_of(float value) { return bit_cast<std::uint32_t>(value); }
inline float float_of(std::uint32_t bits) { return bit_cast<float>(bits); }
inline float float_of_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                     : exponent == 0 ? std::ldexp(float(fraction), -24)
                                     : std::ldexp(float(1024 + fraction), exponent - 25);
  return bits >> 15 ? -size : size;
}

inline void copy_async(char* shared, const char* global) { simt::start_copy(shared, global); }
inline void commit_copies() { simt::commit_copies(); }
template <int kPending>
void wait_copies() {
  simt::wait_copies(kPending);
}

template <class Load>
void check_loads(Load** lanes, int bytes) {
  const char* addresses[simt::kLanes];
  for (int i = 0; i < simt::kLanes; ++i) addresses[i] = lanes[i]->address;
  simt::check_shared(addresses, bytes);
}

struct LoadMatrices {
  const char* address;
  std::uint32_t* words;
  static void perform(LoadMatrices** lanes) {
    check_loads(lanes, 16);
    for (int lane = 0; lane < simt::kLanes; ++lane) {
      for (int i = 0; i < 4; ++i) {
        const auto [row, word] = simt::loaded_word(lane, i);
        std::memcpy(lanes[lane]->words + i, lanes[row]->address + 4 * word, 4);
      }
    }
  }
};

inline void load_matrices(std::uint32_t (&words)[4], const char* row) {
  LoadMatrices own{row, words};
  as_warp(own);
}

struct LoadDouble {
  const char* address;
  static void perform(LoadDouble** lanes) { check_loads(lanes, sizeof(double)); }
};

inline double load_double(const char* shared) {
  LoadDouble own{shared};
  as_warp(own);
  return *reinterpret_cast<const double*>(shared);
}

template <class Layout, class Value, class Sum>
struct Mma {
  static constexpr int kDepth = Layout::kDepth, kLeft = kDepth / 2, kRight = kDepth / 4;
  Value a[kLeft], b[kRight];
  Sum* c;

  static void perform(Mma** lanes) {
    Value left[16][kDepth], right[8][kDepth];
    for (int lane = 0; lane < simt::kLanes; ++lane) {
      for (int i = 0; i < kLeft; ++i) {
        left[Layout::a(lane, i).row][Layout::a(lane, i).column] = lanes[lane]->a[i];
      }
      for (int i = 0; i < kRight; ++i) {
        right[Layout::b(lane, i).row][Layout::b(lane, i).column] = lanes[lane]->b[i];
      }
    }
    for (int lane = 0; lane < simt::kLanes; ++lane) {
      for (int i = 0; i < 4; ++i) {
        const auto [row, column] = Layout::c(lane, i);
        Sum sum = lanes[lane]->c[i];
        for (int k = 0; k < kDepth; ++k) sum += Sum(left[row][k]) * Sum(right[column][k]);
        lanes[lane]->c[i] = sum;
      }
    }
  }
};

inline void mma(std::int32_t (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                std::uint32_t b1) {
  Mma<simt::Int8Mma, std::int8_t, std::int32_t> own{{}, {}, c};
  const std::uint32_t b[] = {b0, b1};
  std::memcpy(own.a, a, sizeof a);
  std::memcpy(own.b, b, sizeof b);
  as_warp(own);
}

inline void mma(double (&c)[4], const double (&a)[2], double b) {
  Mma<simt::Float64Mma, double, double> own{{a[0], a[1]}, {b}, c};
  as_warp(own);
}

}  // namespace segacil::cuda::ptx
