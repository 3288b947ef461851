#include "buffer.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <iterator>
#include <new>
#include <utility>

namespace segacil::cpu {
namespace {

// Large buffers ask for huge pages: a block in one cannot collide with itself in L2.
constexpr Index kHugePage = 2 << 20;

// Each panel wants the same few large buffers, and faulting them in anew costs as much as a small
// prediction. So a calling thread keeps its largest ones: at most 4 of 32 MiB.
constexpr Index kLargestKept = 32 << 20;

std::align_val_t alignment_of(Index size) {
  return std::align_val_t(size < kHugePage ? kPage : kHugePage);
}

void release(void* memory, Index size) { operator delete(memory, alignment_of(size)); }

struct Kept {
  ~Kept() { release(memory, size); }
  void* memory = nullptr;
  Index size = 0;
};
thread_local Kept kept[4];

}  // namespace

Memory allocate(Index bytes) {
  const Index alignment = bytes < kHugePage / 2 ? kPage : kHugePage;
  const Index size = round_up(std::max(bytes, kPage), alignment);
  Kept* best = nullptr;
  for (Kept& one : kept) {
    if (one.size >= size && (!best || one.size < best->size)) best = &one;
  }
  if (best && alignment == kHugePage) {
    return {std::exchange(best->memory, nullptr), Release{std::exchange(best->size, 0)}};
  }
  void* memory = operator new(size, alignment_of(size));
#ifdef MADV_HUGEPAGE
  if (alignment == kHugePage) madvise(memory, size, MADV_HUGEPAGE);
#endif
  return {memory, Release{size}};
}

void Release::operator()(void* memory) const {
  Kept& least = *std::min_element(std::begin(kept), std::end(kept),
                                  [](const Kept& a, const Kept& b) { return a.size < b.size; });
  if (size >= kHugePage && size <= kLargestKept && size > least.size) {
    return release(std::exchange(least.memory, memory), std::exchange(least.size, size));
  }
  release(memory, size);
}

}  // namespace segacil::cpu
