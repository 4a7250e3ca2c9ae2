#include "kernels/activation.h"

#include <cstring>

#include "ops/common.h"

namespace opsmith {

constexpr Choices<7> choices(ActivationType) {
  return {"relu", "sigmoid", "tanh", "softrelu", "softsign", "log_sigmoid", "mish"};
}

namespace {

void activate(const Tensor& data, ActivationType type, const Out& out) {
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Index count = data.size();
    const double cost = (type == ActivationType::kRelu ? 0.08 : 0.25) * sizeof(T) * count;
    solve(out, Activation<T>{data.data<T>(), allocate<T>(out, data.shape), type}, count, cost,
          kElementsTogether);
  });
}

void activation(const Floats& data, ActivationType type, InPlaceOut out) {
  activate(data, type, out);
}

template <class Integer>
void integer_relu(const Tensor& data, const Out& out) {
  const Integer* x = data.data<Integer>();
  auto* y = static_cast<Integer*>(out.allocate(data.shape, data.dtype));
  parallel_for(out.host, data.size(), 0.5 * data.size(), [=](const Share& share) {
    std::transform(x + share.begin, x + share.end, y + share.begin,
                   [](Integer value) { return std::max<Integer>(value, 0); });
  });
}

void relu(const Numbers& data, InPlaceOut out) {
  switch (data.dtype) {
    case DType::kInt8:
      return integer_relu<std::int8_t>(data, out);
    case DType::kInt16:
      return integer_relu<std::int16_t>(data, out);
    case DType::kInt32:
      return integer_relu<std::int32_t>(data, out);
    case DType::kInt64:
      return integer_relu<std::int64_t>(data, out);
    case DType::kFloat32:
    case DType::kFloat64:
      return activate(data, ActivationType::kRelu, out);
    default:  // Nothing is negative.
      std::memmove(out.allocate(data.shape, data.dtype), data.memory,
                   data.size() * item_size(data.dtype));
  }
}

const Registration kActivation =
    register_function<activation>("npx.activation", "data", "act_type", "out");
const Registration kRelu = register_function<relu>("npx.activation.relu", "data", "out");

}  // namespace
}  // namespace opsmith
