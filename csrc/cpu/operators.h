// The operators, each over one panel of rows. segacil_ext/ops/reference.py defines them.
// Every array but the features is contiguous and row-major. An operator that throws (it can only
// run out of memory) has not touched its outputs.
#pragma once

#include "kernels.h"
#include "operands.h"

namespace segacil::cpu {

// levels = h, with these strides, of which one is 1.
void expand(const Machine& machine, const Features& features, const Projection& projection,
            std::uint8_t* levels, Index down, Index across);

// gram[width][width] = start + h^T h on and below the diagonal, and cross[width][classes] += h^T y.
// `start` may be `gram` itself; if it is not, there must be a row. Labels lie in [0, classes).
// `in_pairs` needs kernels that have `paired_gram`.
void accumulate(const Machine& machine, const Features& features, const Projection& projection,
                const std::int64_t* labels, Index classes, const std::int64_t* start,
                std::int64_t* gram, std::int64_t* cross, bool in_pairs);

// scores[rows][classes] = h weight[width][classes].
void score(const Machine& machine, const Features& features, const Projection& projection,
           const double* weight, Index classes, double* scores);

}  // namespace segacil::cpu
