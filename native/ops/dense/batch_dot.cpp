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
    const ProductShape sizes{batch.product(), rows, columns, depth, transpose_a, transpose_b};
    run_product<T>(out, {sizes, a.data<T>(), b.data<T>(), {}, c}, choose_product<T>(sizes));
  });
}

const Registration kBatchDot =
    register_function<batch_dot>("npx.batch_dot", "a", "b", "transpose_a", "transpose_b", "out");

}  // namespace
}  // namespace opsmith
