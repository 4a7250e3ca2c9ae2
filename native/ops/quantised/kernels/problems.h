#pragma once

#include "ops/common/kernels/problem.h"
#include "ops/matrix/kernels/epilogue.h"
#include "ops/quantised/kernels/layout.h"
#include "runtime/byte_dot.h"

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

  IntegerFormat format;      // Of the weights.
  ByteDot dot;               // What will multiply them.
  Index rows, tiles, spans;  // Each term of a span counts as one.
  RoundedSpan* memory;
  // What each row's results must be multiplied by: 1, a power of two if it is tiny or huge, or NaN.
  float* factors;
  float* sums;  // Of each row's rounded values, if whole rows of weights have zero points.
};

// A unit is a tile.
struct RoundData {
  const float* x;
  Index row_step, depth;
  RoundedRows rounded;
};

// y = epilogue(data weights^T). A unit is a tile of data and `streams` panels. Tiles vary fastest.
struct IntegerProduct {
  static constexpr Index kMostStreams = 4;

  RoundedRows data;
  const Word* panels;
  Index panel_words, outputs, streams;
  Epilogue<float> epilogue;
  float* y;
};

}  // namespace opsmith
