#pragma once

#include "kernels/dense.h"
#include "ops/blocking.h"
#include "ops/common.h"

namespace opsmith {

template <class T>
void solve_dense(const Out& out, const Dense<T>& p) {
  const Index small = min(p.rows, p.outputs), large = max(p.rows, p.outputs);
  if (small == 0) return;
  const double products = static_cast<double>(p.rows) * p.outputs * p.depth;
  // A dot product ends in a sum across lanes, which only a long one pays for.
  // Only the dot products fetch ahead, which counts where the large operand outgrows L2.
  const bool is_streamed = p.depth >= 256 && large * p.depth * sizeof(T) >= 512 << 10;
  if (small < (p.depth < 64 ? 4 : is_streamed ? 24 : 14) || products < 512) {
    constexpr Index kTogether = ThinDense<T>::kRowsTogether;
    const double cost = kProductCost<T> * (products + 2.0 * large * p.depth) + 6.0 * small * large;
    return solve(out, ThinDense<T>{p}, ceil_div(large, kTogether), cost);
  }
  const double cost = kProductCost<T> * products + 0.5 * small * large;
  const Blocking blocking = plan_blocks(1, p.rows, kDenseBlock, p.outputs, cost);
  solve(out, BlockedDense<T>{p, blocking}, blocking.blocks * blocking.parts, cost);
}

}  // namespace opsmith
