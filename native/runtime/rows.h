// Finding the rows of a strided array, so that it is read in place.
#pragma once

#include "ffi/value.h"

namespace opsmith {

// All axes but one, innermost first and merged where the strides allow. There is at least one.
struct Rows {
  Index sizes[kMaxRank], strides[kMaxRank];
  int rank;
};

static inline void list_rows(const Tensor& data, int axis, Rows& rows) {
  int rank = 0;
  for (int i = data.shape.count - 1; i >= 0; --i) {
    const Index size = data.shape.values[i], stride = data.byte_strides[i];
    if (i == axis || size == 1) continue;
    if (rank && stride == rows.strides[rank - 1] * rows.sizes[rank - 1]) {
      rows.sizes[rank - 1] *= size;
      continue;
    }
    rows.sizes[rank] = size;
    rows.strides[rank++] = stride;
  }
  if (rank == 0) {
    rows.sizes[0] = 1;
    rows.strides[rank++] = 0;
  }
  rows.rank = rank;
}

// In bytes. Rows are numbered in C order.
static inline Index row_offset(const Rows& rows, Index row) {
  Index bytes = 0;
  for (int i = 0; row > 0; row /= rows.sizes[i++]) bytes += row % rows.sizes[i] * rows.strides[i];
  return bytes;
}

}  // namespace opsmith
