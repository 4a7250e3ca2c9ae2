// An elementwise problem on an array with gaps between its rows, such as half of a gated layer.
#pragma once

#include "ops/common/operator.h"
#include "runtime/rows.h"

namespace opsmith {

// `make(x, y)` gives the problem for a run of elements, and `cycles` is the cost of each byte.
template <class Make>
void solve_by_rows(const Tensor& data, const Out& out, double cycles, bool flushes, Make make) {
  const Index bytes = item_size(data.dtype);
  require(is_float(data.dtype) && bytes >= 4 && data.rank() >= 1 &&
              data.byte_strides[data.rank() - 1] == bytes,
          "data must be contiguous rows of float32 or float64");
  const Index width = data.shape[data.rank() - 1], count = data.size();
  Rows rows;
  list_rows(data, data.rank() - 1, rows);
  const Isa isa = active_isa;
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const y = allocate<T>(out, data.shape);
    const double cost = cycles * bytes * count;
    const FlushToZero flush(cost, flushes);
    parallel_for(out.host, count, cost, [&](const Share& share) {
      Index offset = 0, left = 0;  // Finding a row takes divisions, so its neighbours are counted.
      for (Index row = share.begin / width, at = row * width; at < share.end; ++row, at += width) {
        if (left == 0) {
          offset = row_offset(rows, row);
          left = rows.sizes[0] - row % rows.sizes[0];
        }
        const auto* x = reinterpret_cast<const T*>(data.data<char>() + offset);
        offset += rows.strides[0];
        --left;
        const Range run{max(share.begin - at, 0), min(share.end - at, width)};
        run_on(isa, make(x, y + at), {run, share.scratch});
      }
    });
  });
}

}  // namespace opsmith
