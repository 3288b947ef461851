// All the kernels of one instruction set.
#pragma once

#include "kernels.h"
#include "tile_attention.h"
#include "tile_expand.h"
#include "tile_filters.h"
#include "tile_floats.h"
#include "tile_gram.h"
#include "tile_linear.h"
#include "tile_patch.h"
#include "tile_quantise.h"
#include "tile_smooth.h"

namespace segacil::cpu {
namespace {

template <class Isa>
constexpr Kernels make_kernels() {
  Kernels kernels{};
  kernels.shape = {Tile<Isa>::kRows, Tile<Isa>::kColumns, Isa::kByteDot ? 4 : 2, Isa::kBias};
  kernels.quantise = quantise_rows;
  kernels.pack = pack_strip<Isa>;
  kernels.gram = {prepare_strip<Isa, 0>, gram_block<Isa, 0>};
  if constexpr (Isa::kPairedRows > 0) {
    kernels.paired_gram = {prepare_strip<Isa, Isa::kPairedRows>, gram_block<Isa, Isa::kPairedRows>};
  }
  kernels.score = score_block<Isa>;
  // Beside 16-byte vectors, a BLAS may have wider ones or a matrix unit.
  if constexpr (Isa::kLanes > 4) {
    kernels.float_gram = float_gram_block<Isa>;
    kernels.float_product = product_block<Isa, float>;
    kernels.double_product = product_block<Isa, double>;
  }
  kernels.normalise = normalise_bundle<Isa>;
  kernels.to_columns = tokens_to_columns<Isa>;
  kernels.to_rows = tokens_to_rows<Isa>;
  kernels.values_to_rows = values_to_rows<Isa>;
  kernels.linear = linear_block<Isa>;
  kernels.attend = attend<Isa>;
  kernels.blur = blur_line;
  kernels.levels = level_line;
  kernels.filter = filter_line;
  kernels.score_patch = score_patch<Isa>;
  kernels.smooth = smooth_line;
  return kernels;
}

}  // namespace
}  // namespace segacil::cpu
