#include "kernels/dense.h"

#include "kernels/dense_block.h"
#include "kernels/dot.h"

namespace opsmith {
namespace {

// The larger operand streams through once, against the whole of the smaller.
template <class T>
struct ThinProduct {
  const ThinDense<T>& p;
  const bool weight_is_large = p.outputs >= p.rows;
  const Index large_rows = max(p.outputs, p.rows), small_rows = min(p.outputs, p.rows);
  const Index tiles = ceil_div(small_rows, 3);
  // Only a strip's first tile reads new memory. So that the bus is not idle during the others,
  // each tile fetches its part of the next strip.
  const Index fetch_step = ceil_div(ThinDense<T>::kRowsTogether * kVectorBytes, tiles);

  template <int kLarge, int kSmall>
  void tile(Index large, Index small) const {
    constexpr Index kDepthPerPoll = 1 << 20;
    const T* a = (weight_is_large ? p.weight : p.x) + large * p.depth;
    const T* b = (weight_is_large ? p.x : p.weight) + small * p.depth;
    double totals[kLarge][kSmall] = {};
    const char* next_strip = reinterpret_cast<const char*>(a + kLarge * p.depth);
    const Ahead ahead{next_strip + small / 3 * (p.depth / kLanes<T>)*fetch_step, fetch_step};
    for (Index k = 0; k < p.depth && !(k && cancelled()); k += kDepthPerPoll) {
      const Index length = min(kDepthPerPoll, p.depth - k);
      if (tiles > 1) {
        add_dot_products(a + k, b + k, p.depth, length, totals, ahead);
      } else {
        add_dot_products(a + k, b + k, p.depth, length, totals);
      }
    }
    for (int i = 0; i < kLarge; ++i) {
      for (int j = 0; j < kSmall; ++j) {
        const Index output = weight_is_large ? large + i : small + j;
        const Index row = weight_is_large ? small + j : large + i;
        p.y[row * p.outputs + output] = totals[i][j] + (p.bias ? p.bias[output] : 0);
      }
    }
  }

  template <int kLarge>
  void strip(Index large) const {
    Index small = 0;
    for (; small + 3 <= small_rows; small += 3) tile<kLarge, 3>(large, small);
    if (small_rows - small == 2) tile<kLarge, 2>(large, small);
    if (small_rows - small == 1) tile<kLarge, 1>(large, small);
  }
};

template <class T>
void thin_dense(const ThinDense<T>& p, const Share& share) {
  constexpr int kTogether = ThinDense<T>::kRowsTogether;
  const ThinProduct<T> product{p};
  const Index end = min(share.end * kTogether, product.large_rows);
  Index large = share.begin * kTogether;
  for (; large + kTogether <= end; large += kTogether) product.template strip<kTogether>(large);
  for (; large < end; ++large) product.template strip<1>(large);
}

template <class T>
void blocked_dense(const BlockedDense<T>& p, const Share& share) {
  const auto [blocks, parts] = p.blocking;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Range rows = split(p.rows, blocks, unit / parts, kNR<T>);
    const Range outputs = split(p.outputs, parts, unit % parts, kMR);
    if (size(rows) == 0) continue;
    const auto read = [&](Range columns) {
      return Rows<T>{p.x + rows.begin * p.depth + columns.begin, p.depth};
    };
    multiply_dense_block(size(rows), read, p.weight + outputs.begin * p.depth,
                         p.bias ? p.bias + outputs.begin : nullptr, size(outputs), p.depth,
                         p.y + rows.begin * p.outputs + outputs.begin, p.outputs,
                         Arena(share.scratch));
  }
}

}  // namespace

OPSMITH_KERNEL(ThinDense, thin_dense);
OPSMITH_KERNEL(BlockedDense, blocked_dense);

}  // namespace opsmith
