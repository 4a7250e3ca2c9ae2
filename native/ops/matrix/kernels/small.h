#pragma once

#include "ops/common/kernels/problem.h"
#include "ops/matrix/kernels/factor.h"

namespace opsmith {

// One product, a value at a time and with no set-up. It needs no scratch, and has no units.
template <class T>
struct SmallProduct {
  static constexpr Index kLongestSide = 8;

  const Product<T>& product;
};

}  // namespace opsmith
