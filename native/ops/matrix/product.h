// The plain matrix product, for the operators that are one.
#pragma once

#include "ops/common/operator.h"
#include "ops/matrix/kernels/factor.h"

namespace opsmith {

// A C-contiguous matrix of (count, depth).
template <class T>
Factor dense_factor(const T* values, Index count, Index depth) {
  return {reinterpret_cast<const char*>(values),
          count,
          count == 1 ? 1 : depth,
          1,
          sizeof(T),
          kFloatDType<T>};
}

// Chooses a method and runs it. The result is not empty.
template <class T>
void run_product(const Out& out, const Product<T>& product);

}  // namespace opsmith
