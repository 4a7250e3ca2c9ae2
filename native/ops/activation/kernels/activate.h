// The activations for other kernels. They are calls, since each would otherwise hold all of them.
#pragma once

#include "ops/activation/kernels/type.h"
#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

template <class T>
Vec<T> activate(ActivationType type, Vec<T> x);

// In place. This is the faster for more than a few vectors.
template <class T>
void activate_rows(ActivationType type, T* y, Index stride, Index rows, Index count);

}  // namespace OPSMITH_ISA
}  // namespace opsmith
