// The data is viewed as (outer, channels, inner).
#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// y = (x - mean) * scale + shift, per channel. A unit is an element. `y` may be `x`.
template <class T>
struct ChannelAffine {
  const T *x, *mean, *scale, *shift;
  T* y;
  Index channels, inner;
};

// dx = (dy - shift - (x - mean) * inverse * slope) * scale, per channel. A unit is an element.
template <class T>
struct BatchNormGradient {
  enum Parameter { kMean, kInverse, kSlope, kShift, kScale, kParameters };

  const T *x, *dy;
  const T* parameters;  // (kParameters, channels)
  T* dx;
  Index channels, inner;
};

// The whole formula, for parameters that broadcast in any way. A unit is an element.
template <class T>
struct BroadcastNorm {
  enum Parameter { kGamma, kBeta, kMean, kVariance, kParameters };
  struct Axis {
    Index size;
    Index strides[kParameters];  // On the last axis, 0 or 1.
  };

  const T* x;
  T* y;
  const T* parameters[kParameters];
  const Axis* axes;
  int rank;
  T eps;
};

}  // namespace opsmith
