// Rotating pairs of a row's elements, by angles that are proportional to the row's position.
#pragma once

#include "ops/common/kernels/problem.h"
#include "runtime/rows.h"

namespace opsmith {

// Some of the axes before the last, as they lie in the data and in the result.
struct RopeAxes {
  Rows in_data, in_result;
  Index count;
};

// Each row has a position, and is one of the `heads` that share it, and so share its sines and
// cosines. A unit is a head in a block of positions.
template <class T>
struct Rope {
  static constexpr Index kPositionsTogether = 16;

  const T* x;  // Only its rows need be contiguous.
  T* y;        // It may be `x`, if that is contiguous.
  const void* position_values;
  DType position_dtype;  // int64, uint64 or float64.
  const RopeAxes &positions, &heads;
  Index width;
  double base;
  bool is_interleaved, is_backwards;
};

}  // namespace opsmith
