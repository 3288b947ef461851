// Scheduling: how each operator is cut into tasks for the kernels.
#include "operators.h"

#include <cstring>
#include <stdexcept>

#include "blocks.h"
#include "parallel.h"

namespace segacil::cpu {
namespace {

// The rows that share one fetch of the projection, in prediction.
constexpr Index kScoreRows = 64;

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
            std::uint8_t* levels, Index down, Index across) {
  check_panel(features);
  const Expansion x(machine, features, projection, QuantisedRows::kGiven);
  const Index count = x.rows.count(), strip = machine.kernels.shape.strip, rows = features.rows;
  const Buffer<std::int32_t> labels(count, 0);
  const PerThread<Word> columns(count / 4 * strip, machine.threads);
  const PerThread<std::int32_t> unused_sums(strip, machine.threads);
  parallel_for(x.columns.strips(), machine.threads, [&](Index index, int thread) {
    Word* quads = columns.of(thread);
    std::fill_n(unused_sums.of(thread), strip, 0);
    machine.kernels.pack({x.rows.slice(0, count), x.columns.strip(index), labels.data(), quads,
                          unused_sums.of(thread)});
    const Index units = std::min(strip, projection.width - index * strip);
    std::uint8_t* out = levels + index * strip * across;
    for (Index row = 0; row < rows && across == 1; ++row) {
      std::transform(quads + row / 4 * strip, quads + row / 4 * strip + units, out + row * down,
                     [row](Word quad) { return std::uint8_t(quad >> row % 4 * 8); });
    }
    for (Index unit = 0; unit < units && across != 1; ++unit, out += across) {
      for (Index quad = 0; quad < rows / 4; ++quad) {
        std::memcpy(out + 4 * quad, quads + quad * strip + unit, 4);
      }
      std::memcpy(out + rows / 4 * 4, quads + rows / 4 * strip + unit, rows % 4);
    }
  });
}

void accumulate(const Machine& machine, const Features& features, const Projection& projection,
                const std::int64_t* labels, Index classes, const std::int64_t* start,
                std::int64_t* gram, std::int64_t* cross, bool in_pairs) {
  check_panel(features);
  if (!features.rows) return;
  const GramKernel& kernel = in_pairs ? machine.kernels.paired_gram : machine.kernels.gram;
  if (!kernel.multiply) throw std::invalid_argument("these kernels do not multiply in pairs");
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
    kernel.prepare(panel, index);
    for (Index column = 0; column < std::min(strip, width - index * strip); ++column) {
      for (Index label = 0; label < classes; ++label) {
        cross[(index * strip + column) * classes + label] += sums[label * strip + column];
      }
    }
  });
  parallel_for(Index(blocks.size()), machine.threads, [&](Index index, int) {
    kernel.multiply({panel, blocks[index], start, gram, width});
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
