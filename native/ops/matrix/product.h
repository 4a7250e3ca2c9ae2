// Choosing among the kernels of a plain matrix product.
#pragma once

#include "ops/matrix/kernels/dense.h"
#include "ops/matrix/kernels/product.h"
#include "ops/matrix/blocking.h"
#include "ops/common/operator.h"

namespace opsmith {

template <class T>
void solve_product(const Out& out, MatrixProduct<T> p, Index batch) {
  const double outputs = static_cast<double>(batch) * p.rows * p.columns;
  const double cost =
      kProductCost<T> * outputs * p.depth * (1 + 6.0 / p.rows) + 0.3 * outputs + 100.0 * batch;
  const Index threads = threads_for(cost);
  // For so few rows, b is not worth copying. Streaming sums in shorter blocks, so not a deep one.
  p.streams = p.rows <= 4 && p.depth <= 8192 && !p.transpose_b;
  // The packed part of b fills half of a small L2 cache, so a shallow product takes more columns.
  const Index widest = p.streams ? 2048 : clamp(256 * p.kPackedDepth / p.depth, 256, 2048);
  p.column_blocks = ceil_div(p.columns, widest);
  if (batch * p.column_blocks < 4 * threads) {
    const Index most = ceil_div(p.columns, 2 * p.kColumnsTogether);
    p.column_blocks = min(round_up(p.column_blocks, threads), max(most, p.column_blocks));
  }
  const Index strips = batch * p.column_blocks;
  p.row_blocks = max(filter_parts(strips, p.rows, 24, cost), ceil_div(p.rows, 2048));
  solve(out, p, strips * p.row_blocks, cost);
}

template <class T>
void solve_thin(const Out& out, const Dense<T>& p, Index batch) {
  const double small = min(p.rows, p.outputs);
  const Index large = max(p.rows, p.outputs);
  const double cost = batch * large * (kProductCost<T> * (small + 2) * p.depth + 6 * small);
  solve(out, ThinDense<T>{p}, batch * ceil_div(large, ThinDense<T>::kRowsTogether), cost);
}

template <class T>
void solve_dense(const Out& out, const Dense<T>& p) {
  const Index small = min(p.rows, p.outputs), large = max(p.rows, p.outputs);
  if (small == 0) return;
  const double products = static_cast<double>(p.rows) * p.outputs * p.depth;
  // A dot product ends in a sum across lanes, which only a long one pays for.
  const bool wastes_lanes = small < 24 && 4 * small < 3 * round_up(small, 2 * active_lanes<T>());
  if (small < (p.depth < 64 ? 4 : 14) || (p.depth >= 128 && wastes_lanes) || products < 512) {
    return solve_thin(out, p, 1);
  }
  // The lanes run along the rows, which transposes x and y, or along the outputs, which transposes
  // the weights and passes over y for each block of the depth.
  const double along_outputs = lane_waste<T>(p.outputs) * (1 + 2 * kTransposeCost / p.rows) +
                               (p.depth > MatrixProduct<T>::kPackedDepth ? 0.05 : 0);
  const double along_rows =
      lane_waste<T>(p.rows) * (1 + kTransposeCost / p.outputs + 2 * kTransposeCost / p.depth);
  if (along_outputs < along_rows) {
    return solve_product<T>(
        out, {p.x, p.weight, p.y, p.rows, p.outputs, p.depth, false, true, p.bias}, 1);
  }
  const double cost = kProductCost<T> * products + 0.5 * small * large;
  const Blocking blocking = plan_blocks(1, p.rows, kDenseBlock, p.outputs, cost);
  solve(out, BlockedDense<T>{p, blocking}, blocking.blocks * blocking.parts, cost);
}

}  // namespace opsmith
