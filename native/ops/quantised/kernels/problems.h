#pragma once

#include "ops/common/kernels/problem.h"
#include "ops/matrix/kernels/epilogue.h"
#include "ops/quantised/kernels/layout.h"

namespace opsmith {

// From floats to stored rows. For 8 bits a unit is a row, and for 4 a span.
struct RoundWeights {
  int bits;
  const float* values;
  Index depth;
  Word* stored;
  bool* is_finite;  // Cleared if a value is not.
};

// Rows of data, in nearly equal tiles. A tile has the first span of each row, then the second, ...
struct RoundedRows {
  static constexpr Index kTileRows = 6;

  int bits;  // Of the weights.
  Index rows, tiles, spans;
  RoundedSpan* memory;
  // What each row's results must be multiplied by: 1, a power of two if it is tiny or huge, or NaN.
  float* factors;
};

// A unit is a tile.
struct RoundData {
  const float* x;
  Index row_step, depth;
  RoundedRows rounded;
};

// y = epilogue(data weights^T). A unit is a tile of data and a panel from each of kStreams equal
// runs of panels, because memory gives more to several streams than to one. Tiles vary fastest.
struct IntegerProduct {
  static constexpr Index kStreams = 2;

  RoundedRows data;
  const Word* panels;
  Index panel_words, outputs;
  Epilogue<float> epilogue;
  float* y;
};

}  // namespace opsmith
