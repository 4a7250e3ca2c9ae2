#include "ops/activation/kernels/leaky_relu.h"

#include <vector>

#include "ops/activation/by_rows.h"
#include "ops/common/broadcast.h"
#include "ops/norm/channels.h"

namespace opsmith {

enum class LeakyType { kLeaky, kGelu, kGeluErf, kGeluTanh, kElu, kSelu, kPrelu, kRrelu };

constexpr Choices<8> choices(LeakyType) {
  return {"leaky", "gelu", "gelu_erf", "gelu_tanh", "elu", "selu", "prelu", "rrelu"};
}

namespace {

constexpr double kSeluAlpha = 1.6732632423543772, kSeluGain = 1.0507009873554805;

struct Curve {
  LeakyCurve kind;
  double slope = 0, gain = 1;

  double cycles_per_byte() const { return kind == LeakyCurve::kLinear ? 0.08 : 0.35; }

  template <class T>
  LeakyRelu<T> problem(const T* x, T* target) const {
    return {x,       nullptr, target, kind, static_cast<T>(slope), static_cast<T>(gain),
            nullptr, nullptr};
  }
};

Curve curve_of(LeakyType type, double slope, double lower_bound, double upper_bound) {
  switch (type) {
    case LeakyType::kGelu:
    case LeakyType::kGeluErf:
      return {LeakyCurve::kGeluErf};
    case LeakyType::kGeluTanh:
      return {LeakyCurve::kGeluTanh};
    case LeakyType::kElu:
      return {LeakyCurve::kExponential, slope};
    case LeakyType::kSelu:
      return {LeakyCurve::kExponential, kSeluAlpha * kSeluGain, kSeluGain};
    case LeakyType::kRrelu:
      require(lower_bound <= upper_bound, "lower_bound must be at most upper_bound, got ",
              lower_bound, " and ", upper_bound);
      return {LeakyCurve::kLinear, (lower_bound + upper_bound) / 2};
    default:
      return {LeakyCurve::kLinear, slope};
  }
}

// Gamma's shape in the data's rank.
Shape aligned_shape(const Tensor& gamma, const Tensor& data) {
  Shape shape;
  const int axis = data.rank() > 1;
  const Index channels = data.rank() ? data.shape[axis] : 1;
  if (gamma.rank() <= 1 && (gamma.size() == 1 || (data.rank() && gamma.size() == channels))) {
    for (int i = 0; i < data.rank(); ++i) shape.add(i == axis ? gamma.size() : 1);
    return shape;
  }
  require(broadcasts(gamma.shape, data.shape), "gamma must have shape (", channels,
          ",) or (1,), or data's rank and broadcast to it, got ", gamma.shape,
          " for data of shape ", data.shape);
  return shape.add(gamma.shape);
}

// Computes the result, or with `grad` the data's gradient.
void apply(const Tensor& data, const Tensor* grad, const std::optional<Floats>& gamma,
           LeakyType type, Curve curve, const Out& out) {
  require(gamma || type != LeakyType::kPrelu, "act_type 'prelu' needs gamma");
  require(!gamma || type == LeakyType::kPrelu,
          "gamma is only for act_type 'prelu'; pass a fixed slope as slope=");
  Rows offsets;
  if (gamma) list_broadcast_rows(aligned_shape(*gamma, data), data.shape, -1, offsets);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    LeakyRelu<T> problem = curve.problem(data.data<T>(), allocate<T>(out, data.shape));
    if (grad) problem.dy = grad->data<T>();
    if (gamma) problem.slopes = gamma->data<T>();
    problem.slope_offsets = &offsets;
    const double cost = curve.cycles_per_byte() * sizeof(T) * data.size();
    const FlushToZero flush(cost);
    solve(out, problem, data.size(), cost, kElementsTogether);
  });
}

void leaky_relu(const Floats& data, const std::optional<Floats>& gamma, LeakyType type,
                double slope, double lower_bound, double upper_bound, InPlaceOut out) {
  apply(data, nullptr, gamma, type, curve_of(type, slope, lower_bound, upper_bound), out);
}

void leaky_relu_by_rows(const Strided& data, LeakyType type, double slope, double lower_bound,
                        double upper_bound, Out out) {
  require(type != LeakyType::kPrelu, "act_type 'prelu' needs gamma");
  const Curve curve = curve_of(type, slope, lower_bound, upper_bound);
  solve_by_rows(data, out, curve.cycles_per_byte(), true,
                [&](const auto* x, auto* y) { return curve.problem(x, y); });
}

void data_gradient(const Floats& data, const Floats& grad, const std::optional<Floats>& gamma,
                   LeakyType type, double slope, double lower_bound, double upper_bound,
                   InPlaceOut out) {
  check_grad(grad, data.shape);
  apply(data, &grad, gamma, type, curve_of(type, slope, lower_bound, upper_bound), out);
}

void gamma_gradient(const Floats& data, const Floats& grad, const Floats& gamma, Out out) {
  check_grad(grad, data.shape);
  const Shape aligned = aligned_shape(gamma, data);
  const Dims shape = aligned;
  // The channels are the axes from the first to the last along which gamma varies.
  int begin = 0, end = shape.count;
  while (end > 0 && shape[end - 1] == 1) --end;
  while (begin < end && shape[begin] == 1) ++begin;
  const Dims channel_shape = data.shape.slice(begin, end);
  const Index channels = data.size() ? channel_shape.product() : 0;
  Rows offsets;
  list_broadcast_rows(shape.slice(begin, end), channel_shape, -1, offsets);

  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const dgamma = allocate<T>(out, gamma.shape);
    ChannelSums<T> problem{};
    problem.x = data.data<T>();
    problem.dy = grad.data<T>();
    problem.outer = data.shape.slice(0, begin).product();
    problem.channels = channels;
    problem.inner = data.shape.slice(end, shape.count).product();
    problem.terms = ChannelTerms::kRectified;
    const auto flush = FlushToZero::for_product<T>(data.size());
    const ChannelTotals totals(out, problem);
    std::vector<double> sums(gamma.size());
    for (Index c = 0; c < channels; ++c) sums[row_offset(offsets, c)] += totals.of_term(0)[c];
    std::copy(sums.begin(), sums.end(), dgamma);
  });
}

const Registration kLeakyRelu = register_function<leaky_relu>(
    "npx.leaky_relu", "data", "gamma", "act_type", "slope", "lower_bound", "upper_bound", "out");
const Registration kDataGradient =
    register_function<data_gradient>("npx.leaky_relu.gradient", "data", "grad", "gamma", "act_type",
                                     "slope", "lower_bound", "upper_bound", "out");
const Registration kGammaGradient = register_function<gamma_gradient>(
    "npx.leaky_relu.gamma_gradient", "data", "grad", "gamma", "out");
const Registration kByRows = register_function<leaky_relu_by_rows>(
    "npx.leaky_relu.by_rows", "data", "act_type", "slope", "lower_bound", "upper_bound", "out");

}  // namespace
}  // namespace opsmith
