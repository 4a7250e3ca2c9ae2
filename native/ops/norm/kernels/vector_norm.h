#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// The norms of slices of the middle axis: from x of (outer, count, inner) to y of
// (outer, slices, inner). Units are (outer, slice, strip of the inner axis).
template <class T>
struct SliceNorms {
  static constexpr Index kStripWidth = 64;

  const T* x;
  double* y;
  Index count, inner, slice_length, slices, strips;
  bool is_euclidean;
};

}  // namespace opsmith
