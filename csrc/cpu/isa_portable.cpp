// Any little-endian processor: 16-byte vectors with 16-bit multiplies, as SSE2 and NEON have.
#include "tiles.h"

namespace segacil::cpu {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "quads are packed with shifts");

struct Portable : Vectors<16> {
  static constexpr int kTileRows = 4, kTileVectors = 2;
  typedef std::uint16_t WordBits __attribute__((vector_size(16)));

  static SEGACIL_INLINE Ints broadcast(const Word* word) {
    return Ints{} + load<std::int32_t>(word);
  }
  static SEGACIL_INLINE Ints sum_pairs(Words words) {
    return ((Ints)((Bits)words << 16) >> 16) + ((Ints)words >> 16);
  }
  static SEGACIL_INLINE Words multiply_bytes(Bytes u, Bytes s) {
    return ((Words)u & 0xFF) * ((Words)((WordBits)s << 8) >> 8) +
           (Words)((WordBits)u >> 8) * ((Words)s >> 8);
  }
  static SEGACIL_INLINE Ints dot(Ints sum, Ints columns, const Word* rows, int r) {
    return sum + sum_pairs((Words)columns * (Words)broadcast(rows + r));
  }
  static SEGACIL_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }
  static SEGACIL_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return a * b + c; }
};

}  // namespace

const Kernels kPortable = make_kernels<Portable>();

}  // namespace segacil::cpu
