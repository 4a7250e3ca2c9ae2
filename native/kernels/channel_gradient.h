// Gradients of operators with a parameter per channel. The data is viewed as (outer, channels,
// inner).
#pragma once

#include "kernels/problem.h"

namespace opsmith {

// What is summed, where d = x - centre.
enum class ChannelTerms {
  kRectified,  // dy * min(x, 0)
  kAffine,     // dy, dy * d
  kMoments,    // dy, dy * d, d, d * d
};

static constexpr int count_of(ChannelTerms terms) { return 1 << static_cast<int>(terms); }

// Sums over each channel, in double. A channel's outer * inner elements are cut into slices, and a
// unit is a channel of a slice.
template <class T>
struct ChannelGradientSums {
  const T *x, *dy;
  const T* centres;  // (channels). Not used by kRectified.
  double* sums;      // (slices, terms, channels), and zero at first.
  // If not null, kAffine also writes dx = dy * scale, while it has dy at hand.
  const T* scales;
  T* dx;
  Index outer, channels, inner, slices;
  ChannelTerms terms;

  template <Isa>
  void run(const Share&) const;
};

// dx = (dy - shift - (x - mean) * inverse * slope) * scale, per channel. A unit is an element.
template <class T>
struct BatchNormGradient {
  enum Parameter { kMean, kInverse, kSlope, kShift, kScale, kParameters };

  const T *x, *dy;
  const T* parameters;  // (kParameters, channels)
  T* dx;
  Index channels, inner;

  template <Isa>
  void run(const Share&) const;
};

}  // namespace opsmith
