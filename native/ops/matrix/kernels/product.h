// The methods of a plain matrix product, and how each is cut into units.
#pragma once

#include "ops/matrix/kernels/dense.h"
#include "ops/matrix/kernels/factor.h"

namespace opsmith {

// By dot products, when one factor has too few rows to pay for packing. The other runs along the
// depth, and a unit is a run of kRowsTogether of its rows, in one matrix.
template <class T>
struct ThinProduct {
  static constexpr Index kRowsTogether = 4, kRowsInTurn = 16;
  // So many values of each factor fit the scratch, if they cannot be read in place.
  static constexpr Index kMostPacked = 1 << 19;

  const Product<T>& product;
  bool b_is_large;
  // If so many matrices are interleaved in memory, they take turns: a unit is then kRowsInTurn
  // rows, and units are (group of matrices, rows, matrix).
  Index interleaved;
};

// The same when the large factor runs across the depth. Units are (group of matrices, block of
// their rows). A group takes turns, because it is interleaved in memory.
template <class T>
struct StreamedProduct {
  static constexpr Index kMostSmallRows = 32, kWidest = 2048, kRowsTogether = 64, kLargestGroup = 8;

  const Product<T>& product;
  bool b_is_large;
  Index group, blocks;
};

// A single product, over packed blocks of a. b runs along the depth.
template <class T>
struct RowsProduct {
  const Product<T>& product;
  Blocking blocking;
};

// Over packed blocks of b. Units are (matrix, block of columns, block of rows).
template <class T>
struct ColumnsProduct {
  // Blocks of columns start at multiples of this, which is whole tiles on every ISA.
  static constexpr Index kColumnsTogether = 64;
  static constexpr Index kPackedDepth = 1024 / sizeof(T);

  const Product<T>& product;
  Index packed_depth, column_blocks, row_blocks;
  // Whether the next block of b is fetched meanwhile. It then runs across the depth.
  bool fetches_b;
};

// A tiny product in each lane. These items are the matrices along the innermost axis of the batch,
// or else the rows of a. A unit is kItemsTogether of them.
template <class T>
struct LaneProduct {
  static constexpr Index kItemsTogether = 1024;
  static constexpr Index kMostValues = 256;  // Of an item, in a, in b and in c.

  const Product<T>& product;
  bool by_rows;
  Index items;
};

}  // namespace opsmith
