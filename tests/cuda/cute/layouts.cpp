// Compares layouts.h with CuTe's traits, and prints how many places agree and how many differ.
#include <cstdio>
#include <cute/tensor.hpp>
// These need the header above.
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
#include <cute/atom/mma_traits_sm90.hpp>
#include <cute/atom/mma_traits_sm90_gmma.hpp>

#include "layouts.h"

namespace {

// CuTe maps (lane, value) to an index into a column-major matrix with `rows` rows.
template <class Layout, class Own>
void compare(const char* name, int rows, Own own) {
  int same = 0, different = 0;
  for (int lane = 0; lane < cute::size<0>(Layout{}); ++lane) {
    for (int i = 0; i < cute::size<1>(Layout{}); ++i) {
      const simt::Place place = own(lane, i);
      const int index = Layout{}(lane, i);
      ++(place.row == index % rows && place.column == index / rows ? same : different);
    }
  }
  std::printf("%s %d %d\n", name, same, different);
}

}  // namespace

int main() {
  using simt::Float64Mma, simt::Int8Mma, simt::Place;

  using Int8 = cute::MMA_Traits<cute::SM80_16x8x32_S32S8S8S32_TN>;
  compare<Int8::ALayout>("m16n8k32.a", 16, Int8Mma::a);
  compare<Int8::BLayout>("m16n8k32.b", 8, Int8Mma::b);
  compare<Int8::CLayout>("m16n8k32.c", 16, Int8Mma::c);

  using Hopper = cute::MMA_Traits<cute::SM90_16x8x4_F64F64F64F64_TN>;
  compare<Hopper::ALayout>("m16n8k4.a", 16, Float64Mma::a);
  compare<Hopper::BLayout>("m16n8k4.b", 8, Float64Mma::b);
  compare<Hopper::CLayout>("m16n8k4.c", 16, Float64Mma::c);

  // Before sm_90 it is two instructions of eight rows, on a[half], c[2 half] and c[2 half + 1].
  using Ampere = cute::MMA_Traits<cute::SM80_8x8x4_F64F64F64F64_TN>;
  compare<Ampere::BLayout>("m8n8k4.b", 8, Float64Mma::b);
  for (int half = 0; half < 2; ++half) {
    const auto within = [=](Place place) { return Place{place.row - 8 * half, place.column}; };
    compare<Ampere::ALayout>(half ? "m8n8k4.a.lower" : "m8n8k4.a.upper", 8,
                             [=](int lane, int) { return within(Float64Mma::a(lane, half)); });
    compare<Ampere::CLayout>(half ? "m8n8k4.c.lower" : "m8n8k4.c.upper", 8, [=](int lane, int i) {
      return within(Float64Mma::c(lane, 2 * half + i));
    });
  }

  using Warpgroup = cute::MMA_Traits<cute::SM90_64x256x32_S32S8S8_SS_TN>;
  compare<Warpgroup::CLayout>("m64n256k32.c", 64, [](int thread, int i) {
    const Place place = simt::WarpgroupMma::c(thread % 32, i);
    return Place{place.row + thread / 32 * 16, place.column};
  });
  using Rows = cute::Layout<cute::Shape<cute::_16, cute::_64>, cute::Stride<cute::_64, cute::_1>>;
  compare<Rows>("swizzle", 1, [](int row, int byte) {
    const auto theirs = cute::GMMA::Layout_K_SW64_Atom<std::int8_t>{}.layout_a();
    return Place{0, simt::swizzle_64(int(theirs(64 * row + byte)))};  // each undoes itself
  });

  // CuTe numbers the bits of a copy, and says which lane gives and which lane gets each.
  using Load = cute::Copy_Traits<cute::SM75_U32x4_LDSM_N>;
  compare<Load::DstLayout>("ldmatrix", 1, [](int lane, int bit) {
    const auto [giver, word] = simt::loaded_word(lane, bit / 32);
    return Place{0, Load::SrcLayout{}(giver, 32 * word + bit % 32)};
  });
}
