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

  template <Isa>
  void run(const Share&) const;
};

// dx = dy * f'(x). A unit is an element.
template <class T>
struct ActivationGradient {
  const T *x, *dy;
  T* dx;
  ActivationType type;

  template <Isa>
  void run(const Share&) const;
};

}  // namespace opsmith
