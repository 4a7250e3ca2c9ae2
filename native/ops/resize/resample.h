// Resampling an array that is not empty along any of its axes, by a table for each.
#pragma once

#include "ops/resize/table.h"

namespace opsmith {

constexpr DType dtype_of_sums(DType data) { return is_float(data) ? data : DType::kFloat64; }

// Calls `body` with a zero of the type in which such data is summed.
template <class Body>
void with_sum_type(DType data, Body body) {
  with_float_type(dtype_of_sums(data) == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32, body);
}

// The result has `dtype_of_sums(data.dtype)`.
template <class T>
void resample_by_sums(const Tensor& data, const Tables<T>& tables, void* result, const Out& out);

// Each output has one tap, which it copies. The result has the data's dtype.
void resample_by_picks(const Tensor& data, const Tables<float>& tables, void* result,
                       const Out& out);

}  // namespace opsmith
