#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// y = f(x), or given `dy`, y = dy * f'(x). A unit is an element, and `y` may be `x`.
// `Name` is an incomplete type, which OPSMITH_CURVE in curves.cpp ties to f.
template <class Name, class T>
struct Elementwise {
  const T *x, *dy;
  T* y;
};

}  // namespace opsmith
