#include "ops/convolution/kernels/packed_layout.h"
#include "ops/convolution/kernels/patch.h"
#include "ops/matrix/kernels/gemm.h"

namespace opsmith {
namespace {

template <class T>
Index place_of(const FilterPacking<T>& p, Point tap) {
  const auto phase = [&](const WindowAxis& a, Index at) {
    const Index period = tap_period(a, p.transposed);
    return PhaseTaps(a, period, at % period);
  };
  const Window& g = p.window;
  const PhaseTaps d = phase(g.d, tap.d), h = phase(g.h, tap.h), w = phase(g.w, tap.w);
  return taps_before(g, d, h, w) + (tap.d / d.period * h.count + tap.h / h.period) * w.count +
         tap.w / w.period;
}

template <class T>
void move_panel(const FilterPacking<T>& p, Index group, Range filters) {
  constexpr Index kChannels = 16;  // So few that all their taps stay in the cache.
  const Index taps = tap_count(p.window), depth = p.channels * taps;
  const Index width = size(filters), stride = round_up(width, kLanes<T>);
  const Steps steps(p.transposed ? p.filters : p.channels, taps, p.channels_last);
  const Index channel_step = p.transposed ? steps.image : steps.channel;
  const Index filter_step = p.transposed ? steps.channel : steps.image;
  const Index panel = (group * round_up(p.filters, kLanes<T>) + filters.begin) * depth;
  const Index first = group * p.filters * depth + filters.begin * filter_step;
  if (p.channels_last && !p.transposed) {
    // A filter is then in the order of a panel's rows.
    return p.unpacks ? transpose(p.from + panel, stride, depth, width, p.to + first, depth)
                     : transpose(p.from + first, depth, width, depth, p.to + panel, stride, true);
  }
  for (Index block = 0; block < p.channels; block += kChannels) {
    for (Index t = 0; t < taps; ++t) {
      const Index place = place_of(p, nth_tap(p.window, t)) * p.channels;
      for (Index c = block; c < min(block + kChannels, p.channels); ++c) {
        const Index plain = first + c * channel_step + t * steps.pixel;
        const Index packed = panel + (place + c) * stride;
        if (p.unpacks) {
          for (Index f = 0; f < width; ++f) p.to[plain + f * filter_step] = p.from[packed + f];
        } else {
          gather_row<T>(p.from + plain, filter_step, {0, width}, width, 0, p.to + packed);
          fill<T>(p.to + packed + width, stride - width, 0);
        }
      }
    }
  }
}

template <class T>
void filter_packing(const FilterPacking<T>& p, const Share& share) {
  const Index parts = ceil_div(p.filters, kDirectFilters);
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index first = unit % parts * kDirectFilters, end = min(first + kDirectFilters, p.filters);
    for (Index f = first; f < end; f += kNR<T>) {
      move_panel(p, unit / parts, {f, min(f + kNR<T>, end)});
    }
  }
}

}  // namespace

OPSMITH_KERNEL(FilterPacking, filter_packing);

}  // namespace opsmith
