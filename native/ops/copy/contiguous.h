#pragma once

#include "ops/common/operator.h"

namespace opsmith {

// Copies an array of any dtype and strides into C order, on the threads.
void copy_contiguous(const Tensor& data, void* target, const Out& out);

}  // namespace opsmith
