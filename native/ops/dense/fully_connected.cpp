#include "ops/dense/operand.h"
#include "ops/matrix/epilogue.h"
#include "ops/matrix/prepared.h"
#include "ops/quantised/product.h"

namespace opsmith {
namespace {

void fully_connected(const Matrix& x, const OrWeight<Matrix>& weight, const Bias& bias,
                     std::optional<bool> no_bias, std::optional<Index> num_hidden, bool flatten,
                     Out out, const std::optional<ActivationType>& activation,
                     const std::optional<Floats>& residual) {
  require(x.rank() >= 1, "x must have at least 1 axis, got shape ", x.shape);
  require(weight.rank() == 2, "weight must have shape (num_hidden, features), got ", weight.shape);
  const Index outputs = weight.shape[0];
  require(num_hidden.value_or(outputs) == outputs, "num_hidden is ", num_hidden.value_or(0),
          ", but weight has shape ", weight.shape);
  check_bias(bias, no_bias, outputs);
  const Dims batch = x.shape.slice(0, flatten ? 1 : x.rank() - 1);
  const Index depth = x.shape.slice(batch.count, x.rank()).product();
  require(depth == weight.shape[1], "weight of shape ", weight.shape, " expects ", weight.shape[1],
          " features, but x of shape ", x.shape, " has ", depth,
          flatten ? " with flatten=True" : " on its last axis");

  Shape shape;
  const Fused fused{activation, residual};
  fused.check(shape.add(batch).add(outputs));

  const DType dtype = bias ? bias->dtype : residual ? residual->dtype : common_dtype(x, weight);
  with_float_type(dtype, [&](auto zero) {
    using T = decltype(zero);
    T* y = allocate<T>(out, shape);
    const Index rows = batch.product();
    if (rows == 0 || outputs == 0) return;
    const MatrixOperand a(x, 0, batch.count, rows, depth, out);
    const Epilogue<T> epilogue = epilogue_of(bias, fused, y);
    if (weight.prepared && integer_format(weight.prepared->format())) {
      return run_integer_product(out, a.factor(), *weight.prepared, epilogue, y);
    }
    if (weight.prepared) {
      return run_prepared_product(out, a.factor(), *weight.prepared, depth, epilogue, y);
    }
    const MatrixOperand b(weight, 0, 1, outputs, depth, out);
    run_product<T>(out, {a.factor(), b.factor(), depth, epilogue, y});
  });
}

const Registration kFullyConnected =
    register_function<fully_connected>("npx.fully_connected", "x", "weight", "bias", "no_bias",
                                       "num_hidden", "flatten", "out", "activation", "residual");

}  // namespace
}  // namespace opsmith
