// The results are the gradients of x, if it is wanted, and then of gamma and beta, if they are.
#include <cmath>
#include <vector>

#include "ops/norm/channels.h"
#include "ops/norm/kernels/batch_norm.h"

namespace opsmith {
namespace {

AroundAxis checked_view(const Tensor& x, const Tensor& grad, Index axis,
                        std::initializer_list<const Tensor*> parameters) {
  check_grad(grad, x.shape);
  const AroundAxis view(x.shape, checked_axis(axis, x.rank(), "x", x.shape));
  for (const Tensor* parameter : parameters) {
    require(parameter->size() == view.count, "each parameter must have a value for each of ",
            view.count, " channels, got shape ", parameter->shape);
  }
  return view;
}

template <class T>
ChannelSums<T> sums_of(const Tensor& x, const Tensor& grad, const Tensor& mean, AroundAxis view,
                       ChannelTerms terms) {
  return {x.data<T>(), grad.data<T>(), mean.data<T>(), nullptr, nullptr, nullptr,
          view.outer,  view.count,     view.inner,     0,       terms};
}

void inference_gradient(const Floats& x, const Floats& grad, const Floats& gamma,
                        const Floats& mean, const Floats& variance, double eps, bool fix_gamma,
                        Index axis, bool of_x, bool of_parameters, Out out) {
  const AroundAxis view = checked_view(x, grad, axis, {&gamma, &mean, &variance});
  const Index channels = view.count;
  with_float_type(x.dtype, [&](auto zero) {
    using T = decltype(zero);
    const AffineGradients<T> results(out, x.shape, of_x, {&channels, 1}, of_parameters);
    T* const dx = results.dx;
    const auto deviation = [&](Index c) { return std::sqrt(variance.data<T>()[c] + eps); };
    std::vector<T> scales(channels);
    for (Index c = 0; c < channels; ++c) {
      scales[c] = (fix_gamma ? 1 : gamma.data<T>()[c]) / deviation(c);
    }
    if (!of_parameters) {
      const std::vector<T> zeros(channels);
      const ChannelAffine<T> problem{grad.data<T>(), zeros.data(), scales.data(), zeros.data(), dx,
                                     channels,       view.inner};
      return solve_affine(out, problem, view.outer);
    }
    auto problem = sums_of<T>(x, grad, mean, view, ChannelTerms::kAffine);
    problem.scales = scales.data();
    problem.dx = dx;
    const ChannelTotals totals(out, problem);
    for (Index c = 0; c < channels; ++c) {
      results.dgamma[c] = fix_gamma || x.size() == 0 ? 0 : totals.of_term(1)[c] / deviation(c);
      results.dbeta[c] = totals.of_term(0)[c];
    }
  });
}

// `mean` is the batch's, as the forward pass rounded it. The digits that it lost, and the variance,
// come at no cost from the pass that sums the gradient.
void training_gradient(const Floats& x, const Floats& grad, const Floats& gamma, const Floats& mean,
                       double eps, bool fix_gamma, Index axis, bool of_x, bool of_parameters,
                       Out out) {
  const AroundAxis view = checked_view(x, grad, axis, {&gamma, &mean});
  const Index channels = view.count, terms = view.outer * view.inner;
  with_float_type(x.dtype, [&](auto zero) {
    using T = decltype(zero);
    using Problem = BatchNormGradient<T>;
    const AffineGradients<T> results(out, x.shape, of_x, {&channels, 1}, of_parameters);
    T* const dx = results.dx;
    const ChannelTotals totals(out, sums_of<T>(x, grad, mean, view, ChannelTerms::kMoments));
    std::vector<double> dgamma(channels);
    std::vector<T> parameters(Problem::kParameters * channels);
    const double share = 1.0 / terms;
    for (Index c = 0; terms && c < channels; ++c) {
      const double dbeta = totals.of_term(0)[c], offset = totals.of_term(2)[c] * share;
      const double variance = std::max(totals.of_term(3)[c] * share - offset * offset, 0.0);
      const double inverse = 1 / std::sqrt(variance + eps);
      const double along_x = (totals.of_term(1)[c] - offset * dbeta) * inverse;
      if (!fix_gamma) dgamma[c] = along_x;
      const auto set = [&](int k, double value) { parameters[k * channels + c] = value; };
      const double given = mean.data<T>()[c], centre = centre_for<T>(given, variance);
      // Times standard values this small, a subnormal slope would give 0, and slowly.
      const bool vanishes = is_below_normal<T>(along_x * share) && variance < 0x1p-100 * eps;
      set(Problem::kMean, centre);
      set(Problem::kInverse, inverse);
      set(Problem::kSlope, vanishes ? 0 : along_x * share);
      set(Problem::kShift, (dbeta - (given - centre + offset) * inverse * along_x) * share);
      set(Problem::kScale, fix_gamma ? inverse : inverse * gamma.data<T>()[c]);
    }
    if (of_parameters) {
      std::copy_n(dgamma.data(), channels, results.dgamma);
      std::copy_n(totals.of_term(0), channels, results.dbeta);
    }
    if (!dx) return;
    Problem problem{x.data<T>(), grad.data<T>(), parameters.data(), dx, channels, view.inner};
    if (const LongRows rows(view.outer, channels, view.inner); rows.are_used()) {
      parameters = rows.spread(parameters.data(), Problem::kParameters);
      problem = {problem.x, problem.dy, parameters.data(), dx, rows.width(), 1};
    }
    solve(out, problem, x.size(), 0.15 * sizeof(T) * x.size(), kElementsTogether);
  });
}

const Registration kInference = register_function<inference_gradient>(
    "npx.batch_norm.gradient", "x", "grad", "gamma", "running_mean", "running_var", "eps",
    "fix_gamma", "axis", "of_x", "of_parameters", "out");
const Registration kTraining = register_function<training_gradient>(
    "npx.batch_norm.training_gradient", "x", "grad", "gamma", "mean", "eps", "fix_gamma", "axis",
    "of_x", "of_parameters", "out");

}  // namespace
}  // namespace opsmith
