#include "dispatch.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include <stdexcept>

namespace segacil::cpu {
namespace {

struct Entry {
  const char* name;
  const Kernels* kernels;
};

#if defined(__x86_64__)
// The processor is asked directly: __builtin_cpu_supports finds nothing in a build for Windows.
struct Leaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  Leaf(unsigned leaf, unsigned part) { __get_cpuid_count(leaf, part, &eax, &ebx, &ecx, &edx); }
};

// Whether the system saves those registers when it changes threads.
bool saves(unsigned registers) {
  unsigned low = 0, high;
  if (Leaf(1, 0).ecx & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return (low & registers) == registers;
}

[[maybe_unused]] bool has_avx2() {
  return saves(0x06) && (Leaf(7, 0).ebx & bit_AVX2) && (Leaf(1, 0).ecx & bit_FMA);
}
[[maybe_unused]] bool has_avx512() {
  return saves(0xe6) && (Leaf(7, 0).ebx & bit_AVX512F) && (Leaf(7, 0).ebx & bit_AVX512BW);
}
[[maybe_unused]] bool has_avx512vnni() { return has_avx512() && (Leaf(7, 0).ecx >> 11 & 1); }
[[maybe_unused]] bool has_avxvnni() {
  return has_avx2() && Leaf(7, 0).eax >= 1 && (Leaf(7, 1).eax >> 4 & 1);
}
#elif defined(__aarch64__)
[[maybe_unused]] bool has_dotprod() {
#if defined(__ARM_FEATURE_DOTPROD)  // part of the baseline, as on Apple's processors
  return true;
#elif defined(__linux__)
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
  return false;
#endif
}
#endif

const std::vector<Entry>& usable() {
  static const std::vector<Entry> entries = [] {
    std::vector<Entry> found;
#ifdef SEGACIL_HAS_AVX512VNNI
    if (has_avx512vnni()) found.push_back({"avx512vnni", &kAvx512Vnni});
#endif
#ifdef SEGACIL_HAS_AVXVNNI
    if (has_avxvnni()) found.push_back({"avxvnni", &kAvxVnni});
#endif
#ifdef SEGACIL_HAS_AVX512
    if (has_avx512()) found.push_back({"avx512", &kAvx512});
#endif
#ifdef SEGACIL_HAS_AVX2
    if (has_avx2()) found.push_back({"avx2", &kAvx2});
#endif
#ifdef SEGACIL_HAS_DOTPROD
    if (has_dotprod()) found.push_back({"dotprod", &kDotprod});
#endif
    found.push_back({"portable", &kPortable});
    return found;
  }();
  return entries;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Entry& entry : usable()) names.emplace_back(entry.name);
  return names;
}

const Kernels& kernels_for(const std::string& name) {
  for (const Entry& entry : usable()) {
    if (name == entry.name) return *entry.kernels;
  }
  throw std::invalid_argument("this processor cannot run the '" + name + "' kernels");
}

}  // namespace segacil::cpu
