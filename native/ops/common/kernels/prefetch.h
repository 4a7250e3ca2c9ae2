#pragma once

#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Into the L2 cache, so that it pushes nothing out of L1.
OPSMITH_INLINE void prefetch_far(const void* address) { __builtin_prefetch(address, 0, 2); }

// Worth it even just before storing to them: stores wait for their lines one after another.
template <class T>
OPSMITH_INLINE void prefetch_rows(const T* first, Index stride, Index rows, Index width) {
  for (; rows > 0; --rows, first += stride) {
    for (Index i = 0; i < width; i += 64 / sizeof(T)) prefetch(first + i);
    prefetch(first + width - 1);
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
