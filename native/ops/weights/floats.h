#pragma once

#include "ops/common/operator.h"

namespace opsmith {

// Rounds values of any dtype and strides to `dtype`, in C order. Those that would be subnormal in
// the arithmetic become 0. A finite value that `dtype` cannot hold is a ValueError.
void encode_floats(const Tensor& values, DType dtype, void* stored, const Out& out);

}  // namespace opsmith
