// Foresees how many outputs Winograd's checks would send to the plain sum. The shapes alone fix
// the sample, so the threads have no say in the method.
#include "ops/common/kernels/prefetch.h"
#include "ops/convolution/kernels/winograd_guard.h"
#include "ops/convolution/kernels/winograd_transforms.h"

namespace opsmith {
namespace {

using namespace winograd;

constexpr Index kW = kLanes<float>, kTile = WinogradConvolution::kTile;

struct Extremes {
  float least = kInfinity<float>, most = 0;

  void add(float value) {
    if (value < least) least = value;
    if (value > most) most = value;
  }
};

// Folds the channels of `count` consecutive pixels or taps into `totals`, which has room for a
// vector more. `add(total, values)` takes in values, and `join(a, b)` two totals.
template <class Add, class Join>
void fold_channels(const float* first, const Steps& steps, Index channels, Index count, Add add,
                   Join join, float* totals) {
  if (steps.channel == 1) {
    for (Index i = 0; i < count; ++i, first += steps.pixel) {
      V total{};
      for (Index c = 0; c < channels; c += kW)
        total = add(total, load_up_to(first + c, channels - c));
      totals[i] = join(across_lanes(total, join), splat(totals[i]))[0];
    }
    return;
  }
  for (Index i = 0; i < count; i += kW) {
    V total = load(totals + i);
    for (Index c = 0; c < channels; ++c) {
      total = add(total, load_first(first + c * steps.channel + i, min(count - i, kW)));
    }
    store(totals + i, total);
  }
}

// Of the pixels under the tile that starts at this window. A NaN counts as inf.
Extremes pixel_peaks(const WinogradSample& p, Index image, Index group, Point window) {
  const Window& g = p.window;
  const Steps in(p.groups * p.channels, image_size(g), p.channels_last);
  const Index top = window.h - g.h.pad, left = window.w - g.w.pad;
  const Range rows = inside(top, 1, g.h.image, kSide), columns = inside(left, 1, g.w.image, kSide);
  // Compared as integers, NaN is the largest.
  const auto join = [](V a, V b) { return bits_of(a) > bits_of(b) ? a : b; };
  const auto add = [](V peak, V values) {
    const Bits<float> a = bits_of(peak), b = bits_of(magnitude(values));
    return (V)(a > b ? a : b);
  };
  Extremes extremes;
  for (Index row = rows.begin; row < rows.end && size(columns); ++row) {
    float peaks[kSide + kW] = {};
    for (Index slice = 0; slice < g.d.kernel; ++slice) {
      const Index plane = position(g.d, window.d, slice);
      if (!in_image(g.d, plane)) continue;
      const Index pixel = (plane * g.h.image + top + row) * g.w.image + left + columns.begin;
      fold_channels(p.x + in.at(image, group * p.channels, pixel), in, p.channels, size(columns),
                    add, join, peaks);
    }
    for (Index i = 0; i < size(columns); ++i) {
      extremes.add(peaks[i] == peaks[i] ? peaks[i] : kInfinity<float>);
    }
  }
  return extremes;
}

Extremes tap_energies(const WinogradSample& p, const float* weight) {
  const Steps steps(p.channels, tap_count(p.window), p.channels_last);
  float energies[9 + kW] = {};
  for (Index slice = 0; slice < p.window.d.kernel; ++slice) {
    fold_channels(
        weight + steps.at(0, 0, 9 * slice), steps, p.channels, 9,
        [](V sum, V values) { return fma(values, values, sum); }, [](V a, V b) { return a + b; },
        energies);
  }
  Extremes extremes;
  for (int tap = 0; tap < 9; ++tap) extremes.add(energies[tap]);
  return extremes;
}

bool is_suspect(const WinogradSample& p, Index filter, const float* patch, float peak) {
  const Index depth = p.channels * tap_count(p.window);
  const float* weight = p.weight + filter * depth;
  const Extremes taps = tap_energies(p, weight);
  if (taps.most > kTapRange * kTapRange * taps.least) return true;

  V sums{}, terms{};
  Bits<float> bits{};
  for (Index i = 0; i < depth; i += kW) {
    const V weights = load_up_to(weight + i, depth - i),
            products = weights * load_up_to(patch + i, depth - i);
    sums += products;
    terms += magnitude(products);
    bits |= bits_of(magnitude(weights));
  }
  const float sum = __builtin_fabsf(sum_of_lanes(sums)[0]);
  const bool is_live = peak > 0 && any(bits != 0);
  return !(sum < kInfinity<float>) || sum < sum_of_lanes(terms)[0] / kCancellation ||
         (is_live && sum < (1 + __builtin_sqrtf(taps.most) + peak) * kUnderflow);
}

// The multiples of an irrational number spread evenly, whatever pattern the operands have.
Index nth_spread(Index n, double irrational, Index count) {
  const double turns = n * irrational;
  return min((turns - static_cast<Index>(turns)) * count, count - 1);
}

// A lone repair costs several times its share of a tile's, so one of a few filters is enough.
bool needs_repair(const WinogradSample& p, Index n, float* patch) {
  constexpr Index kFilters = 3;
  const Index plane = window_count(p.window),
              position = nth_spread(n, 0.6180339887498949, p.batch * plane);
  const Index image = position / plane, group = nth_spread(n, 0.7320508075688772, p.groups);
  const Point window = nth_window(p.window, position % plane);
  const Index depth = p.channels * tap_count(p.window);
  const auto filter_at = [&](Index i) {
    return group * p.filters + nth_spread(n * kFilters + i, 0.4142135623730951, p.filters);
  };
  // Little else reads a prepared weight's plain values, so they come from memory.
  for (Index i = 0; i < kFilters; ++i) prefetch_rows(p.weight + filter_at(i) * depth, 0, 1, depth);
  const Extremes pixels =
      pixel_peaks(p, image, group, {window.d, window.h / kTile * kTile, window.w / kTile * kTile});
  if (pixels.most > kPixelRange * pixels.least || pixels.most == kInfinity<float>) return true;
  gather_window(p, image, group, window, patch);
  for (Index i = 0; i < kFilters; ++i) {
    if (is_suspect(p, filter_at(i), patch, pixels.most)) return true;
  }
  return false;
}

// Clean operands pass after one round, which takes a few hundredths of the convolution's time.
bool pays(const WinogradSample& p, float* patch) {
  const Index round = clamp(tile_count(p.batch, p.window) * p.groups * p.filters / 384, 3, 12);
  // A narrow layer saves too little to pay for any repairs.
  const Index rounds = 4, affordable = min(p.channels, p.filters) < 48 ? 0 : rounds * round / 6;
  for (Index n = 1, repairs = 0; n <= rounds * round; ++n) {
    repairs += needs_repair(p, n, patch);
    if (repairs > affordable) return false;
    if (repairs < n / round) break;
  }
  return true;
}

void winograd_sample(const WinogradSample& p, const Share& share) {
  *p.pays = pays(p, reinterpret_cast<float*>(share.scratch));
}

}  // namespace

OPSMITH_PLAIN_KERNEL(WinogradSample, winograd_sample);

}  // namespace opsmith
