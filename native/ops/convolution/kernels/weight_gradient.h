#pragma once

#include "ops/convolution/kernels/convolution.h"

namespace opsmith {

// The gradient of a channels-first convolution's weights: a sum over the whole batch's windows.
// Those are cut into slices by the shapes alone, so the sum's order never depends on the threads.
// Units are (slice, group, block of filters, block of a filter's weights).
template <class T>
struct WeightGradient : ConvolutionShape {
  static constexpr Index kMostFilters = 256, kMostDepth = 288, kFiltersTogether = 64;

  const T *x, *grad;
  T* sums;                // (slices, groups * filters, channels * taps)
  bool by_tiles = false;  // Or else by dot products.
  Index slices = 1, filter_blocks = 1, depth_blocks = 1;
};

// The same with one channel in a group, by the stencil. Units are (slice, group).
inline constexpr Index kMostStencilFilters = 5;

template <class T>
struct DepthwiseGradient : WeightGradient<T> {};

// The same with an image per vector lane, for planes too small to fill the vectors. Units are
// (slice of the batch, run of groups).
template <class T>
struct BatchLaneGradient : WeightGradient<T> {
  Index run;
};

}  // namespace opsmith
