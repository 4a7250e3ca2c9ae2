#include <array>

#include "ffi/registry.h"
#include "runtime/isa_choice.h"

#ifdef OPSMITH_X86_KERNELS
#include <cpuid.h>
#endif

namespace opsmith {

std::atomic<Isa> active_isa{Isa::kBaseline};

constexpr std::array<std::string_view, 3> choices(Isa) { return {"baseline", "avx2", "avx512"}; }

std::string_view name_of(Isa isa) { return choices(isa)[static_cast<int>(isa)]; }

bool supports_isa(Isa isa) {
#ifdef OPSMITH_ONLY_ISA
  if (isa != Isa{OPSMITH_ONLY_ISA}) return false;
#endif
#ifdef OPSMITH_X86_KERNELS
  unsigned eax, ebx, ecx, edx;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  // These built-ins also check that the operating system saves the wide registers.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
                    __builtin_cpu_supports("popcnt") && f16c;
#ifdef OPSMITH_EMULATE_AVX512
  const bool avx512 = avx2;
#else
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512vl");
#endif
  if (isa == Isa::kAvx2) return avx2;
  if (isa == Isa::kAvx512) return avx512;
#endif
  return isa == Isa::kBaseline;
}

namespace {

void set_isa(Isa isa) {
  require(supports_isa(isa), "this CPU cannot run ", name_of(isa));
  active_isa = isa;
}

bool has_vector_popcount() {
#if defined(OPSMITH_EMULATE_AVX512)
  return true;
#elif defined(OPSMITH_X86_KERNELS)
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx512vpopcntdq");
#else
  return false;
#endif
}

// For tests, which must also reach the code for CPUs without it.
void allow_vector_popcount(bool allowed) { use_vector_popcount = allowed && has_vector_popcount(); }

std::string_view get_isa() { return name_of(active_isa); }

const Registration kSupports = register_function<supports_isa>("runtime.supports_isa", "isa");
const Registration kSet = register_function<set_isa>("runtime.set_isa", "isa");
const Registration kGet = register_function<get_isa>("runtime.get_isa");
const Registration kAllow =
    register_function<allow_vector_popcount>("runtime.allow_vector_popcount", "allowed");

}  // namespace

std::atomic<bool> use_vector_popcount{has_vector_popcount()};

}  // namespace opsmith
