#pragma once

#include "ops/common/kernels/problem.h"
#include "ops/matrix/kernels/epilogue.h"

namespace opsmith {

// For each of a batch, c = a b with c of (rows, columns). An operand may be stored transposed.
struct ProductShape {
  Index batch, rows, columns, depth;
  bool transpose_a, transpose_b;
};

template <class T>
struct Product : ProductShape {
  const T *a, *b;
  Epilogue<T> epilogue;  // Each column is a filter.
  T* c;
};

// Over packed blocks of b. Units are (batch, block of columns, block of rows).
template <class T>
struct MatrixProduct : Product<T> {
  // Blocks of columns start at multiples of this, which is whole tiles on every ISA.
  static constexpr Index kColumnsTogether = 64;
  static constexpr Index kPackedDepth = 1024 / sizeof(T);

  // Whether b is instead read in place, a few of its rows at a time. It is then not transposed, as
  // a layer's weight is, and so there is no epilogue.
  bool streams;
  Index column_blocks, row_blocks;
};

}  // namespace opsmith
