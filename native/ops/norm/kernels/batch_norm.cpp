#include "ops/norm/kernels/batch_norm.h"

#include "ops/common/kernels/copy.h"
#include "ops/common/kernels/loops.h"

namespace opsmith {
namespace {

// The mean is subtracted first: folding it into the shift would lose the digits of x - mean.
template <class T>
void channel_affine(const ChannelAffine<T>& p, const Share& share) {
  using V = Vec<T>;
  if (p.inner == 1) {
    Index first = share.begin ? share.begin % p.channels : 0;
    for (Index at = share.begin, count; at < share.end; at += count, first = 0) {
      count = min(p.channels - first, share.end - at);
      const T *x = p.x + at, *mean = p.mean + first, *scale = p.scale + first;
      const T* shift = p.shift + first;
      T* y = p.y + at;
      const auto apply = [&](Index i, Index lanes) {
        const V centred = load_up_to(x + i, lanes) - load_up_to(mean + i, lanes);
        store_up_to(y + i, fma(centred, load_up_to(scale + i, lanes), load_up_to(shift + i, lanes)),
                    lanes);
      };
      Index i = 0;
      for (; i + kLanes<T> <= count; i += kLanes<T>) apply(i, kLanes<T>);
      if (i < count) apply(i, count - i);
    }
    return;
  }
  Index channel = share.begin / p.inner % p.channels, first = share.begin % p.inner;
  for (Index at = share.begin, count; at < share.end; at += count, first = 0) {
    count = min(p.inner - first, share.end - at);
    const V mean = splat(p.mean[channel]), scale = splat(p.scale[channel]);
    const V shift = splat(p.shift[channel]);
    map(p.x + at, p.y + at, count, [=](V x) { return fma(x - mean, scale, shift); });
    if (++channel == p.channels) channel = 0;
  }
}

template <class T>
[[gnu::flatten]] void batch_norm_gradient(const BatchNormGradient<T>& p, const Share& share) {
  using Problem = BatchNormGradient<T>;
  using V = Vec<T>;
  const Index channels = p.channels, run = p.inner == 1 ? channels : p.inner;
  Index first = share.begin % run, channel = share.begin / p.inner % channels;
  for (Index begin = share.begin, count; begin < share.end; begin += count, first = 0) {
    count = min(run - first, share.end - begin);
    const T *x = p.x + begin, *dy = p.dy + begin, *parameters = p.parameters + channel;
    const auto formula = [=](Index at, Index lanes, auto get) {
      const V standard = (load_up_to(x + at, lanes) - get(Problem::kMean)) * get(Problem::kInverse);
      const V through_batch = fma(standard, get(Problem::kSlope), get(Problem::kShift));
      return (load_up_to(dy + at, lanes) - through_batch) * get(Problem::kScale);
    };
    if (p.inner == 1) {
      generate(p.dx + begin, count, [=](Index at, Index lanes) {
        return formula(at, lanes,
                       [=](int k) { return load_up_to(parameters + k * channels + at, lanes); });
      });
      channel = 0;
      continue;
    }
    V values[Problem::kParameters];
    OPSMITH_UNROLL
    for (int k = 0; k < Problem::kParameters; ++k) values[k] = splat(parameters[k * channels]);
    generate(p.dx + begin, count, [&](Index at, Index lanes) {
      return formula(at, lanes, [&](int k) { return values[k]; });
    });
    if (++channel == channels) channel = 0;
  }
}

template <class T>
void broadcast_norm(const BroadcastNorm<T>& p, const Share& share) {
  using Norm = BroadcastNorm<T>;
  const auto& last = p.axes[p.rank - 1];
  for (Index at = share.begin, count; at < share.end; at += count) {
    count = min(last.size - at % last.size, share.end - at);
    const T* rows[Norm::kParameters];
    for (int k = 0; k < Norm::kParameters; ++k) rows[k] = p.parameters[k];
    Index rest = at;
    for (int axis = p.rank - 1; axis >= 0; rest /= p.axes[axis--].size) {
      const Index position = rest % p.axes[axis].size;
      for (int k = 0; k < Norm::kParameters; ++k) rows[k] += position * p.axes[axis].strides[k];
    }
    for (Index i = 0; i < count; i += kLanes<T>) {
      const auto get = [&](int k) {
        return last.strides[k] ? load_up_to(rows[k] + i, count - i) : splat(*rows[k]);
      };
      const Vec<T> scale = get(Norm::kGamma) / square_root(get(Norm::kVariance) + p.eps);
      const Vec<T> centred = load_up_to(p.x + at + i, count - i) - get(Norm::kMean);
      store_up_to(p.y + at + i, fma(centred, scale, get(Norm::kBeta)), count - i);
    }
  }
}

}  // namespace

OPSMITH_KERNEL(ChannelAffine, channel_affine);
OPSMITH_KERNEL(BatchNormGradient, batch_norm_gradient);
OPSMITH_KERNEL(BroadcastNorm, broadcast_norm);

}  // namespace opsmith
