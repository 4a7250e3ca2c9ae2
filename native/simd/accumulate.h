#pragma once

#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// sum = fma(a, b, sum), for a loop that fills the registers and adds to each sum more than once in
// a turn. GCC would reorder those, and then move sums about or spill them.
OPSMITH_INLINE void add_product(Vec<float>& sum, Vec<float> a, Vec<float> b) {
#if defined(OPSMITH_AVX2) || defined(__AVX512F__)
  Vec<float> held = sum;
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(held) : "v"(a), "v"(b));
  sum = held;
#else
  sum = fma(a, b, sum);
#endif
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
