// The arithmetic, as one table of functions for each instruction set.
//
// A kernel does one task on one thread and allocates nothing; operators.cpp, floats.cpp,
// transformer.cpp and pixels.cpp cut the work up.
// The tile_*.h templates are compiled once per isa_*.cpp, with that file's flags. Everything in
// them has internal linkage and they call no library template: the linker keeps a single copy of
// a shared inline function, and baseline code could end up calling the AVX-512 one.
#pragma once

#include "layout.h"
#include "patches.h"
#include "tokens.h"

namespace segacil::cpu {

struct GramKernel {
  void (*prepare)(const Panel&, Index strip);  // fills in all that follows from its columns
  void (*multiply)(const GramTask&);
};

struct Kernels {
  Shape shape;
  void (*quantise)(const Features&, Index begin, Index end, std::int8_t* levels);
  void (*pack)(const PackTask&);
  GramKernel gram, paired_gram;  // the second may be null
  void (*score)(const ScoreTask&);

  // Null where BLAS is the better choice.
  void (*float_gram)(const FloatGramTask&);
  void (*float_product)(const ProductTask<float>&);
  void (*double_product)(const ProductTask<double>&);

  void (*normalise)(const float* bundle, Index size, Norm, float* out);
  void (*to_columns)(Tokens, bool rotate, ByteColumns out);
  void (*to_rows)(Tokens, bool rotate, ByteRows out);
  void (*values_to_rows)(const float* bundles, Index step, const Memories& out, Index block);
  void (*linear)(const LinearTask&);
  void (*attend)(const AttendTask&);

  void (*blur)(const float* line, Index step, Index count, float* out);
  void (*levels)(const float* line, Index count, float gain, std::int8_t* out);
  void (*filter)(const FilterTask&);
  void (*score_patch)(const PatchTask&);
  void (*smooth)(const SmoothTask&);
};

struct Machine {
  const Kernels& kernels;
  int threads;
};

// A build has those that its compiler can make, and defines SEGACIL_HAS_<name> for each.
extern const Kernels kAvx512Vnni, kAvxVnni, kAvx512, kAvx2, kDotprod, kPortable;

}  // namespace segacil::cpu
