// Scheduling: how each operator is cut into tasks for the kernels.
#include "operators.h"

#include <stdexcept>
#include <vector>

#include "parallel.h"

namespace segacil::cpu {
namespace {

// A block's columns stay in L2 while its rows pass by: 128 of them, for a panel of 2,048 rows.
constexpr Index kBlockBytes = 256 << 10;

// Tasks shrink until each thread has this many, so that the last one leaves little idle time.
constexpr Index kTasksPerThread = 16;

// The most rows that share one fetch: of a block's columns, and in prediction of the projection.
constexpr Index kBlockRows = 512;
constexpr Index kScoreRows = 64;

// Columns of a float64 h that one task packs: whole strips, and several cache lines of each row.
constexpr Index kFloatPackColumns = 64;

// The blocks that reach the lower triangle. Neighbours in this order share their columns and no
// row of G: side by side, each thread's prefetches would take cache lines from the other.
std::vector<Block> triangle_blocks(Index width, Index column_bytes, int threads) {
  Index rows = kBlockRows, columns = round_up(ceil_div(kBlockBytes, column_bytes), kMaxStrip);
  while (2 * rows * columns * kTasksPerThread * threads > width * width) {
    Index& longer = rows > columns ? rows : columns;
    if (longer == kMaxStrip) break;
    longer = round_up(longer / 2, kMaxStrip);
  }
  std::vector<Block> blocks;
  for (Index column = 0; column < width; column += columns) {
    for (Index row = (width - 1) / rows * rows; row + rows > column; row -= rows) {
      const Index row_end = std::min(row + rows, width);
      blocks.push_back({row, row_end, column, std::min(column + columns, row_end)});
    }
  }
  return blocks;
}

// The operands of xq Wq.
struct Expansion {
  Expansion(const Machine& machine, const Features& features, const Projection& projection,
            QuantisedRows::Order order)
      : rows(machine, features, order),
        columns(projection, features.size, machine.kernels.shape, machine.threads) {}

  QuantisedRows rows;
  PackedProjection columns;
};

void check_panel(const Features& features) {
  if (features.rows > kMaxDepth) throw std::invalid_argument("too many rows for one panel");
}

}  // namespace

void expand(const Machine& machine, const Features& features, const Projection& projection,
            std::uint8_t* levels) {
  check_panel(features);
  const Expansion x(machine, features, projection, QuantisedRows::kGiven);
  const Index count = x.rows.count(), strip = machine.kernels.shape.strip, width = projection.width;
  const Index size = count / 4 * strip;
  const Buffer<Word> columns(x.columns.strips() * size);
  const Buffer<std::int32_t> labels(count, 0), unused_sums(x.columns.strips() * strip, 0);
  parallel_for(x.columns.strips(), machine.threads, [&](Index index, int) {
    machine.kernels.pack({x.rows.slice(0, count), x.columns.strip(index), labels.data(),
                          &columns[index * size], &unused_sums[index * strip]});
  });
  parallel_for(features.rows, machine.threads, [&](Index row, int) {
    const Word* quads = &columns[row / 4 * strip];
    for (Index first = 0; first < width; first += strip, quads += size) {
      std::transform(quads, quads + std::min(strip, width - first), levels + row * width + first,
                     [row](Word quad) { return std::uint8_t(quad >> row % 4 * 8); });
    }
  });
}

void accumulate(const Machine& machine, const Features& features, const Projection& projection,
                const std::int64_t* labels, Index classes, const std::int64_t* start,
                std::int64_t* gram, std::int64_t* cross) {
  check_panel(features);
  if (!features.rows) return;
  const Expansion x(machine, features, projection, QuantisedRows::kDealt);
  const Index count = x.rows.count(), strip = machine.kernels.shape.strip, width = projection.width;
  const Buffer<std::int32_t> dealt_labels(count);
  for (Index at = 0; at < count; ++at) {
    const Index row = x.rows.source(at);
    dealt_labels[at] = row < features.rows ? std::int32_t(labels[row]) : 0;
  }
  const Index strips = x.columns.strips(), size = count / 4 * strip;
  const Buffer<Word> rows(strips * size), columns(strips * size);
  const Buffer<StripSummary> summaries(strips);
  const Panel panel{rows.data(), columns.data(), summaries.data(), count / 4};
  const PerThread<std::int32_t> class_sums(classes * strip, machine.threads);
  const std::vector<Block> blocks = triangle_blocks(width, count, machine.threads);

  parallel_for(strips, machine.threads, [&](Index index, int thread) {
    std::int32_t* sums = class_sums.of(thread);
    std::fill_n(sums, classes * strip, 0);
    machine.kernels.pack({x.rows.slice(0, count), x.columns.strip(index), dealt_labels.data(),
                          &columns[index * size], sums});
    machine.kernels.prepare(panel, index);
    for (Index column = 0; column < std::min(strip, width - index * strip); ++column) {
      for (Index label = 0; label < classes; ++label) {
        cross[(index * strip + column) * classes + label] += sums[label * strip + column];
      }
    }
  });
  parallel_for(Index(blocks.size()), machine.threads, [&](Index index, int) {
    machine.kernels.gram({panel, blocks[index], start, gram, width});
  });
}

void accumulate_float(const Machine& machine, const double* h, Index rows, Index width,
                      const std::int64_t* labels, Index classes, double* gram, double* cross) {
  if (!machine.kernels.float_gram) throw std::invalid_argument("these kernels lack float64");
  if (!rows) return;
  const Index depth = round_up(rows, kFloatRunRows), strip = machine.kernels.shape.strip / 2;
  const Buffer<double> panel(round_up(width, strip) * depth);
  const std::vector<Block> blocks = triangle_blocks(width, depth * sizeof(double), machine.threads);

  parallel_for(ceil_div(width, kFloatPackColumns), machine.threads, [&](Index task, int) {
    const Index begin = task * kFloatPackColumns, end = std::min(begin + kFloatPackColumns, width);
    std::fill(&panel[begin * depth], &panel[round_up(end, strip) * depth], 0.0);
    for (Index row = 0; row < rows; ++row) {
      const double* from = h + row * width;
      for (Index first = begin; first < end; first += strip) {
        std::copy_n(from + first, std::min(strip, end - first),
                    &panel[first * depth + row * strip]);
      }
      for (Index at = begin; at < end; ++at) cross[at * classes + labels[row]] += from[at];
    }
  });
  parallel_for(Index(blocks.size()), machine.threads, [&](Index index, int) {
    machine.kernels.float_gram({panel.data(), depth, blocks[index], gram, width});
  });
}

void score(const Machine& machine, const Features& features, const Projection& projection,
           const double* weight, Index classes, double* scores) {
  if (!features.rows) return;
  const Expansion x(machine, features, projection, QuantisedRows::kGiven);
  const Index count = x.rows.count(), padded = round_up(classes, kClassStep);
  const Buffer<double> padded_weight(round_up(projection.width, kMaxStrip) * padded, 0);
  for (Index column = 0; column < projection.width; ++column) {
    std::copy_n(weight + column * classes, classes, &padded_weight[column * padded]);
  }
  const Index share = ceil_div(count, kTasksPerThread * machine.threads);
  const Index step = std::min(kScoreRows, round_up(share, 2 * kMaxTileRows));
  const PerThread<double> scratch(step * padded, machine.threads);

  parallel_for(ceil_div(count, step), machine.threads, [&](Index block, int thread) {
    const Index begin = block * step, end = std::min(begin + step, count);
    double* sums = scratch.of(thread);
    std::fill_n(sums, step * padded, 0.0);
    machine.kernels.score({x.rows.slice(begin, end), x.columns.strip(0), x.columns.strips(),
                           padded_weight.data(), padded, sums});
    for (Index row = begin; row < std::min(end, features.rows); ++row) {
      std::copy_n(sums + (row - begin) * padded, classes, scores + row * classes);
    }
  });
}

}  // namespace segacil::cpu
