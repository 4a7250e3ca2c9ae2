#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// As `Elementwise`, for f(x) = (scale x)^2 / 2 up to |x| = knee, and |x| - knee / 2 beyond.
template <class T>
struct SmoothL1 {
  const T *x, *dy;
  T* y;
  T scale, knee;
};

}  // namespace opsmith
