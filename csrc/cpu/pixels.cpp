// Scheduling: how the operators of pixel rows are cut into tasks for the kernels.
#include "pixels.h"

#include <cmath>
#include <vector>

#include "parallel.h"

namespace segacil::cpu {
namespace {

constexpr Index kTaskLines = 16;

// Calls body(line, thread) for each line in [begin, end).
template <class Body>
void for_lines(Index begin, Index end, const Machine& machine, const Body& body) {
  parallel_for(ceil_div(end - begin, kTaskLines), machine.threads, [&](Index task, int thread) {
    const Index first = begin + task * kTaskLines;
    for (Index line = first; line < std::min(first + kTaskLines, end); ++line) body(line, thread);
  });
}

// Neighbouring pixels of a side that lie between the same two cells.
struct Run {
  Index begin, end, cells[2];
};

std::vector<Run> runs(const Side& side) {
  std::vector<Run> found;
  for (Index pixel = 0; pixel < side.pixels; ++pixel) {
    const Index before = side.before[pixel];
    if (found.empty() || found.back().cells[0] != before) {
      found.push_back({pixel, pixel, {before, std::min(before + 1, side.cells - 1)}});
    }
    ++found.back().end;
  }
  return found;
}

// In parts, which the compiler may put side by side without reordering a sum.
float dot(const float* a, const float* b, Index size) {
  constexpr Index kParts = 16;
  float parts[kParts] = {}, sum = 0;
  Index i = 0;
  for (; i + kParts <= size; i += kParts) {
    for (Index j = 0; j < kParts; ++j) parts[j] += a[i + j] * b[i + j];
  }
  for (; i < size; ++i) sum += a[i] * b[i];
  for (float part : parts) sum += part;
  return sum;
}

// The columns of the projection, as the rows of a register tile.
template <int WordFeatures>
class Units {
 public:
  Units(const Projection& projection, Index features, const Shape& shape)
      : count_(projection.width),
        words_(ceil_div(features, WordFeatures)),
        values_(count_ * words_, 0),
        starts_(count_, 0) {
    for (Index unit = 0; unit < count_; ++unit) {
      const Index in_tile = unit % shape.tile_rows;
      Word* words = &values_[(unit - in_tile) * words_ + in_tile];
      for (Index i = 0; i < features; ++i) {
        const int value = projection.data[i * count_ + unit];
        words[i / WordFeatures * shape.tile_rows] |= in_word<WordFeatures>(value, i);
        starts_[unit] -= shape.bias * value;
      }
    }
  }

  Rows rows() const { return {values_.data(), nullptr, starts_.data(), count_, words_}; }

 private:
  Index count_, words_;
  Buffer<Word> values_;
  Buffer<std::int32_t> starts_;
};

// The filters of one line of patches, as the kernel's words. Whole lines make long, plain loops.
template <int WordFeatures>
class Lines {
 public:
  static Index room(const Pixels& pixels, const Run& down) {
    return (1 + ceil_div(pixels.filter_count, WordFeatures)) * (down.end - down.begin) *
           pixels.across.pixels;
  }

  Lines(const Pixels& pixels, const Run& down, const Shape& shape, Word* room)
      : first_(down.begin * pixels.across.pixels),
        size_(down.end * pixels.across.pixels - first_),
        squares_(room),
        words_(room + size_) {
    const Index size = size_, plane = pixels.down.pixels * pixels.across.pixels;
    std::fill_n(room, size, 0);
    for (Index i = 0; i < pixels.filter_count; ++i) {
      const std::int8_t* values = pixels.filters + i * plane + first_;
      Word* words = words_ + i / WordFeatures * size;
      if (i % WordFeatures == 0) std::fill_n(words, size, biased_zeros<WordFeatures>(shape));
      for (Index at = 0; at < size; ++at) {
        const std::int16_t value = values[at];
        words[at] ^= in_word<WordFeatures>(value, i);
        room[at] += std::uint16_t(value * value);
      }
    }
  }

  // Returns the squared length of that pixel's filters.
  float put(Index place, Index words, Word* out, Index step) const {
    for (Index i = 0; i < words; ++i) out[i * step] = words_[i * size_ + place - first_];
    return float(std::int32_t(squares_[place - first_]));
  }

 private:
  Index first_, size_;
  Word *squares_, *words_;  // [size_] and [words][size_]
};

// The pixels between four cells.
class Patch {
 public:
  Patch(const Pixels& pixels, const Run& down, const Run& across) : pixels_(pixels) {
    for (int a = 0; a < 4; ++a) {
      cells[a] = down.cells[a / 2] * pixels.across.cells + across.cells[a % 2];
      for (int b = 0; b <= a; ++b) {
        products_[a][b] = products_[b][a] = dot(features(a), features(b), pixels.cell_size);
      }
    }
  }

  // Returns the squared length of the cells' part of that pixel's row.
  float put_shares(Index y, Index x, float* out, Index step) const {
    const float v = pixels_.down.share[y], u = pixels_.across.share[x];
    const float shares[4] = {(1 - v) * (1 - u), (1 - v) * u, v * (1 - u), v * u};
    float squares = 0;
    for (int a = 0; a < 4; ++a) {
      out[(a / 2 * kCornersAcross + a % 2) * step] = shares[a];
      for (int b = 0; b < 4; ++b) squares += shares[a] * shares[b] * products_[a][b];
    }
    return squares;
  }

  Index cells[4];

 private:
  const float* features(int corner) const {
    return pixels_.cells + cells[corner] * pixels_.cell_size;
  }

  const Pixels& pixels_;
  float products_[4][4];  // of the corners' features
};

// Gathers pixels for the kernel, and scores them whenever it is full.
template <int WordFeatures>
class Strip {
 public:
  // `task` has what all strips share, and room for one's scores. So has `words`, for its filters.
  Strip(const Kernels& kernels, const Pixels& pixels, PatchTask task, Word* words, float* scores)
      : kernels_(kernels), pixels_(pixels), task_(task), words_(words), scores_(scores) {
    task_.filters = words, task_.shares = shares_, task_.tops = tops_;
    std::fill_n(words, task.units.words * kernels.shape.strip, 0);
  }

  void add(const Patch& patch, const Lines<WordFeatures>& lines, const Run& down,
           const Run& across) {
    const Index strip = kernels_.shape.strip;
    if (task_.has_two_patches || task_.corners[1] != projected(patch, 0)) score();
    if (lanes_) enter(patch, 1);
    for (Index x = across.begin; x < across.end; ++x) {
      for (Index y = down.begin; y < down.end; ++y) {
        if (!lanes_) enter(patch, 0);
        const Index place = places_[lanes_] = y * pixels_.across.pixels + x;
        const float squares =
            patch.put_shares(y, x, shares_ + task_.has_two_patches * strip + lanes_, strip) +
            lines.put(place, task_.units.words, words_ + lanes_, strip);
        tops_[lanes_] = 128 * std::sqrt(std::max(squares, 1.0f));
        if (++lanes_ == strip) score();
      }
    }
  }

  void score() {
    if (!lanes_) return;
    kernels_.score_patch(task_);
    const Index strip = kernels_.shape.strip, plane = pixels_.down.pixels * pixels_.across.pixels;
    for (Index label = 0; label < task_.classes; ++label) {
      for (Index lane = 0; lane < lanes_; ++lane) {
        scores_[label * plane + places_[lane]] =
            task_.scores[label * strip + lane] * kTop / tops_[lane];
      }
    }
    std::fill_n(shares_, kCorners * strip, 0.0f);
    lanes_ = 0;
  }

 private:
  const float* projected(const Patch& patch, int corner) const {
    return pixels_.projected + patch.cells[corner] * task_.units.count;
  }

  // As the strip's first patch, or its second.
  void enter(const Patch& patch, int second) {
    task_.has_two_patches = second;
    for (int a = 0; a < 4; ++a) {
      task_.corners[a / 2 * kCornersAcross + a % 2 + second] = projected(patch, a);
    }
  }

  const Kernels& kernels_;
  const Pixels& pixels_;
  PatchTask task_;
  Word* words_;
  float* scores_;
  Index lanes_ = 0, places_[kMaxStrip];
  float shares_[kCorners * kMaxStrip] = {}, tops_[kMaxStrip] = {};
};

template <int WordFeatures>
void score_patches(const Machine& machine, const Pixels& pixels, const Projection& projection,
                   const float* weight, Index classes, float* scores) {
  const Units<WordFeatures> units(projection, pixels.filter_count, machine.kernels.shape);
  const std::vector<Run> down = runs(pixels.down), across = runs(pixels.across);
  const PerThread<Word> words(units.rows().words * kMaxStrip, machine.threads);
  const PerThread<float> sums(classes * kMaxStrip, machine.threads);
  Index longest = 0;
  for (const Run& run : down) longest = std::max(longest, Lines<WordFeatures>::room(pixels, run));
  const PerThread<Word> room(longest, machine.threads);
  // A thread takes a whole line of patches, so that two never write to one cache line.
  parallel_for(Index(down.size()), machine.threads, [&](Index line, int thread) {
    const PatchTask task{units.rows(), {}, {}, {}, {}, weight, classes, sums.of(thread)};
    const Lines<WordFeatures> lines(pixels, down[line], machine.kernels.shape, room.of(thread));
    Strip<WordFeatures> strip(machine.kernels, pixels, task, words.of(thread), scores);
    for (const Run& run : across) strip.add({pixels, down[line], run}, lines, down[line], run);
    strip.score();
  });
}

}  // namespace

void filter_bank(const Machine& machine, const float* channel, Index height, Index width,
                 const FilterGains* gains, std::int8_t* out) {
  const Kernels& kernels = machine.kernels;
  const Index lines = height + 2 * kFilterReach, pitch = width + 2 * kFilterReach;
  const Index plane = height * width, corner = kFilterReach * (pitch + 1);
  const Buffer<float> levels(2 * lines * pitch);
  const PerThread<float> scratch(pitch, machine.threads);
  for_lines(0, height, machine, [&](Index y, int) {
    kernels.levels(channel + corner + y * pitch, width, gains[0].level, out + y * width);
  });

  const float* finer = channel;
  Index margin = 0;  // of `finer`, where it is not valid
  for (int scale = 0; scale < kScales; ++scale) {
    const Index step = Index{1} << scale, inner = margin + 2 * step;
    float* level = &levels[scale % 2 * lines * pitch];
    for_lines(inner, lines - inner, machine, [&](Index y, int thread) {
      float* half = scratch.of(thread);
      kernels.blur(finer + y * pitch + margin, step * pitch, pitch - 2 * margin, half + margin);
      kernels.blur(half + inner, step, pitch - 2 * inner, level + y * pitch + inner);
    });
    std::int8_t* planes = out + (1 + scale * kFiltersPerScale) * plane;
    for_lines(0, height, machine, [&](Index y, int) {
      const Index at = corner + y * pitch;
      kernels.filter({gains[1 + scale], finer + at, level + at, step * pitch, step, width,
                      planes + y * width, plane});
    });
    finer = level, margin = inner;
  }
}

void score_pixels(const Machine& machine, const Pixels& pixels, const Projection& projection,
                  const float* weight, Index classes, float* scores) {
  const auto score = machine.kernels.shape.word_features == 2 ? score_patches<2> : score_patches<4>;
  score(machine, pixels, projection, weight, classes, scores);
}

void smooth(const Machine& machine, const float* scores, const float* guide, Index classes,
            Index height, Index width, float* out) {
  const Buffer<float> half(classes * height * width);
  // `count` pixels from the one at `at`. That is number `place` of the `size` on the pass's axis,
  // which lie `pitch` floats apart. A tap beyond the image takes its last pixel.
  const auto blend = [&](const float* from, float* to, Index step, Index at, Index count,
                         Index place, Index size, Index pitch) {
    const auto tap = [&](Index n) {
      return (std::clamp(place + n * step, Index{0}, size - 1) - place) * pitch;
    };
    machine.kernels.smooth({guide + at,
                            from + at,
                            {tap(-2), tap(-1), tap(1), tap(2)},
                            count,
                            classes,
                            height * width,
                            to + at});
  };
  for (const Index step : {2, 4, 8}) {
    for_lines(0, height, machine, [&](Index y, int) {
      blend(scores, &half[0], step, y * width, width, y, height, width);
    });
    for_lines(0, height, machine, [&](Index y, int) {
      for (Index x = 0, count; x < width; x += count) {  // the middle of a line shares its taps
        count = x == 2 * step ? std::max(width - 4 * step, Index{1}) : 1;
        blend(&half[0], out, step, y * width + x, count, x, width, 1);
      }
    });
    scores = out;
  }
}

}  // namespace segacil::cpu
