#pragma once

#include "ops/softmax/kernels/softmax.h"
#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Runs the softmax's kernel on a few contiguous rows, which then are still in the cache.
template <class T>
OPSMITH_INLINE void softmax_rows(const T* x, T* y, Index rows, Index classes, bool logarithm,
                                 char* scratch) {
  const Softmax<T> problem{{rows, classes, 1, nullptr, nullptr, 1, logarithm}, x, y};
  Kernel<Softmax<T>>::template run<kIsa>(problem, {{0, rows}, scratch});
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
