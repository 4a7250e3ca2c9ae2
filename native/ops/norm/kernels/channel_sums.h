// Sums over each channel of data that is viewed as (outer, channels, inner).
#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// What is summed, where d = x - centre.
enum class ChannelTerms {
  kValues,      // x
  kDeviations,  // d, d * d
  kRectified,   // dy * min(x, 0)
  kAffine,      // dy, dy * d
  kMoments,     // dy, dy * d, d, d * d
};

static constexpr int count_of(ChannelTerms terms) {
  if (terms == ChannelTerms::kValues || terms == ChannelTerms::kRectified) return 1;
  return terms == ChannelTerms::kMoments ? 4 : 2;
}

// Sums over each channel, in double. A channel's outer * inner elements are cut into slices, and a
// unit is a channel of a slice.
template <class T>
struct ChannelSums {
  const T *x, *dy;   // kValues and kDeviations have no dy.
  const T* centres;  // (channels). Not used where there is one term.
  double* sums;      // (slices, terms, channels), and zero at first.
  // If not null, kAffine also writes dx = dy * scale, while it has dy at hand.
  const T* scales;
  T* dx;
  Index outer, channels, inner, slices;
  ChannelTerms terms;
};

}  // namespace opsmith
