// Casts between dtypes, with the results of NumPy's and ml_dtypes' own.
#pragma once

#include "ffi/value.h"
#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Rows of `width` consecutive values. The strides are in elements.
using CastRows = void (*)(const void* source, Index source_stride, Index rows, Index width,
                          void* target, Index target_stride);

// For the pairs that `can_cast` allows, and from float32 or float64 to itself.
CastRows caster(DType from, DType to);

template <class T>
constexpr DType kDTypeOf = kIsSingle<T> ? DType::kFloat32 : DType::kFloat64;

}  // namespace OPSMITH_ISA
}  // namespace opsmith
