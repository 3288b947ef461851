// The packed operands that the kernels share.
//
// Every product is a sum over 32-bit words, and a word holds what one lane of a dot-product
// instruction consumes. A register tile takes its rows from one operand and its columns from the
// other, and each is stored so that the tile reads it from end to end:
//
//     rows[tile][word][tile_rows]          a word is broadcast to every lane
//     columns[strip][word][strip]          a word to each lane
//
// In the expansion the rows are xq and the columns Wq, and a word is two features as int16 or four
// as bytes. In the Gram update both are h, and a word is four rows of one column (a "quad"):
//
//                 column 0      column 1
//     quad 0  | r0 r1 r2 r3 | r0 r1 r2 r3 | ...
//     quad 1  | r4 r5 r6 r7 | r4 r5 r6 r7 | ...
//
// Rows, columns and features are padded with zeros, so only stores into a result see an edge.
#pragma once

#include <cstdint>

namespace segacil::cpu {

using Index = std::int64_t;
using Word = std::uint32_t;

constexpr Index kMaxTileRows = 8;  // a multiple of any Shape::tile_rows
constexpr Index kMaxStrip = 32;    // a multiple of any Shape::strip
constexpr Index kClassStep = 8;    // classes are padded to this: the widest vector of doubles
constexpr int kTop = 127;          // the largest |xq|, |Wq| and h

// The Gram kernel may sum runs of 2, 4 or 8 quads in 16 bits. Rows are padded to the longest run.
constexpr int kRunLengths = 3;
constexpr Index kRunRows = 4 << kRunLengths;

// 133,144 products of 127 x 127 fill an int32. This bounds a panel's rows and a row's features.
constexpr Index kMaxDepth = INT32_MAX / (kTop * kTop);

// What an instruction set wants of its operands.
struct Shape {
  Index tile_rows, strip;
  Index word_features;  // 2 or 4
  int bias;             // added to Wq, for an instruction that takes it unsigned
};

enum class Dtype { kFloat16, kBfloat16, kFloat32, kFloat64, kInt8 };

// The caller's finite feature rows. Strides count elements.
struct Features {
  const void* data;
  Dtype dtype;
  Index rows, size;
  Index row_stride, stride;
};

// Quantised feature rows.
struct Rows {
  const Word* values;          // [count / tile_rows][words][tile_rows]: xq
  const float* scales;         // [count]: c
  const std::int32_t* starts;  // [count]: -bias sum(xq), which takes the bias out of z again
  Index count;                 // a multiple of kMaxTileRows
  Index words;
};

// One strip of h, from the rows.
struct PackTask {
  Rows rows;
  const Word* projection;      // this strip
  const std::int32_t* labels;  // [rows.count]
  Word* columns;               // out: [rows.count / 4][strip]
  std::int32_t* class_sums;    // added to: [classes][strip]
};

// What the Gram kernels need to know of a strip. tile_summary.h and tile_gram.h say why.
struct StripSummary {
  std::int32_t totals[kMaxStrip];  // each column's sum
  std::int32_t means[kMaxStrip];   // rounded down
  // For each run length, the largest sum of squares that a 16-bit lane meets in a run:
  std::int32_t energy[kRunLengths];                 // of h, over the strip
  std::int32_t spread[kRunLengths][kMaxStrip / 4];  // of h above or below its mean, over a tile
  // What the paired kernel adds to a product beyond its due, for each of its two factors:
  std::int32_t as_row[kMaxStrip], as_column[kMaxStrip];
};

// The h of some thousand rows, as both operands of h^T h.
struct Panel {
  Word* rows;               // [strips * strip / tile_rows][quads][tile_rows]
  Word* columns;            // [strips][quads][strip]
  StripSummary* summaries;  // [strips]
  Index quads;              // a multiple of kRunRows / 4
};

// A block of G. It begins at multiples of kMaxStrip.
struct Block {
  Index row_begin, row_end;
  Index column_begin, column_end;
};

// The part of one block that lies on or below the diagonal.
struct GramTask {
  Panel panel;
  Block block;
  const std::int64_t* start;  // [width][width]; it may be `gram` itself
  std::int64_t* gram;         // out: start + h^T h
  Index width;
};

// The same in float64, where a strip has as many bytes and so half the columns.
constexpr Index kFloatRunRows = 4;
struct FloatGramTask {
  const double* panel;  // [strips][depth][strip / 2]: h
  Index depth;          // a multiple of kFloatRunRows
  double sign;
  Block block;
  double* gram;
  Index pitch;
};

// Strides count elements.
template <class Real>
struct Matrix {
  const Real* data;
  Index rows, columns;
  Index down, across;
};

template <class Real>
struct ProductTask {
  Matrix<Real> left;
  const Real* right;  // [strips][right_depth][a strip's bytes], from the first row that counts
  Index right_depth, columns;
  bool adds;  // to `out`, or else replaces it
  Real* out;
  Index pitch;
};

// The scores of a block of rows.
struct ScoreTask {
  Rows rows;
  const Word* projection;  // every strip
  Index strips;
  const double* weight;  // [strips * strip][classes]
  Index classes;         // a multiple of kClassStep
  double* scores;        // added to: [rows.count][classes]
};

}  // namespace segacil::cpu
