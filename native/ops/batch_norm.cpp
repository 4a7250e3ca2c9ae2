#include "kernels/batch_norm.h"

#include <cmath>
#include <memory>
#include <vector>

#include "ops/broadcast.h"
#include "ops/common.h"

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
  const Index count = view.outer * view.count * view.inner;
  solve(a.out, ChannelAffine<T>{a.x.data<T>(), mean, scale, shift, y, view.count, view.inner},
        count, 0.1 * sizeof(T) * count, kElementsTogether);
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
    std::copy_n(a.mean.data<T>(), a.mean.size(), allocate<T>(a.out, a.mean.shape));
    std::transform(variance, variance + a.variance.size(), allocate<T>(a.out, a.variance.shape),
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

// The mean over each channel of x - centre, or of its square.
template <class T>
std::vector<double> channel_means(const Arguments& a, const std::vector<double>& centres,
                                  bool squared) {
  const AroundAxis view(a.x.shape, a.axis);
  const Index terms = view.outer * view.inner;
  const Index slices =
      clamp(min(terms / 1024, (1 << 16) / max(view.count, 1)), 1, max(min(view.outer, 64), 1));
  std::vector<double> sums(slices * view.count);
  const ChannelSums<T> problem{a.x.data<T>(), centres.data(), sums.data(), view.outer,
                               view.count,    view.inner,     slices,      squared};
  const Index units = terms ? sums.size() : 0, together = view.inner == 1 ? min(view.count, 64) : 1;
  solve(a.out, problem, units, 0.5 * a.x.size(), together);
  for (std::size_t i = view.count; i < sums.size(); ++i) sums[i % view.count] += sums[i];
  sums.resize(view.count);
  for (double& sum : sums) sum /= terms;
  return sums;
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

  // Summing deviations from a sample makes the mean of a constant channel exact.
  std::vector<double> mean(channels);
  for (Index c = 0; has_samples && c < channels; ++c) {
    const T sample = a.x.data<T>()[c * view.inner];
    mean[c] = std::isfinite(sample) ? sample : 0;
  }
  const std::vector<double> offsets = channel_means<T>(a, mean, false);
  for (Index c = 0; c < channels; ++c) mean[c] += offsets[c];
  const std::vector<double> variance = channel_means<T>(a, mean, true);

  std::vector<T> rounded_mean(mean.begin(), mean.end()), scale(channels), shift(channels);
  const auto update = [&](const Tensor& running, Index c, double batch) {
    T& value = static_cast<T*>(running.memory)[c];
    if (has_samples) value = a.momentum * value + (1 - a.momentum) * batch;
  };
  for (Index c = 0; c < channels; ++c) {
    const double inverse = 1 / std::sqrt(variance[c] + a.eps);
    const double factor = a.fix_gamma ? inverse : inverse * a.gamma.data<T>()[c];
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
