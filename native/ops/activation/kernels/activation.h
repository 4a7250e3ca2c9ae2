#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

enum class ActivationType { kRelu, kSigmoid, kTanh, kSoftRelu, kSoftSign, kLogSigmoid, kMish };

// A unit is an element. `y` may be `x`.
template <class T>
struct Activation {
  const T* x;
  T* y;
  ActivationType type;
};

// dx = dy * f'(x). A unit is an element.
template <class T>
struct ActivationGradient {
  const T *x, *dy;
  T* dx;
  ActivationType type;
};

}  // namespace opsmith
