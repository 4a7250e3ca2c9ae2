#include "kernels/batch_norm.h"

#include "kernels/copy.h"

namespace opsmith {
namespace {

using Wide = Vec<double>;
constexpr Index kWideLanes = kLanes<double>;
constexpr Index kTermsPerBlock = 1 << 14;
constexpr Index kChannelsPerBlock = 1024;

template <bool kSquared>
OPSMITH_INLINE Wide add_term(Wide sum, Wide deviation) {
  return kSquared ? fma(deviation, deviation, sum) : sum + deviation;
}

template <bool kSquared, class T>
Wide sum_run(const T* x, Index count, double centre) {
  Wide sums[4] = {};
  Index i = 0;
  for (; i + 4 * kWideLanes <= count; i += 4 * kWideLanes) {
    OPSMITH_UNROLL
    for (int j = 0; j < 4; ++j) {
      const Wide values = load_as<double>(x + i + j * kWideLanes, kWideLanes);
      sums[j] = add_term<kSquared>(sums[j], values - centre);
    }
  }
  for (; i < count; i += kWideLanes) {
    const Index lanes = min(kWideLanes, count - i);
    const Wide deviation = load_as<double>(x + i, lanes) - centre;
    sums[0] = add_term<kSquared>(sums[0], first_lanes<double>(lanes) ? deviation : Wide{});
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <bool kSquared, class T>
void sum_channels(const ChannelSums<T>& p, const Share& share) {
  for (Index unit = share.begin, width; unit < share.end; unit += width) {
    const Index first = unit % p.channels;
    const Range rows = split(p.outer, p.slices, unit / p.channels);
    width = min(min(share.end - unit, p.channels - first), kChannelsPerBlock);
    // Side by side with inner == 1, and otherwise a vector per channel.
    Wide* sums = reinterpret_cast<Wide*>(share.scratch);
    for (Index i = 0; i < width; ++i) sums[i] = Wide{};

    Index unpolled = 0;
    const auto keep_going = [&](Index terms) {
      if ((unpolled += terms) < 64 * kTermsPerBlock) return true;
      unpolled = 0;
      return !cancelled();
    };
    for (Index row = rows.begin; row < rows.end; ++row) {
      const T* x = p.x + (row * p.channels + first) * p.inner;
      if (p.inner == 1) {
        const double* centres = p.centres + first;
        const auto add = [&](Index v, Index lanes) {
          const Wide values = load_as<double>(x + v * kWideLanes, lanes);
          sums[v] =
              add_term<kSquared>(sums[v], values - load_up_to(centres + v * kWideLanes, lanes));
        };
        const Index whole = width / kWideLanes;
        for (Index v = 0; v < whole; ++v) add(v, kWideLanes);
        if (width % kWideLanes) add(whole, width % kWideLanes);
        if (!keep_going(width)) return;
        continue;
      }
      for (Index c = 0; c < width; ++c) {
        for (Index i = 0; i < p.inner; i += kTermsPerBlock) {
          const Index count = min(kTermsPerBlock, p.inner - i);
          sums[c] += sum_run<kSquared>(x + c * p.inner + i, count, p.centres[first + c]);
          if (!keep_going(count)) return;
        }
      }
    }
    for (Index c = 0; c < width; ++c) {
      p.sums[unit + c] =
          p.inner == 1 ? sums[c / kWideLanes][c % kWideLanes] : sum_of_lanes(sums[c])[0];
    }
  }
}

template <class T>
void channel_sums(const ChannelSums<T>& p, const Share& share) {
  p.squared ? sum_channels<true>(p, share) : sum_channels<false>(p, share);
}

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

OPSMITH_KERNEL(ChannelSums, channel_sums);
OPSMITH_KERNEL(ChannelAffine, channel_affine);
OPSMITH_KERNEL(BroadcastNorm, broadcast_norm);

}  // namespace opsmith
