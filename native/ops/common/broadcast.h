// Operands of the data's rank, each of whose sizes is the data's or 1.
#pragma once

#include "runtime/rows.h"

namespace opsmith {

inline bool broadcasts(Dims shape, Dims full) {
  if (shape.count != full.count) return false;
  for (int i = 0; i < full.count; ++i) {
    if (shape[i] != 1 && shape[i] != full[i]) return false;
  }
  return true;
}

// Lists where a contiguous operand has its part for each row of the data, and returns its stride
// along `axis`. All is counted in elements. With an axis of -1, each element is a row.
inline Index list_broadcast_rows(Dims shape, Dims full, int axis, Rows& rows) {
  Index strides[kMaxRank], step = 1;
  for (int i = shape.count - 1; i >= 0; step *= shape[i--]) strides[i] = shape[i] == 1 ? 0 : step;
  list_rows({nullptr, full, strides, DType::kBool}, axis, rows);
  return axis < 0 || axis >= shape.count ? 0 : strides[axis];
}

}  // namespace opsmith
