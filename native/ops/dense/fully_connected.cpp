#include "ops/dense/operand.h"
#include "ops/matrix/epilogue.h"

namespace opsmith {
namespace {

void fully_connected(const Matrix& x, const Matrix& weight, const Bias& bias,
                     std::optional<bool> no_bias, std::optional<Index> num_hidden, bool flatten,
                     Out out) {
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

  with_float_type(bias ? bias->dtype : common_dtype(x, weight), [&](auto zero) {
    using T = decltype(zero);
    T* y = allocate<T>(out, Shape().add(batch).add(outputs));
    const Index rows = batch.product();
    if (rows == 0 || outputs == 0) return;
    const MatrixOperand a(x, 0, batch.count, rows, depth, out),
        b(weight, 0, 1, outputs, depth, out);
    run_product<T>(out, {a.factor(), b.factor(), depth, epilogue_of<T>(bias), y});
  });
}

const Registration kFullyConnected = register_function<fully_connected>(
    "npx.fully_connected", "x", "weight", "bias", "no_bias", "num_hidden", "flatten", "out");

}  // namespace
}  // namespace opsmith
