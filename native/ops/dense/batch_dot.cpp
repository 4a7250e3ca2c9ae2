#include "ops/matrix/product.h"

namespace opsmith {
namespace {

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
    // Attention from a few queries: the keys are not worth transposing.
    if (is_dense && min(rows, columns) <= 8 && depth >= 64) {
      return solve_thin<T>(out, {a.data<T>(), b.data<T>(), nullptr, c, rows, columns, depth},
                           batch.product());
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
