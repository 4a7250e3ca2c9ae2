#include "ops/norm/kernels/batch_norm.h"

#include <cmath>
#include <memory>
#include <vector>

#include "ops/common/broadcast.h"
#include "ops/norm/channels.h"

namespace opsmith {
namespace {

constexpr int kParameterCount = 4;
constexpr const char* kParameterNames[] = {"gamma", "beta", "running_mean", "running_var"};

struct Arguments {
  const Tensor &x, &gamma, &beta, &mean, &variance;
  double eps, momentum;
  bool fix_gamma, output_mean_var;
  int axis;
  const Out& out;

  const Tensor& parameter(int k) const {
    const Tensor* all[] = {&gamma, &beta, &mean, &variance};
    return *all[k];
  }
};

// An array that is on the stack when it is small.
template <class T>
class Temporary {
 public:
  explicit Temporary(Index count) : heap_(count > kOnStack ? new T[count] : nullptr) {}
  T* get() { return heap_ ? heap_.get() : stack_; }

 private:
  static constexpr Index kOnStack = 256;
  std::unique_ptr<T[]> heap_;
  T stack_[kOnStack];
};

// Returns whether every parameter has exactly one value per channel.
bool check(const Arguments& a, bool training) {
  require(a.eps >= 0, "eps must be at least 0, got ", a.eps);
  require(a.momentum >= 0 && a.momentum <= 1, "momentum must be from 0 to 1, got ", a.momentum);
  const Index channels = a.x.shape[a.axis];
  bool per_channel = true;
  for (int k = 0; k < kParameterCount; ++k) {
    const Dims shape = a.parameter(k).shape;
    if (shape.count == 1 && shape[0] == channels) continue;
    require(!training && broadcasts(shape, a.x.shape), kParameterNames[k], " must have shape (",
            channels, ",)", training ? " in training" : ", or x's rank and broadcast to it",
            ", got ", shape, " for x of shape ", a.x.shape, " with channels on axis ", a.axis);
    per_channel &= shape[a.axis] == channels && shape.product() == channels;
  }
  return per_channel;
}

template <class T>
void apply_per_channel(const Arguments& a, const T* mean, const T* scale, const T* shift, T* y) {
  const AroundAxis view(a.x.shape, a.axis);
  solve_affine<T>(a.out, {a.x.data<T>(), mean, scale, shift, y, view.count, view.inner},
                  view.outer);
}

template <class T>
void apply_broadcast(const Arguments& a, T* y) {
  using Norm = BroadcastNorm<T>;
  static constexpr T kOne = 1;
  typename Norm::Axis axes[kMaxRank];
  Norm problem{a.x.data<T>(), y, {}, nullptr, 0, static_cast<T>(a.eps)};
  for (int k = 0; k < kParameterCount; ++k) problem.parameters[k] = a.parameter(k).data<T>();
  if (a.fix_gamma) problem.parameters[Norm::kGamma] = &kOne;

  // From the last axis back, merging those that every parameter steps through evenly.
  auto* first = std::end(axes);
  Index steps[kParameterCount] = {!a.fix_gamma, 1, 1, 1};
  for (int i = a.x.rank() - 1; i >= 0; --i) {
    typename Norm::Axis axis{a.x.shape[i], {}};
    bool merges = first != std::end(axes);
    if (axis.size == 1 && (merges || i > 0)) continue;
    for (int k = 0; k < kParameterCount; ++k) {
      const Dims shape = a.parameter(k).shape;
      const Index size = shape.count == a.x.rank() ? shape[i] : i == a.axis ? shape[0] : 1;
      axis.strides[k] = size == 1 ? 0 : steps[k];
      steps[k] *= size;
      merges = merges && axis.strides[k] == first->strides[k] * first->size;
    }
    merges ? void(first->size *= axis.size) : void(*--first = axis);
  }
  problem.axes = first;
  problem.rank = std::end(axes) - first;
  solve(a.out, problem, a.x.size(), 0.5 * sizeof(T) * a.x.size(), kElementsTogether);
}

template <class T>
void infer(const Arguments& a) {
  const bool per_channel = check(a, false);
  const T *gamma = a.gamma.data<T>(), *variance = a.variance.data<T>();
  const T eps = a.eps;
  T* y = allocate<T>(a.out, a.x.shape);
  if (a.output_mean_var) {
    T* used_mean = allocate<T>(a.out, a.mean.shape);
    T* used_inverse = allocate<T>(a.out, a.variance.shape);
    std::copy_n(a.mean.data<T>(), a.mean.size(), used_mean);
    std::transform(variance, variance + a.variance.size(), used_inverse,
                   [=](T value) { return 1 / std::sqrt(value + eps); });
  }
  if (!per_channel) return apply_broadcast(a, y);
  const Index channels = a.x.shape[a.axis];
  Temporary<T> storage(channels);
  T* scale = storage.get();
  for (Index c = 0; c < channels; ++c) {
    scale[c] = (a.fix_gamma ? 1 : gamma[c]) / std::sqrt(variance[c] + eps);
  }
  apply_per_channel(a, a.mean.data<T>(), scale, a.beta.data<T>(), y);
}

struct Moments {
  std::vector<double> mean, variance;
};

// Sums are of the distance from a centre, in double. For float any sample is a good enough centre,
// so one pass will do; for double, a first pass finds the mean. A constant channel's mean is exact.
template <class T>
Moments moments_of(const Arguments& a, AroundAxis view) {
  const Index channels = view.count, terms = view.outer * view.inner;
  const double share = 1.0 / terms;
  const T* x = a.x.data<T>();
  std::vector<T> centres(channels);
  for (Index c = 0; terms && c < channels; ++c) {
    if (std::isfinite(x[c * view.inner])) centres[c] = x[c * view.inner];
  }
  Moments moments{std::vector<double>(channels), std::vector<double>(channels)};
  for (int passes = std::is_same_v<T, float> ? 1 : 2; passes > 0; --passes) {
    const ChannelTotals totals(
        a.out, ChannelSums<T>{x, nullptr, centres.data(), nullptr, nullptr, nullptr, view.outer,
                              channels, view.inner, 0, ChannelTerms::kDeviations});
    for (Index c = 0; c < channels; ++c) {
      const double offset = totals.of_term(0)[c] * share;
      moments.mean[c] = centres[c] + offset;
      moments.variance[c] = std::max(totals.of_term(1)[c] * share - offset * offset, 0.0);
      if (std::isfinite(offset)) centres[c] = moments.mean[c];
    }
  }
  return moments;
}

template <class T>
void train(const Arguments& a) {
  check(a, true);
  const AroundAxis view(a.x.shape, a.axis);
  const Index channels = view.count;
  T* y = allocate<T>(a.out, a.x.shape);
  T* used_mean = a.output_mean_var ? allocate<T>(a.out, a.mean.shape) : nullptr;
  T* used_inverse = a.output_mean_var ? allocate<T>(a.out, a.mean.shape) : nullptr;
  if (channels == 0) return;
  const bool has_samples = a.x.size() > 0;

  const auto [mean, variance] = moments_of<T>(a, view);
  std::vector<T> rounded_mean(channels), scale(channels), shift(channels);
  const auto update = [&](const Tensor& running, Index c, double batch) {
    T& value = static_cast<T*>(running.memory)[c];
    if (has_samples) value = a.momentum * value + (1 - a.momentum) * batch;
  };
  for (Index c = 0; c < channels; ++c) {
    const double inverse = 1 / std::sqrt(variance[c] + a.eps);
    const double factor = a.fix_gamma ? inverse : inverse * a.gamma.data<T>()[c];
    rounded_mean[c] = centre_for<T>(mean[c], variance[c]);
    const double rounding = rounded_mean[c] - mean[c];
    scale[c] = factor;
    // The shift makes up for the digits that the mean lost.
    shift[c] = a.beta.data<T>()[c] + (std::isfinite(factor) ? rounding * factor : 0);
    update(a.mean, c, mean[c]);
    update(a.variance, c, variance[c]);
    if (!a.output_mean_var) continue;
    used_mean[c] = mean[c];
    used_inverse[c] = inverse;
  }
  apply_per_channel(a, rounded_mean.data(), scale.data(), shift.data(), y);
}

template <class Statistic>
void batch_norm(const Floats& x, const Floats& gamma, const Floats& beta, const Statistic& mean,
                const Statistic& variance, double eps, double momentum, bool fix_gamma,
                bool output_mean_var, Index axis, InPlaceOut out) {
  const int channel_axis = checked_axis(axis, x.rank(), "x", x.shape);
  out.expect(output_mean_var ? 3 : 1);
  const Arguments arguments{x,         gamma,           beta,         mean, variance, eps, momentum,
                            fix_gamma, output_mean_var, channel_axis, out};
  with_float_type(x.dtype, [&](auto zero) {
    using T = decltype(zero);
    std::is_same_v<Statistic, State> ? train<T>(arguments) : infer<T>(arguments);
  });
}

template <class Statistic>
Registration register_batch_norm(const char* name) {
  return register_function<batch_norm<Statistic>>(name, "x", "gamma", "beta", "running_mean",
                                                  "running_var", "eps", "momentum", "fix_gamma",
                                                  "output_mean_var", "axis", "out");
}

const Registration kInference = register_batch_norm<Floats>("npx.batch_norm");
const Registration kTraining = register_batch_norm<State>("npx.batch_norm.training");

}  // namespace
}  // namespace opsmith
