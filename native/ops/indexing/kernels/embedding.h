#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// A unit is a row r of the table. It becomes the sum of the rows of `grad` that are listed in
// `uses`, from `starts[r]` up to `starts[r + 1]`, added in that order.
template <class T>
struct EmbeddingGradient {
  const T* grad;
  const Index *starts, *uses;
  T* table;
  Index width;
};

}  // namespace opsmith
