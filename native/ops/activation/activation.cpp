#include "ops/activation/kernels/activation.h"

#include "ops/common/by_rows.h"
#include "ops/common/gradients.h"

namespace opsmith {

constexpr Choices<7> choices(ActivationType) {
  return {"relu", "sigmoid", "tanh", "softrelu", "softsign", "log_sigmoid", "mish"};
}

namespace {

template <class T>
double cost_of(ActivationType type, Index count) {
  return (type == ActivationType::kRelu ? 0.08 : 0.25) * sizeof(T) * count;
}

template <class T>
void activate(const Out& out, const T* x, T* y, Index count, ActivationType type) {
  solve(out, Activation<T>{x, y, type}, count, cost_of<T>(type, count), kElementsTogether);
}

template <class Integer>
void activate_integers(const Tensor& data, ActivationType type, const Out& out) {
  const Integer* x = data.data<Integer>();
  const Index count = data.size();
  const auto transform = [&](auto* y, auto f) {
    parallel_for(out.host, count, count, [=](const Share& share) {
      std::transform(x + share.begin, x + share.end, y + share.begin, f);
    });
  };
  if (type == ActivationType::kRelu) {
    return transform(static_cast<Integer*>(out.allocate(data.shape, data.dtype)),
                     [](Integer value) { return std::max<Integer>(value, 0); });
  }
  double* y = allocate<double>(out, data.shape);
  transform(y, [](Integer value) { return static_cast<double>(value); });
  activate(out, y, y, count, type);
}

void activation(const Numbers& data, ActivationType type, InPlaceOut out) {
  if (!is_float(data.dtype)) {
    // In the order of DType, where a bool is a byte.
    static constexpr decltype(&activate_integers<int>) kByType[] = {
        activate_integers<std::uint8_t>,  activate_integers<std::int8_t>,
        activate_integers<std::int16_t>,  activate_integers<std::int32_t>,
        activate_integers<std::int64_t>,  activate_integers<std::uint8_t>,
        activate_integers<std::uint16_t>, activate_integers<std::uint32_t>,
        activate_integers<std::uint64_t>};
    return kByType[static_cast<int>(data.dtype)](data, type, out);
  }
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    activate(out, data.data<T>(), allocate<T>(out, data.shape), data.size(), type);
  });
}

template <ActivationType kType>
void activation_of_type(const Numbers& data, InPlaceOut out) {
  activation(data, kType, out);
}

void activation_by_rows(const Strided& data, ActivationType type, Out out) {
  solve_by_rows(data, out, cost_of<char>(type, 1), [&](const auto* x, auto* y) {
    return Activation<std::remove_pointer_t<decltype(y)>>{x, y, type};
  });
}

void activation_gradient(const Floats& data, const Floats& grad, ActivationType type, Out out) {
  check_grad(grad, data.shape);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    const ActivationGradient<T> problem{data.data<T>(), grad.data<T>(),
                                        allocate<T>(out, data.shape), type};
    solve(out, problem, data.size(), cost_of<T>(type, data.size()), kElementsTogether);
  });
}

const Registration kActivation =
    register_function<activation>("npx.activation", "data", "act_type", "out");
const Registration kRelu =
    register_function<activation_of_type<ActivationType::kRelu>>("npx.relu", "data", "out");
const Registration kSigmoid =
    register_function<activation_of_type<ActivationType::kSigmoid>>("npx.sigmoid", "data", "out");
const Registration kByRows =
    register_function<activation_by_rows>("npx.activation.by_rows", "data", "act_type", "out");
const Registration kGradient = register_function<activation_gradient>(
    "npx.activation.gradient", "data", "grad", "act_type", "out");

}  // namespace
}  // namespace opsmith
