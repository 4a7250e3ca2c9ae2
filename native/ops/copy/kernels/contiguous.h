#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// A C-contiguous copy of a strided array, seen as planes of rows. A unit is a tile of one plane.
template <class T>
struct ContiguousCopy {
  struct Axis {
    Index size, source_stride, target_stride;  // In elements.
  };

  const T* source;
  T* target;
  const Axis* planes;  // Innermost first.
  int plane_rank;
  Axis rows, columns;
  Index tile_rows, tile_columns;
};

}  // namespace opsmith
