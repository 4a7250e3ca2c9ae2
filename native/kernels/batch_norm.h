// The data is viewed as (outer, channels, inner).
#pragma once

#include "kernels/problem.h"

namespace opsmith {

// Sums x - centre, or its square, in double. The outer axis is cut into a fixed number of slices,
// which threads can share without changing the order of any sum. A unit is a channel of a slice.
template <class T>
struct ChannelSums {
  const T* x;
  const double* centres;  // (channels)
  double* sums;           // (slices, channels)
  Index outer, channels, inner, slices;
  bool squared;

  template <Isa>
  void run(const Share&) const;
};

// y = (x - mean) * scale + shift, per channel. A unit is an element. `y` may be `x`.
template <class T>
struct ChannelAffine {
  const T *x, *mean, *scale, *shift;
  T* y;
  Index channels, inner;

  template <Isa>
  void run(const Share&) const;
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

  template <Isa>
  void run(const Share&) const;
};

}  // namespace opsmith
