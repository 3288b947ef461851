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

// The pixels between four cells, which it hands to the kernel a strip at a time.
template <int WordFeatures>
class Patch {
 public:
  Patch(const Pixels& pixels, const Run& down, const Run& across)
      : pixels_(pixels), down_(down), across_(across) {
    const auto features = [&](int corner) {
      return pixels.cells + cell(corner) * pixels.cell_size;
    };
    for (int a = 0; a < 4; ++a) {
      for (int b = 0; b <= a; ++b) {
        products_[a][b] = products_[b][a] = dot(features(a), features(b), pixels.cell_size);
      }
    }
  }

  // `task` has what all patches share, and room for a strip's scores. So has `words`, for its
  // filters.
  void score(const Kernels& kernels, PatchTask task, Word* words, float* scores) const {
    const Index strip = kernels.shape.strip, breadth = across_.end - across_.begin;
    const Index count = (down_.end - down_.begin) * breadth;
    const Index plane = pixels_.down.pixels * pixels_.across.pixels;
    float shares[4 * kMaxStrip] = {}, tops[kMaxStrip] = {};
    task.filters = words, task.shares = shares, task.tops = tops;
    for (int corner = 0; corner < 4; ++corner) {
      task.corners[corner] = pixels_.projected + cell(corner) * task.units.count;
    }
    for (Index first = 0; first < count; first += strip) {
      const Index lanes = std::min(strip, count - first);
      Index places[kMaxStrip];
      std::fill_n(words, task.units.words * strip, biased_zeros<WordFeatures>(kernels.shape));
      for (Index lane = 0; lane < lanes; ++lane) {
        const Index y = down_.begin + (first + lane) / breadth;
        const Index x = across_.begin + (first + lane) % breadth;
        places[lane] = y * pixels_.across.pixels + x;
        const float squares = put_shares(y, x, shares + lane, strip) +
                              put_filters(places[lane], plane, words + lane, strip);
        tops[lane] = 128 * std::sqrt(std::max(squares, 1.0f));
      }
      kernels.score_patch(task);
      for (Index label = 0; label < task.classes; ++label) {
        for (Index lane = 0; lane < lanes; ++lane) {
          scores[label * plane + places[lane]] =
              task.scores[label * strip + lane] * kTop / tops[lane];
        }
      }
    }
  }

 private:
  Index cell(int corner) const {
    return down_.cells[corner / 2] * pixels_.across.cells + across_.cells[corner % 2];
  }

  // These two return the squared length of their part of the row.
  float put_shares(Index y, Index x, float* out, Index step) const {
    const float v = pixels_.down.share[y], u = pixels_.across.share[x];
    const float shares[4] = {(1 - v) * (1 - u), (1 - v) * u, v * (1 - u), v * u};
    float squares = 0;
    for (int a = 0; a < 4; ++a) {
      out[a * step] = shares[a];
      for (int b = 0; b < 4; ++b) squares += shares[a] * shares[b] * products_[a][b];
    }
    return squares;
  }

  float put_filters(Index place, Index plane, Word* out, Index step) const {
    std::int32_t squares = 0;
    for (Index i = 0; i < pixels_.filter_count; ++i) {
      const int value = pixels_.filters[i * plane + place];
      out[i / WordFeatures * step] ^= in_word<WordFeatures>(value, i);
      squares += value * value;
    }
    return float(squares);
  }

  const Pixels& pixels_;
  Run down_, across_;
  float products_[4][4];  // of the corners' features
};

template <int WordFeatures>
void score_patches(const Machine& machine, const Pixels& pixels, const Projection& projection,
                   const float* weight, Index classes, float* scores) {
  const Units<WordFeatures> units(projection, pixels.filter_count, machine.kernels.shape);
  const std::vector<Run> down = runs(pixels.down), across = runs(pixels.across);
  const PerThread<Word> words(units.rows().words * kMaxStrip, machine.threads);
  const PerThread<float> sums(classes * kMaxStrip, machine.threads);
  // A thread takes a whole line of patches, so that two never write to one cache line.
  parallel_for(Index(down.size()), machine.threads, [&](Index line, int thread) {
    const PatchTask task{units.rows(), {}, {}, {}, {}, weight, classes, sums.of(thread)};
    for (const Run& run : across) {
      Patch<WordFeatures>(pixels, down[line], run)
          .score(machine.kernels, task, words.of(thread), scores);
    }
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
