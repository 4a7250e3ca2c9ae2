#pragma once

#include "ops/common/operator.h"

namespace opsmith {

// The casts that a host needs: of operands, of indices and of results.
constexpr bool can_cast(DType from, DType to) {
  return from == to || to >= DType::kFloat32 ||
         (is_float(to) ? from >= DType::kFloat32 : to == DType::kInt64 && !is_float(from));
}

// Copies an array of any dtype and strides into C order, on the threads, and casts it to `dtype`.
void copy_contiguous(const Tensor& data, DType dtype, void* target, const Out& out);

inline void copy_contiguous(const Tensor& data, void* target, const Out& out) {
  copy_contiguous(data, data.dtype, target, out);
}

}  // namespace opsmith
