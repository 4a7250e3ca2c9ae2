#pragma once

#include "ops/common/kernels/problem.h"
#include "ops/spatial/kernels/window.h"

namespace opsmith {

// The gradient of a channels-first convolution's weights: a sum over the whole batch's windows.
// Those are cut into slices by the shapes alone, so the sum's order never depends on the threads.
// Units are (slice, group, block of filters, block of a filter's weights).
template <class T>
struct WeightGradient {
  const T *x, *grad;
  T* sums;  // (slices, groups * filters, channels * taps)
  Index batch, groups;
  Index channels, filters;  // In one group.
  Window window;
  Index slices, filter_blocks, depth_blocks;

  // Fewer filters would leave most of a vector unused, so they take dot products.
  static constexpr Index kLeastTiledFilters = 6;
  static constexpr Index kMostFilters = 256, kMostDepth = 288, kFiltersTogether = 64;
};

// The same with one channel in a group, by the stencil. Units are (slice, group).
template <class T>
struct DepthwiseGradient : WeightGradient<T> {};

// Turns (matrices, rows, columns) into (matrices, columns, rows). Units are (matrix, block of
// rows).
template <class T>
struct Transposition {
  const T* source;
  T* target;
  Index rows, columns;

  static constexpr Index kRowsTogether = 64;
};

}  // namespace opsmith
