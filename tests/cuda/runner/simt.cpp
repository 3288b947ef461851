#include "simt.h"

#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace simt {
namespace {

constexpr int kStackBytes = 64 * 1024;
constexpr int kCopyBytes = 16;
constexpr int kBankRowBytes = 128;
constexpr int kSharedAlignment = 1024;

enum class Stop { kCollective, kWait, kBarrier, kEnd };

struct Copy {
  char* target;
  char bytes[kCopyBytes];
  long group;
};

struct Fiber {
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  void* context[5];
  bool started = false;
  Stop stop;
  Instruction instruction;
  void* operands;
  std::vector<Copy> copies;
  long groups = 0;
};

struct Machine {
  const Kernel& kernel;
  std::vector<Fiber> fibers;
  char* shared;
  int shared_bytes;
  std::mt19937_64 random;
  int block = 0, thread = 0;
  void* scheduler[5] = {};
  std::string fault;
};

Machine* machine;  // the binding holds the GIL, so there is one at a time

// swapcontext would make a system call at each of millions of switches. The two builtins may not
// share a function, and AddressSanitizer must not take the jump for an exception. Without
// noipa, GCC looks inside a switch and concludes that it changes too little.
[[gnu::noinline, gnu::noipa, gnu::no_sanitize_address]] void jump(void** context) {
  __builtin_longjmp(context, 1);
}

[[gnu::noinline, gnu::noipa]] void switch_context(void** from, void** to) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

Fiber& current() { return machine->fibers[machine->thread]; }

void stop(Stop why) {
  current().stop = why;
  switch_context(current().context, machine->scheduler);
}

void fiber_main() {
  for (;;) {  // once for each block
    machine->kernel(machine->block, machine->shared);
    stop(Stop::kEnd);
  }
}

[[gnu::noinline, gnu::noipa]] void start(Fiber& fiber) {
  static ucontext_t entry;
  getcontext(&entry);
  entry.uc_stack = {};
  entry.uc_stack.ss_sp = fiber.stack.get();
  entry.uc_stack.ss_size = kStackBytes;
  makecontext(&entry, fiber_main, 0);
  fiber.started = true;
  if (__builtin_setjmp(machine->scheduler) == 0) setcontext(&entry);
}

void resume(int thread) {
  machine->thread = thread;
  if (current().started) return switch_context(machine->scheduler, current().context);
  start(current());
}

// Only the scheduler calls this, so no exception crosses a fiber.
void raise_fault() {
  if (!machine->fault.empty()) throw std::runtime_error(machine->fault);
}

std::vector<int> shuffled(int count) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), machine->random);
  return order;
}

// Runs a warp to a barrier, a wait or its end.
Stop run_warp(int warp) {
  const Fiber* lanes = &machine->fibers[warp * kLanes];
  const std::vector<int> order = shuffled(kLanes);
  for (;;) {
    for (const int lane : order) resume(warp * kLanes + lane);
    void* operands[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      require(lanes[lane].stop == lanes->stop && lanes[lane].instruction == lanes->instruction,
              "divergent lanes");
      operands[lane] = lanes[lane].operands;
    }
    if (lanes->stop == Stop::kCollective && machine->fault.empty()) lanes->instruction(operands);
    raise_fault();
    if (lanes->stop != Stop::kCollective) return lanes->stop;
  }
}

bool may_go_on(int warp, Stop stop) {
  const void* ready = machine->fibers[warp * kLanes].operands;
  return stop == Stop::kCollective ||
         (stop == Stop::kWait && (*static_cast<const std::function<bool()>*>(ready))());
}

void run_block() {
  std::fill_n(machine->shared, machine->shared_bytes, kPoison);
  const int warps = machine->fibers.size() / kLanes;
  std::vector<Stop> stops(warps, Stop::kCollective);
  const auto all_at = [&](Stop stop) {
    return std::count(stops.begin(), stops.end(), stop) == warps;
  };
  while (!all_at(Stop::kEnd)) {
    if (all_at(Stop::kBarrier)) stops.assign(warps, Stop::kCollective);
    bool moved = false;
    for (const int warp : shuffled(warps)) {
      if (!may_go_on(warp, stops[warp])) continue;
      stops[warp] = run_warp(warp);
      moved = true;
    }
    require(moved, "a barrier that some warps never reach");
    raise_fault();
  }
  for (const Fiber& fiber : machine->fibers) {
    require(fiber.copies.empty(), "a copy that is never waited for");
  }
  raise_fault();
}

struct CopyOperands {
  char* shared;
  const char* global;
};

void copy_instruction(void* const (&operands)[kLanes]) {
  const char* targets[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto& copy = *static_cast<CopyOperands*>(operands[lane]);
    require(reinterpret_cast<std::uintptr_t>(copy.global) % kCopyBytes == 0,
            "a misaligned global address");
    targets[lane] = copy.shared;
  }
  check_shared(targets, kCopyBytes);
}

}  // namespace

void run(std::uint64_t seed, unsigned blocks, int threads, int shared_bytes, const Kernel& kernel) {
  if (threads % kLanes || threads > 1024) throw std::runtime_error("an invalid block size");
  // Of just this size, so that AddressSanitizer sees an overrun.
  void* shared = nullptr;
  if (posix_memalign(&shared, kSharedAlignment, shared_bytes)) throw std::bad_alloc();
  const std::unique_ptr<void, void (*)(void*)> owner(shared, std::free);
  Machine state{kernel, std::vector<Fiber>(threads), static_cast<char*>(shared), shared_bytes,
                std::mt19937_64(seed)};
  machine = &state;
  for (const int block : shuffled(blocks)) {
    state.block = block;
    run_block();
  }
}

int thread() { return machine->thread; }

void barrier() { stop(Stop::kBarrier); }

void require(bool condition, const char* fault) {
  if (condition || !machine->fault.empty()) return;
  machine->fault = std::string(fault) + " in warp " + std::to_string(machine->thread / kLanes) +
                   " of block " + std::to_string(machine->block);
}

void wait_until(const std::function<bool()>& ready) {
  current().operands = const_cast<std::function<bool()>*>(&ready);
  stop(Stop::kWait);
}

void collective(Instruction instruction, void* operands) {
  current().instruction = instruction;
  current().operands = operands;
  stop(Stop::kCollective);
}

// The source is read as early as it can be, and the target is unusable for as long as it can be.
// The lanes meet only to have their addresses checked. A real copy does not wait for the warp, so
// the read comes first: after the meeting it would see other lanes' stores without a barrier.
void start_copy(char* shared, const char* global) {
  Copy copy{shared, {}, current().groups};
  std::memcpy(copy.bytes, global, kCopyBytes);
  CopyOperands operands{shared, global};
  collective(copy_instruction, &operands);
  std::memset(shared, kPoison, kCopyBytes);
  current().copies.push_back(copy);
}

void commit_copies() { ++current().groups; }

void wait_copies(int pending) {
  auto& copies = current().copies;
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->group < current().groups - pending; ++copy) {
    std::memcpy(copy->target, copy->bytes, kCopyBytes);
  }
  copies.erase(copies.begin(), copy);
}

void check_bulk(const char* shared, const char* global, int bytes) {
  const auto offset = shared - machine->shared;
  require(offset >= 0 && offset + bytes <= machine->shared_bytes, "a copy outside shared memory");
  require((offset | reinterpret_cast<std::uintptr_t>(global) | bytes) % kCopyBytes == 0,
          "a misaligned bulk copy");
}

void check_shared(const char* const (&addresses)[kLanes], int bytes) {
  const int together = kBankRowBytes / bytes;
  unsigned taken = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto offset = addresses[lane] - machine->shared;
    require(offset >= 0 && offset + bytes <= machine->shared_bytes,
            "an address outside shared memory");
    require(offset % bytes == 0, "a misaligned shared address");
    if (lane % together == 0) taken = 0;
    const unsigned banks = 1u << offset % kBankRowBytes / bytes;
    require(!(taken & banks), "a bank conflict");
    taken |= banks;
  }
}

}  // namespace simt
