// A SIMT machine on one host thread, made to be as unforgiving as CUDA allows.
//
//   - Each thread is a fiber. Blocks, warps and lanes run in an order that the seed shuffles.
//   - A warp runs all the way to the next barrier or wait before another starts.
//   - Shared memory starts as poison. A copy poisons its target at once and lands only at its wait.
//   - Divergence, misalignment, an address outside shared memory and a bank conflict are errors.
#pragma once

#include <cstdint>
#include <functional>

namespace simt {

constexpr int kLanes = 32;

// As int8 it is 127, which no staircase rounds away; as float64, 1e306.
constexpr int kPoison = 0x7F;

using Kernel = std::function<void(int block, char* shared)>;

// Runs a grid to its end, or throws std::runtime_error at its first fault.
void run(std::uint64_t seed, unsigned blocks, int threads, int shared_bytes, const Kernel& kernel);

// The rest is for the kernel's threads.

int thread();
void barrier();

// Notes a fault, which ends the run when the warp next stops.
void require(bool condition, const char* fault);

// The whole warp lets other warps run, at least once, until `ready` says so.
void wait_until(const std::function<bool()>& ready);

// Waits for the warp. Then `instruction` is called once, with every lane's `operands`.
using Instruction = void (*)(void* const (&operands)[kLanes]);
void collective(Instruction instruction, void* operands);

void start_copy(char* shared, const char* global);
void commit_copies();
void wait_copies(int pending);
void check_bulk(const char* shared, const char* global, int bytes);

// For an instruction: checks one access of `bytes` by each lane. The hardware serves 128 bytes at
// a time, from consecutive lanes, and these must lie in different banks.
void check_shared(const char* const (&addresses)[kLanes], int bytes);

}  // namespace simt
