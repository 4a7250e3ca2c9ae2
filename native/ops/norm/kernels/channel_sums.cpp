#include "ops/norm/kernels/channel_sums.h"

#include "ops/common/kernels/loops.h"

namespace opsmith {
namespace {

using Wide = Vec<double>;
constexpr Index kWideLanes = kLanes<double>;
constexpr Index kTermsPerBlock = 1 << 12;

template <ChannelTerms kTerms>
constexpr bool kReadsDy = kTerms != ChannelTerms::kValues && kTerms != ChannelTerms::kDeviations;

template <ChannelTerms kTerms, bool kWrites, class T>
struct Adder {
  const T *x, *dy;
  T* dx;

  void operator()(Index at, Index lanes, Wide centre, Wide scale, Wide* sums) const {
    const Wide value = load_as<double>(x + at, lanes);
    const Wide grad = kReadsDy<kTerms> ? load_as<double>(dy + at, lanes) : Wide{};
    if constexpr (kTerms == ChannelTerms::kValues) {
      sums[0] += value;
    } else if constexpr (kTerms == ChannelTerms::kDeviations) {
      sums[0] += value - centre;
      sums[1] = fma(value - centre, value - centre, sums[1]);
    } else if constexpr (kTerms == ChannelTerms::kRectified) {
      sums[0] += value > 0 ? Wide{} : grad * value;
    } else {
      const Wide deviation = value - centre;
      sums[0] += grad;
      sums[1] = fma(grad, deviation, sums[1]);
      if constexpr (kTerms == ChannelTerms::kMoments) {
        sums[2] += deviation;
        sums[3] = fma(deviation, deviation, sums[3]);
      }
    }
    if constexpr (kWrites) store_as(dx + at, grad * scale, lanes);
  }
};

// For inner == 1, vectorised across the channels.
template <ChannelTerms kTerms, bool kWrites, class T>
void sum_side_by_side(const ChannelSums<T>& p, Range rows, Range channels, double* totals) {
  constexpr int kCount = count_of(kTerms);
  constexpr Index kRowsTogether = kReadsDy<kTerms> ? 4 : 8;
  const Adder<kTerms, kWrites, T> add{p.x, p.dy, p.dx};
  const Index stride = p.channels;
  in_blocks(size(rows), kRowsTogether, [&](Index begin, Index end) {
    for_each_vector<double>(size(channels), [&](Index at, Index lanes) {
      const Index c = channels.begin + at;
      const Wide centre = kCount > 1 ? load_as<double>(p.centres + c, lanes) : Wide{};
      const Wide scale = kWrites ? load_as<double>(p.scales + c, lanes) : Wide{};
      Wide sums[kCount] = {};
      for (Index row = rows.begin + begin; row < rows.begin + end; ++row) {
        add(row * stride + c, lanes, centre, scale, sums);
      }
      OPSMITH_UNROLL
      for (int k = 0; k < kCount; ++k) {
        double* total = totals + k * stride + c;
        store_up_to(total, load_up_to(total, lanes) + sums[k], lanes);
      }
    });
  });
}

// For inner > 1, vectorised along each channel. The channels take turns, in the order of memory.
template <ChannelTerms kTerms, bool kWrites, class T>
void sum_runs(const ChannelSums<T>& p, Range terms, Range channels, double* totals, char* scratch) {
  constexpr int kCount = count_of(kTerms);
  const Adder<kTerms, kWrites, T> add{p.x, p.dy, p.dx};
  auto* sums = reinterpret_cast<Sums<double, kCount>*>(scratch);
  for (Index i = 0; i < size(channels); ++i) sums[i] = Sums<double, kCount>{};
  for (Index term = terms.begin, count, unpolled = 0; term < terms.end; term += count) {
    const Index row = term / p.inner, first = term % p.inner;
    count = min(min(p.inner - first, terms.end - term), kTermsPerBlock);
    for (Index c = channels.begin; c < channels.end; ++c) {
      const Wide centre = splat<double>(kCount > 1 ? p.centres[c] : 0);
      const Wide scale = splat<double>(kWrites ? p.scales[c] : 0);
      const Index begin = (row * p.channels + c) * p.inner + first;
      sums[c - channels.begin] += sum_by_lane<double, kCount>(
          begin, begin + count,
          [&](Index at, Index lanes, Wide* to) { add(at, lanes, centre, scale, to); });
    }
    if ((unpolled += count * size(channels)) < 256 * kTermsPerBlock) continue;
    if (cancelled()) return;
    unpolled = 0;
  }
  for (Index c = channels.begin; c < channels.end; ++c) {
    for (int k = 0; k < kCount; ++k) {
      totals[k * p.channels + c] = sum_of_lanes(sums[c - channels.begin].of[k])[0];
    }
  }
}

template <ChannelTerms kTerms, bool kWrites, class T>
[[gnu::flatten]] void sum_channels(const ChannelSums<T>& p, const Share& share) {
  constexpr Index kChannelsPerBlock = 256 * kWideLanes;
  for (Index unit = share.begin, width; unit < share.end; unit += width) {
    const Index slice = unit / p.channels, first = unit % p.channels;
    width = min(min(share.end - unit, p.channels - first), kChannelsPerBlock);
    // Whole rows, if there are enough of them.
    const Range terms =
        split(p.outer * p.inner, p.slices, slice, p.outer >= p.slices ? p.inner : 1);
    double* totals = p.sums + slice * count_of(kTerms) * p.channels;
    p.inner == 1
        ? sum_side_by_side<kTerms, kWrites>(p, terms, {first, first + width}, totals)
        : sum_runs<kTerms, kWrites>(p, terms, {first, first + width}, totals, share.scratch);
  }
}

template <class T>
void channel_sums(const ChannelSums<T>& p, const Share& share) {
  switch (p.terms) {
    case ChannelTerms::kValues:
      return sum_channels<ChannelTerms::kValues, false>(p, share);
    case ChannelTerms::kDeviations:
      return sum_channels<ChannelTerms::kDeviations, false>(p, share);
    case ChannelTerms::kRectified:
      return sum_channels<ChannelTerms::kRectified, false>(p, share);
    case ChannelTerms::kAffine:
      return p.dx ? sum_channels<ChannelTerms::kAffine, true>(p, share)
                  : sum_channels<ChannelTerms::kAffine, false>(p, share);
    case ChannelTerms::kMoments:
      return sum_channels<ChannelTerms::kMoments, false>(p, share);
  }
}

}  // namespace

OPSMITH_KERNEL(ChannelSums, channel_sums);

}  // namespace opsmith
