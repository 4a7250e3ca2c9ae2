// The gradient of attention. It computes each block's weights again, from the rows' statistics.
#pragma once

#include "ops/attention/kernels/attention.h"
#include "runtime/rows.h"

namespace opsmith {

// A unit is a group, with one of `row_parts` of its rows and one of `key_parts` of its keys. It
// must hold whole sums: all keys for `dquery`, all rows for `dkey` and `dvalue`. Those are taken in
// the same order however the work is cut. For `dmask`, a unit is a part of every group's keys.
template <class T>
struct AttentionGradient : AttentionInputs {
  const T *result, *grad;
  const RowStatistics<T>* statistics;
  Index row_parts, key_parts;
  // Each is null unless it is wanted. The last starts as zeros, and comes alone.
  T *dquery = nullptr, *dkey = nullptr, *dvalue = nullptr, *dmask = nullptr;
  const Rows* dmask_rows = nullptr;  // Where in it each query has its row, in elements.
};

}  // namespace opsmith
