#pragma once

#include "ops/common/kernels/problem.h"
#include "ops/matrix/kernels/epilogue.h"

namespace opsmith {

// y = epilogue(x weight^T), with x of (rows, depth) and weight of (outputs, depth).
template <class T>
struct Dense {
  const T *x, *weight;
  Epilogue<T> epilogue;
  T* y;
  Index rows, outputs, depth;
};

// By dot products, when one operand has too few rows to pay for packing. A unit is a run of
// kRowsTogether rows of the other one, in each of a batch of such products.
template <class T>
struct ThinDense : Dense<T> {
  static constexpr Index kRowsTogether = 4;
};

// How a matrix product is cut into units: by blocks of positions (rows or pixels), and within
// each by parts of the filters.
struct Blocking {
  Index blocks, parts;
};

// Rows of x, or pixels in a channels-last layout, that are packed together.
inline constexpr Index kDenseBlock = 64;

template <class T>
struct BlockedDense : Dense<T> {
  Blocking blocking;
};

}  // namespace opsmith
