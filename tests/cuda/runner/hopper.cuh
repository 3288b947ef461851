// csrc/cuda/gpu/hopper.cuh for the host.
//
// A bulk copy poisons its target at once, and lands only when its barrier is waited for. A product
// reads its operands when it starts, must find them unchanged when it is waited for, and adds to
// its sums only then. Other warps run at every wait.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "ptx.cuh"

#define SEGACIL_HOPPER 1

namespace segacil::cuda::ptx {

class alignas(8) Barrier {
 public:
  void begin(int arrivals) { states()[this] = {arrivals, arrivals}; }

  void arrive() {
    simt::require(--state().awaited >= 0, "an arrival too many");
    if (state().expected == 0) end_phase();
  }

  void arrive_expecting(int bytes) {
    state().expected += bytes;
    arrive();
  }

  void copy(char* shared, const char* global, int bytes) {
    simt::check_bulk(shared, global, bytes);
    std::memset(shared, simt::kPoison, bytes);
    state().copies.push_back({shared, {global, global + bytes}});
  }

  void wait(int parity) {
    simt::wait_until([&] {
      if (state().parity == parity) land();
      return state().parity != parity;
    });
  }

 private:
  struct State {
    int arrivals, awaited, expected = 0, parity = 0;
    std::vector<std::pair<char*, std::vector<char>>> copies;
  };

  static std::map<const Barrier*, State>& states() {
    static std::map<const Barrier*, State> all;
    return all;
  }
  State& state() { return states()[this]; }

  void land() {
    if (state().copies.empty()) return;
    for (const auto& [target, bytes] : state().copies) {
      std::memcpy(target, bytes.data(), bytes.size());
      state().expected -= bytes.size();
    }
    state().copies.clear();
    if (state().expected == 0) end_phase();
  }

  void end_phase() {
    if (state().awaited > 0) return;
    state().awaited = state().arrivals;
    state().parity ^= 1;
  }

  std::uint64_t unused_;
};

// One warp's part of a warpgroup's product.
struct WarpProduct {
  static constexpr int kDepth = 32, kRows = 16, kColumns = 256;
  const char *a, *b;
  std::int8_t left[kRows][kDepth], right[kColumns][kDepth];

  WarpProduct(const char* group_a, const char* b) : a(group_a), b(b) {
    const int first = simt::thread() / simt::kLanes % 4 * kRows;
    for (int row = 0; row < kRows; ++row) read(a, first + row, left[row]);
    for (int row = 0; row < kColumns; ++row) read(b, row, right[row]);
  }

  static void read(const char* operand, int row, std::int8_t* values) {
    const auto address = reinterpret_cast<std::uintptr_t>(operand);
    simt::require(address % 512 <= kDepth && address % kDepth == 0, "a misaligned operand");
    for (int k = 0; k < kDepth; k += 16) {
      const auto place = simt::swizzle_64(address + 64 * row + k);
      std::memcpy(values + k, reinterpret_cast<const char*>(place), 16);
    }
  }

  bool is_intact() const {
    const WarpProduct now(a, b);
    return !std::memcmp(now.left, left, sizeof left) &&
           !std::memcmp(now.right, right, sizeof right);
  }

  void add_to(std::int32_t (*c)[4], int lane) const {
    for (int n = 0; n < kColumns / 2; ++n) {
      const auto [row, column] = simt::WarpgroupMma::c(lane, n);
      std::int32_t sum = 0;
      for (int k = 0; k < kDepth; ++k) sum += left[row][k] * right[column][k];
      c[n / 4][n % 4] += sum;
    }
  }
};

// This warp's unfinished products, by group. The last group is open.
inline std::deque<std::vector<WarpProduct>>& products() {
  static std::deque<std::vector<WarpProduct>> all[1024 / simt::kLanes];
  auto& own = all[simt::thread() / simt::kLanes];
  if (own.empty()) own.emplace_back();
  return own;
}

inline void begin_products() {}

struct StartProduct {
  const char *a, *b;
  static void perform(StartProduct** lanes) {
    products().back().emplace_back(lanes[0]->a, lanes[0]->b);
  }
};

inline void start_product(std::int32_t (&)[32][4], const char* a, const char* b) {
  StartProduct own{a, b};
  as_warp(own);
}

struct CommitProducts {
  static void perform(CommitProducts**) { products().emplace_back(); }
};

inline void commit_products() {
  CommitProducts own;
  as_warp(own);
}

template <int kPending>
struct WaitProducts {
  std::int32_t (*c)[4];
  static void perform(WaitProducts** lanes) {
    for (; products().size() > kPending + 1; products().pop_front()) {
      for (const WarpProduct& product : products().front()) {
        simt::require(product.is_intact(), "an operand that changes under its product");
        for (int lane = 0; lane < simt::kLanes; ++lane) product.add_to(lanes[lane]->c, lane);
      }
    }
  }
};

template <int kPending>
void wait_products(std::int32_t (&c)[32][4]) {
  simt::wait_until([] { return true; });
  WaitProducts<kPending> own{c};
  as_warp(own);
}

}  // namespace segacil::cuda::ptx
