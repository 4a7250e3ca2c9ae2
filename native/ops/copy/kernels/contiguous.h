#pragma once

#include "ffi/value.h"
#include "ops/common/kernels/problem.h"

namespace opsmith {

// A C-contiguous copy of a strided array, seen as planes of rows. A unit is a tile of one plane.
// T only has the size of the source's elements.
template <class T>
struct ContiguousCopy {
  struct Axis {
    Index size, source_stride, target_stride;  // In elements.
  };

  const T* source;
  char* target;
  DType from, to;
  Index target_item_bytes;
  const Axis* planes;  // Innermost first.
  int plane_rank;
  Axis rows, columns;
  Index tile_rows, tile_columns;
};

}  // namespace opsmith
