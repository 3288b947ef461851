// The CPU operators as a program, for builds that Python cannot import. module.py is the other end.
//
// With no argument it prints the instruction sets. With one, it serves calls on those kernels:
// a Call, then the arrays, each after its size. It answers with the arrays that it wrote.
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <cstdio>
#include <cstdlib>

#include "dispatch.h"
#include "floats.h"
#include "operators.h"
#include "pixels.h"
#include "transformer.h"

using namespace segacil::cpu;

namespace {

bool receive(void* to, Index bytes) { return Index(std::fread(to, 1, bytes, stdin)) == bytes; }

constexpr Index kGuard = 64 << 10;  // whole pages, on any system

// The `usable` bytes are followed by a guard.
#ifdef _WIN32
char* map(Index usable) {
  void* all = VirtualAlloc(nullptr, usable + kGuard, MEM_RESERVE, PAGE_NOACCESS);
  if (!all || (usable && !VirtualAlloc(all, usable, MEM_COMMIT, PAGE_READWRITE))) std::abort();
  return static_cast<char*>(all);
}
void unmap(char* all, Index) { VirtualFree(all, 0, MEM_RELEASE); }
#else
char* map(Index usable) {
  void* all = mmap(nullptr, usable + kGuard, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (all == MAP_FAILED || (usable && mprotect(all, usable, PROT_READ | PROT_WRITE))) std::abort();
  return static_cast<char*>(all);
}
void unmap(char* all, Index usable) { munmap(all, usable + kGuard); }
#endif

// It ends where a forbidden page begins, so a kernel that passes its end dies.
class Array {
 public:
  Array() {
    if (!receive(&bytes_, sizeof bytes_)) std::abort();
    usable_ = round_up(bytes_, kGuard);
    map_ = map(usable_);
    data_ = map_ + usable_ - bytes_;
    if (!receive(data_, bytes_)) std::abort();
  }
  Array(const Array&) = delete;
  ~Array() { unmap(map_, usable_); }

  template <class T>
  operator T*() const {
    return empty() ? nullptr : reinterpret_cast<T*>(data_);
  }
  bool empty() const { return !bytes_; }
  void send() const { std::fwrite(data_, 1, bytes_, stdout); }

 private:
  Index bytes_, usable_;
  char *map_, *data_;
};

// In the order of module.py's OPERATORS.
enum Operator : Index {
  kHasFloat,
  kQuantise,
  kExpand,
  kAccumulate,
  kScore,
  kMultiplyFloats,
  kMultiplyDoubles,
  kMultiplySymmetric,
  kAddOuter,
  kNormalise,
  kPackWeights,
  kLinear,
  kAttention,
  kFilterBank,
  kSmooth,
  kScorePixels
};

struct Call {
  Operator what;
  Index threads, numbers[8];
  double real;
};

void serve_head(const Machine& machine, const Call& call) {
  const auto [dtype, rows, size, row_stride, stride, width, classes, option] = call.numbers;
  const Array values;
  const Features x{values, Dtype(dtype), rows, size, row_stride, stride};
  if (call.what == kQuantise) {
    const Array levels;
    quantise(machine, x, levels);
    return levels.send();
  }
  const Array matrix;
  const Projection w{matrix, width};
  if (call.what == kExpand) {
    const Array levels;
    expand(machine, x, w, levels, classes, option);
    levels.send();
  } else if (call.what == kAccumulate) {
    const Array labels, start, gram, cross;
    accumulate(machine, x, w, labels, classes, start.empty() ? gram : start, gram, cross, option);
    gram.send(), cross.send();
  } else {
    const Array weight, scores;
    score(machine, x, w, weight, classes, scores);
    scores.send();
  }
}

template <class Real>
void serve_floats(const Machine& machine, const Call& call) {
  const auto [rows, depth, down, across, columns, right_down, right_across, pitch] = call.numbers;
  const Array first, second, out;
  const Matrix<Real> left{first, rows, depth, down, across};
  const Matrix<Real> right{second, depth, columns, right_down, right_across};
  if constexpr (sizeof(Real) == sizeof(double)) {
    if (call.what == kMultiplySymmetric) multiply_symmetric(machine, left, right, out);
    if (call.what == kAddOuter) add_outer(machine, left, call.real, out, pitch);
  }
  if (call.what < kMultiplySymmetric) multiply<Real>(machine, left, right, out);
  out.send();
}

void serve_transformer(const Machine& machine, const Call& call) {
  const auto [count, size, words, outputs, gelu, tokens, heads, unused] = call.numbers;
  const Array data;
  const Bundles x{data, count, size};
  if (call.what == kAttention) {
    const Array out;
    attention(machine, x, tokens, heads, float(call.real), out);
    return out.send();
  }
  if (call.what == kPackWeights) {
    const Array values, scales, sums;
    pack_weights(machine, x, {values, scales, sums, words});
    return values.send(), scales.send(), sums.send();
  }
  const Array gain, shift;
  const Norm norm{gain, shift, float(call.real)};
  if (call.what == kNormalise) {
    const Array out;
    normalise(machine, x, norm, out);
    return out.send();
  }
  const Array values, scales, sums, bias, residual, out;
  linear(machine, x, norm, {{values, scales, sums, words}, bias, outputs}, gelu, residual, out);
  out.send();
}

void serve_pixels(const Machine& machine, const Call& call) {
  const auto [height, breadth, cells_down, cells_across, size, count, width, classes] =
      call.numbers;
  if (call.what == kFilterBank) {
    const Array channel, gains, out;
    filter_bank(machine, channel, height, breadth, gains, out);
    return out.send();
  }
  if (call.what == kSmooth) {
    const Array scores, guide, out;
    smooth(machine, scores, guide, call.numbers[2], height, breadth, out);
    return out.send();
  }
  const Array above, down, left, across, cells, projected, filters, matrix, weight, scores;
  const Side rows{above, down, height, cells_down}, columns{left, across, breadth, cells_across};
  const Pixels pixels{rows, columns, cells, projected, filters, size, count};
  score_pixels(machine, pixels, {matrix, width}, weight, classes, scores);
  scores.send();
}

void serve(const Machine& machine, const Call& call) {
  if (call.what == kHasFloat) {
    std::putchar(machine.kernels.float_gram != nullptr);
    std::putchar(machine.kernels.paired_gram.multiply != nullptr);
  } else if (call.what < kMultiplyFloats) {
    serve_head(machine, call);
  } else if (call.what < kNormalise) {
    (call.what == kMultiplyFloats ? serve_floats<float> : serve_floats<double>)(machine, call);
  } else {
    (call.what < kFilterBank ? serve_transformer : serve_pixels)(machine, call);
  }
}

}  // namespace

int main(int count, char** arguments) {
#ifdef _WIN32
  for (int stream : {0, 1}) _setmode(stream, _O_BINARY);
#endif
  if (count == 1) {
    for (const std::string& name : instruction_sets()) std::puts(name.c_str());
    return 0;
  }
  for (Call call; receive(&call, sizeof call); std::fflush(stdout)) {
    serve({kernels_for(arguments[1]), int(call.threads)}, call);
  }
}
