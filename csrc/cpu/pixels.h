// The operators of pixel rows. segacil_ext/ops/pixels/reference.py defines them, and patches.h
// has the idea. Every array is contiguous.
#pragma once

#include "kernels.h"
#include "operands.h"

namespace segacil::cpu {

// out[kFilters][height][width], from one channel that has kFilterReach more pixels on each side.
// `gains` has one for the channel itself, and then one for each scale.
void filter_bank(const Machine& machine, const float* channel, Index height, Index width,
                 const FilterGains* gains, std::int8_t* out);

// Where the pixels along one side lie: `share` of the way from the cell `before` to the next.
struct Side {
  const std::int64_t* before;
  const float* share;
  Index pixels, cells;
};

struct Pixels {
  Side down, across;
  const float* cells;          // [down.cells][across.cells][cell_size]
  const float* projected;      // [down.cells][across.cells][width]: Z
  const std::int8_t* filters;  // [filter_count][down.pixels][across.pixels]
  Index cell_size, filter_count;
};

// scores[classes][down.pixels][across.pixels] = h weight[width][classes]. The projection is the
// filters' part of W, and its width is a multiple of kMaxTileRows.
void score_pixels(const Machine& machine, const Pixels& pixels, const Projection& projection,
                  const float* weight, Index classes, float* scores);

// out and scores are [classes][height][width], and the guide is [3][height][width].
void smooth(const Machine& machine, const float* scores, const float* guide, Index classes,
            Index height, Index width, float* out);

}  // namespace segacil::cpu
