#include "kernels/matrix_product.h"
#include "ops/dense.h"

namespace opsmith {
namespace {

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

void batch_dot(const Floats& a, const Floats& b, bool transpose_a, bool transpose_b, Out out) {
  const int rank = a.rank();
  require(rank >= 2, "a must have at least 2 axes, got shape ", a.shape);
  const Dims batch = a.shape.slice(0, rank - 2);
  require(b.rank() == rank && b.shape.slice(0, rank - 2) == batch,
          "b must have the leading axes of a of shape ", a.shape, " and 2 more, got shape ",
          b.shape);
  const Index rows = a.shape[rank - 2 + transpose_a], depth = a.shape[rank - 1 - transpose_a];
  const Index columns = b.shape[rank - 1 - transpose_b];
  require(b.shape[rank - 2 + transpose_b] == depth, "b of shape ", b.shape,
          transpose_b ? ", transposed," : "", " must have as many rows as a of shape ", a.shape,
          transpose_a ? ", transposed," : "", " has columns");

  Shape shape;
  shape.add(batch).add(rows).add(columns);
  if (depth == 0) return void(allocate_zeros(out, shape, a.dtype));
  with_float_type(a.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const c = allocate<T>(out, shape);
    if (Dims(shape).product() == 0) return;
    // A single column is stored as its transpose is, and dot products suit it.
    const bool is_dense = (!transpose_a || rows == 1) && (transpose_b || columns == 1);
    if (is_dense && batch.product() == 1) {
      return solve_dense<T>(out, {a.data<T>(), b.data<T>(), nullptr, c, rows, columns, depth});
    }
    solve_product<T>(out,
                     {a.data<T>(), b.data<T>(), c, rows, columns, depth, transpose_a, transpose_b},
                     batch.product());
  });
}

const Registration kBatchDot =
    register_function<batch_dot>("npx.batch_dot", "a", "b", "transpose_a", "transpose_b", "out");

}  // namespace
}  // namespace opsmith
