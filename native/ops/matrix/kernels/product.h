#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// For each of a batch, c = a b with c of (rows, columns). An operand may be stored transposed.
// Units are (batch, block of columns, block of rows).
template <class T>
struct MatrixProduct {
  const T *a, *b;
  T* c;
  Index rows, columns, depth;
  bool transpose_a, transpose_b;
  const T* bias = nullptr;  // One for each column, or null.
  bool streams = false;     // Whether b is read in place, a few of its rows at a time.
  Index column_blocks = 1, row_blocks = 1;

  // Blocks of columns start at multiples of this, which is whole tiles on every ISA.
  static constexpr Index kColumnsTogether = 64;

  static constexpr Index kPackedDepth = 1024 / sizeof(T);
};

}  // namespace opsmith
