#include "ops/dense/operand.h"

namespace opsmith {
namespace {

// Innermost first, and joined where the steps of both allow.
void list_batch_axes(Dims batch, const MatrixOperand& a, const MatrixOperand& b, BatchAxis* axes) {
  BatchAxis* last = nullptr;
  for (int i = batch.count - 1; i >= 0; --i) {
    if (batch[i] == 1) continue;
    const BatchAxis axis{batch[i], a.step(i), b.step(i)};
    if (last && axis.a_step == last->a_step * last->size &&
        axis.b_step == last->b_step * last->size) {
      last->size *= axis.size;
    } else {
      *(last = axes++) = axis;
    }
  }
}

void batch_dot(const Matrix& a, const Matrix& b, bool transpose_a, bool transpose_b, Out out) {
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
  const DType dtype = common_dtype(a, b);
  if (depth == 0) return void(allocate_zeros(out, shape, dtype));
  with_float_type(dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const c = allocate<T>(out, shape);
    if (Dims(shape).product() == 0) return;
    const MatrixOperand left(a, rank - 2, rank - 1, a.shape[rank - 2], a.shape[rank - 1], out);
    const MatrixOperand right(b, rank - 2, rank - 1, b.shape[rank - 2], b.shape[rank - 1], out);
    BatchAxis axes[kMaxRank];
    list_batch_axes(batch, left, right, axes);
    run_product<T>(out, {left.factor(transpose_a),
                         right.factor(!transpose_b),
                         depth,
                         {},
                         c,
                         batch.product(),
                         axes});
  });
}

const Registration kBatchDot =
    register_function<batch_dot>("npx.batch_dot", "a", "b", "transpose_a", "transpose_b", "out");

}  // namespace
}  // namespace opsmith
