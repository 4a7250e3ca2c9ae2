#include "ops/dense/operand.h"

namespace opsmith {
namespace {

Shape broadcast_batch(const Matrix& a, const Matrix& b) {
  Shape batch;
  for (int back = max(a.rank(), b.rank()); back > 2; --back) {
    const Index of_a = back > a.rank() ? 1 : a.shape[a.rank() - back];
    const Index of_b = back > b.rank() ? 1 : b.shape[b.rank() - back];
    require(of_a == of_b || of_a == 1 || of_b == 1, "the leading axes of a of shape ", a.shape,
            " and b of shape ", b.shape, " must broadcast together");
    batch.add(of_a == 1 ? of_b : of_a);
  }
  return batch;
}

// Innermost first, and joined where the steps of both allow.
void list_batch_axes(Dims batch, const MatrixOperand& a, const MatrixOperand& b, BatchAxis* axes) {
  BatchAxis* last = nullptr;
  for (int i = batch.count - 1; i >= 0; --i) {
    if (batch[i] == 1) continue;
    const BatchAxis axis{batch[i], a.batch_step(batch.count - i), b.batch_step(batch.count - i)};
    if (last && axis.a_step == last->a_step * last->size &&
        axis.b_step == last->b_step * last->size) {
      last->size *= axis.size;
    } else {
      *(last = axes++) = axis;
    }
  }
}

// With one b for all, matrices of a that follow each other like rows are one tall matrix.
template <class T>
void stack_rows(Product<T>& p) {
  const BatchAxis axis = *p.batch_axes;
  const bool is_stacked =
      p.a.count == 1 ? axis.a_step >= p.depth : axis.a_step == p.a.count * p.a.step;
  if (!runs_along_depth(p.a) || !is_stacked) return;
  if (p.a.count == 1) p.a.step = axis.a_step;
  p.a.count *= axis.size;
  p.batch /= axis.size;
  ++p.batch_axes;
}

void batch_dot(const Matrix& a, const Matrix& b, bool transpose_a, bool transpose_b, Out out) {
  require(a.rank() >= 2, "a must have at least 2 axes, got shape ", a.shape);
  require(b.rank() >= 2, "b must have at least 2 axes, got shape ", b.shape);
  const int in_a = a.rank() - 2, in_b = b.rank() - 2;  // Where the matrices' axes start.
  Shape shape = broadcast_batch(a, b);
  const Dims batch = shape;
  const Index rows = a.shape[in_a + transpose_a], depth = a.shape[in_a + !transpose_a];
  const Index columns = b.shape[in_b + !transpose_b];
  require(b.shape[in_b + transpose_b] == depth, "b of shape ", b.shape,
          transpose_b ? ", transposed," : "", " must have as many rows as a of shape ", a.shape,
          transpose_a ? ", transposed," : "", " has columns");

  shape.add(rows).add(columns);
  const DType dtype = common_dtype(a, b);
  if (depth == 0) return void(allocate_zeros(out, shape, dtype));
  with_float_type(dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const c = allocate<T>(out, shape);
    if (Dims(shape).product() == 0) return;
    const MatrixOperand left(a, in_a, in_a + 1, a.shape[in_a], a.shape[in_a + 1], out);
    const MatrixOperand right(b, in_b, in_b + 1, b.shape[in_b], b.shape[in_b + 1], out);
    BatchAxis axes[kMaxRank];
    list_batch_axes(batch, left, right, axes);
    Product<T> product{
        left.factor(transpose_a), right.factor(!transpose_b), depth, {}, c, batch.product(), axes};
    if (product.batch > 1 && b.size() == depth * columns) stack_rows(product);
    run_product(out, product);
  });
}

const Registration kBatchDot =
    register_function<batch_dot>("npx.batch_dot", "a", "b", "transpose_a", "transpose_b", "out");

}  // namespace
}  // namespace opsmith
