#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// y = f(x), or given `dy`, y = dy * f'(x). A unit is an element, and `y` may be `x`.
// `Name` is an incomplete type, which OPSMITH_CURVE ties to f.
template <class Name, class T>
struct Elementwise {
  const T *x, *dy;
  T* y;
};

}  // namespace opsmith

// Makes `NameCurve` the function of `Elementwise<Name, T>`, through the kernel file's `apply`.
#define OPSMITH_CURVE(Name)                   \
  struct Name;                                \
  template <class T>                          \
  using Name##Problem = Elementwise<Name, T>; \
  OPSMITH_KERNEL(Name##Problem, apply<Name##Curve>)
