// The blocks in which dense layers and convolutions are computed.
#pragma once

#include "ops/common/kernels/problem.h"
#include "ops/matrix/kernels/epilogue.h"

namespace opsmith {

// How a matrix product is cut into units: by blocks of positions (rows or pixels), and within
// each by parts of the filters.
struct Blocking {
  Index blocks, parts;
};

// Rows of x, or pixels in a channels-last layout, that are packed together.
inline constexpr Index kDenseBlock = 64;

}  // namespace opsmith
