// layer_norm, group_norm, instance_norm and rms_norm. The results of a gradient are that of the
// data, if it is wanted, and then those of gamma and of any beta, if they are.
#include "ops/norm/kernels/layer_norm.h"

#include "ops/common/gradients.h"

namespace opsmith {
namespace {

constexpr double kLayerEps = 1e-5;

// How the data falls into rows: side by side if `strips.inner` is not 1, and otherwise in `groups`.
struct Plan {
  GroupLayout groups;
  StripLayout strips;
  int axis;  // Of gamma and beta.
  double eps;
  bool is_centred = true;

  bool is_in_strips() const { return strips.inner != 1; }
  Index strip_count() const { return strips.outer * ceil_div(strips.inner, StripLayout::kWidth); }
};

[[gnu::always_inline]] inline Plan plan_layers(const Tensor& data,
                                               std::optional<Index> axis_or_last,
                                               std::optional<double> eps) {
  const int axis = checked_axis(axis_or_last.value_or(-1), data.rank(), "data", data.shape);
  const AroundAxis view(data.shape, axis);
  return {{view.outer, 1, view.count, 1},
          {view.outer, view.count, view.inner},
          axis,
          eps.value_or(kLayerEps)};
}

[[gnu::always_inline]] inline Plan plan_groups(const Tensor& data, Index groups, double eps) {
  require(data.rank() >= 2, "data must have shape (N, C, ...), got ", data.shape);
  const AroundAxis view(data.shape, 1);
  require(groups > 0 && view.count % groups == 0, "num_groups must be positive and divide the ",
          view.count, " channels, got ", groups);
  return {{view.outer, groups, view.count / groups, view.inner}, {0, 0, 1}, 1, eps};
}

[[gnu::always_inline]] inline Plan plan_uncentred(const Tensor& data, Index axis, double eps) {
  Plan plan = plan_layers(data, axis, eps);
  plan.is_centred = false;
  return plan;
}

[[gnu::always_inline]] inline void check_parameter(const char* name, const Tensor& parameter,
                                                   const Tensor& data, int axis) {
  require(parameter.rank() == 1 && parameter.shape[0] == data.shape[axis], name,
          " must have shape (", data.shape[axis], ",) for axis ", axis, " of data ", data.shape,
          ", got ", parameter.shape);
}

// `statistics` is their shape, if they are to be returned. Without centring, `beta` is not read.
[[gnu::always_inline]] inline void normalize(const Plan& plan, const Tensor& data,
                                             const Tensor& gamma, const Tensor& beta,
                                             const Shape* statistics, const Out& out) {
  check_parameter("gamma", gamma, data, plan.axis);
  if (plan.is_centred) check_parameter("beta", beta, data, plan.axis);
  require(plan.eps >= 0, "eps must be at least 0, got ", plan.eps);
  out.expect(statistics ? 3 : 1);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* y = allocate<T>(out, data.shape);
    T* means = statistics ? allocate<T>(out, *statistics) : nullptr;
    T* deviations = statistics ? allocate<T>(out, *statistics) : nullptr;
    if (data.size() == 0 && !statistics) return;
    const NormArrays<T> arrays{data.data<T>(), gamma.data<T>(), beta.data<T>(), y,
                               means,          deviations,      plan.eps,       plan.is_centred};
    const double cost = 0.2 * sizeof(T) * data.size();
    if (plan.is_in_strips()) {
      return solve(out, StripNorm<T>{plan.strips, arrays}, plan.strip_count(), 2 * cost);
    }
    const Index rows = plan.groups.samples * plan.groups.groups;
    solve(out, GroupNorm<T>{plan.groups, arrays}, rows, cost + 40.0 * rows);
  });
}

void differentiate(const Plan& plan, const Tensor& data, const Tensor& grad, const Tensor& gamma,
                   bool of_data, bool of_parameters, const Out& out) {
  check_grad(grad, data.shape);
  check_parameter("gamma", gamma, data, plan.axis);
  const GroupLayout& groups = plan.groups;
  // A slice should have many more elements than sums.
  const Index worthwhile =
      plan.is_in_strips() ? plan.strip_count() : groups.samples / (groups.spatial < 16 ? 16 : 1);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    require(of_data || of_parameters, "no gradient is wanted");
    out.expect(of_data + of_parameters * (1 + plan.is_centred));
    T* const dx = of_data ? allocate<T>(out, data.shape) : nullptr;
    T* const dgamma = of_parameters ? allocate<T>(out, gamma.shape) : nullptr;
    T* const dbeta = of_parameters && plan.is_centred ? allocate<T>(out, gamma.shape) : nullptr;
    SlicedSums sums(of_parameters ? 2 * gamma.size() : 0, min(worthwhile, data.size() / 8192));
    const NormGradientArrays<T> arrays{
        data.data<T>(), grad.data<T>(), gamma.data<T>(), dx, of_parameters ? sums.data() : nullptr,
        sums.slices(),  plan.eps,       plan.is_centred};
    const double cost = 0.4 * sizeof(T) * data.size();
    const Index slices = data.size() ? sums.slices() : 0;
    plan.is_in_strips()
        ? solve(out, StripNormGradient<T>{plan.strips, arrays}, slices, 2 * cost)
        : solve(out, GroupNormGradient<T>{groups, arrays}, slices * groups.groups, cost);
    if (!of_parameters) return;
    sums.fold();
    std::copy_n(sums.data(), gamma.size(), dgamma);
    if (plan.is_centred) std::copy_n(sums.data() + gamma.size(), gamma.size(), dbeta);
  });
}

void layer_norm(const Floats& data, const Floats& gamma, const Floats& beta,
                std::optional<Index> axis, std::optional<double> eps,
                std::optional<bool> output_mean_var, InPlaceOut out) {
  const Plan plan = plan_layers(data, axis, eps);
  const bool returns_statistics = output_mean_var.value_or(false);
  Shape statistics;
  for (int i = 0; returns_statistics && i < data.rank(); ++i) {
    statistics.add(i == plan.axis ? 1 : data.shape[i]);
  }
  normalize(plan, data, gamma, beta, returns_statistics ? &statistics : nullptr, out);
}

void group_norm(const Floats& data, const Floats& gamma, const Floats& beta, Index groups,
                double eps, bool output_mean_var, InPlaceOut out) {
  const Plan plan = plan_groups(data, groups, eps);
  Shape statistics;
  statistics.add(data.shape[0]).add(groups);
  normalize(plan, data, gamma, beta, output_mean_var ? &statistics : nullptr, out);
}

void instance_norm(const Floats& data, const Floats& gamma, const Floats& beta, double eps,
                   InPlaceOut out) {
  require(data.rank() >= 3, "data must have shape (N, C, ...) with at least 3 axes, got ",
          data.shape);
  group_norm(data, gamma, beta, max(data.shape[1], 1), eps, false, out);
}

void rms_norm(const Floats& data, const Floats& gamma, Index axis, double eps, InPlaceOut out) {
  normalize(plan_uncentred(data, axis, eps), data, gamma, gamma, nullptr, out);
}

void layer_norm_gradient(const Floats& data, const Floats& grad, const Floats& gamma,
                         std::optional<Index> axis, std::optional<double> eps, bool of_data,
                         bool of_parameters, Out out) {
  differentiate(plan_layers(data, axis, eps), data, grad, gamma, of_data, of_parameters, out);
}

void group_norm_gradient(const Floats& data, const Floats& grad, const Floats& gamma, Index groups,
                         double eps, bool of_data, bool of_parameters, Out out) {
  differentiate(plan_groups(data, groups, eps), data, grad, gamma, of_data, of_parameters, out);
}

void rms_norm_gradient(const Floats& data, const Floats& grad, const Floats& gamma, Index axis,
                       double eps, bool of_data, bool of_parameters, Out out) {
  differentiate(plan_uncentred(data, axis, eps), data, grad, gamma, of_data, of_parameters, out);
}

const Registration kLayerNorm = register_function<layer_norm>(
    "npx.layer_norm", "data", "gamma", "beta", "axis", "eps", "output_mean_var", "out");
const Registration kGroupNorm = register_function<group_norm>(
    "npx.group_norm", "data", "gamma", "beta", "num_groups", "eps", "output_mean_var", "out");
const Registration kInstanceNorm =
    register_function<instance_norm>("npx.instance_norm", "data", "gamma", "beta", "eps", "out");
const Registration kRmsNorm =
    register_function<rms_norm>("npx.rms_norm", "data", "gamma", "axis", "eps", "out");
const Registration kLayerGradient =
    register_function<layer_norm_gradient>("npx.layer_norm.gradient", "data", "grad", "gamma",
                                           "axis", "eps", "of_data", "of_parameters", "out");
const Registration kGroupGradient =
    register_function<group_norm_gradient>("npx.group_norm.gradient", "data", "grad", "gamma",
                                           "num_groups", "eps", "of_data", "of_parameters", "out");
const Registration kRmsGradient =
    register_function<rms_norm_gradient>("npx.rms_norm.gradient", "data", "grad", "gamma", "axis",
                                         "eps", "of_data", "of_parameters", "out");

}  // namespace
}  // namespace opsmith
