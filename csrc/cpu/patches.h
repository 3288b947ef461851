// The tasks of pixel rows: the filter bank, scoring and smoothing.
//
// A pixel's row is the encoder's features, interpolated between four cells, and then its filters.
// The pixels that lie between the same four cells are a patch:
//
//     cell 0 o-------o cell 1
//            | . . . |           row    = s0 cell0 + s1 cell1 + s2 cell2 + s3 cell3 | filters
//            | . . . |           row W  = s0 Z0    + s1 Z1    + s2 Z2    + s3 Z3    + filters W
//     cell 2 o-------o cell 3
//
// Both the interpolation and the projection are linear, so they can change places. Each cell is
// projected once, to Z, and a pixel then pays four products for each unit of h where its row would
// pay hundreds. Only the filters are multiplied out. Neither the row nor its h reaches memory.
//
// Pixels lie across the lanes, as tokens do in tokens.h, so the sum over h needs no shuffle. A
// strip takes a line of patches column by column, and goes on into the next patch, so that no lane
// is idle. It then has six corners, of which each pixel has shares in four:
//
//     0 o-------o-------o 2
//       |     : | :     |
//     3 o-------o-------o 5
#pragma once

#include "layout.h"

namespace segacil::cpu {

constexpr int kScales = 5;           // each blur is twice as wide as the last
constexpr int kFiltersPerScale = 5;  // the level, and four changes
constexpr Index kFilters = 1 + kScales * kFiltersPerScale;  // of one channel
constexpr Index kFilterReach = 78;                          // 2 (1 + 2 + 4 + 8 + 16) + 16

// The bytes of a level of 1 and of a large change, at one scale.
struct FilterGains {
  std::int32_t level, change;
};

// One line of one scale's filters.
struct FilterTask {
  FilterGains gains;
  const float *finer, *level;  // the line before and after this scale's blur
  Index down, across;          // the floats between a pixel and its neighbours at this scale
  Index count;
  std::int8_t* out;  // [kFiltersPerScale][plane]
  Index plane;
};

constexpr int kCornersAcross = 3, kCorners = 2 * kCornersAcross;

// The scores of one strip of pixels.
struct PatchTask {
  Rows units;                      // a row for each unit of h: the filters' part of its column of W
  const Word* filters;             // [words][strip]
  const float* corners[kCorners];  // [units.count]: Z
  const float* shares;             // [kCorners][strip]
  const float* tops;               // [strip]: where the staircase ends
  const float* weight;             // [units.count][classes]
  Index classes;
  float* scores;                 // out: [classes][strip]
  bool has_two_patches = false;  // or else the last corner of each side is not read
};

constexpr int kTaps = 4;  // the pixels that one pass of smoothing blends a pixel with

// One pass of smoothing, over some pixels of a line. The planes of each array are `plane` apart.
struct SmoothTask {
  const float *guide, *scores;  // [3] and [classes]
  Index taps[kTaps];            // the floats from a pixel to each of the others
  Index count, classes, plane;
  float* out;  // [classes]
};

}  // namespace segacil::cpu
