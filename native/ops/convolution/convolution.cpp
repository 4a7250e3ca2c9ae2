#include "ops/convolution/convolution.h"

#include "ops/matrix/product.h"

namespace opsmith {
namespace {

// Below this many channels or filters, the transforms cost more than the products save.
constexpr Index kWinogradLeast = 16;

bool try_winograd(const Out&, const Convolution<double>&, double) { return false; }

bool try_winograd(const Out& out, const Convolution<float>& p, double cost) {
  using Winograd = WinogradConvolution;
  const Window& g = p.window;
  const auto suits = [](const WindowAxis& a) {
    return a.kernel == 3 && a.stride == 1 && a.dilate == 1 && a.windows >= 3;
  };
  if (g.d.kernel > Winograd::kMaxSlices || !suits(g.h) || !suits(g.w) ||
      min(p.channels, p.filters) < kWinogradLeast) {
    return false;
  }
  const Index tiles = tile_count(p.batch, g);
  // Slices multiply the transforms, which should stay in the L2 cache if the channels are few.
  const Index most = Winograd::kMaxTilesInBlock / (g.d.kernel > 1 && p.channels <= 64 ? 3 : 1);
  const Index block = min(Winograd::kMaxTransforms / (g.d.kernel * round_up(p.channels, 64)), most);
  // With fewer tiles, transforming the weights costs more than using them saves.
  if (min(tiles, block) < 4) return false;
  const Blocking blocking = plan_blocks(p.groups, tiles, block, p.filters, cost / 3);
  solve(out, Winograd{p, blocking}, p.groups * blocking.blocks * blocking.parts, cost / 3);
  return true;
}

// At most how many pixels, with the padding, lie under a box of `most` windows.
double most_pixels_under(const Window& g, Index batch, Index most) {
  double pixels = 1;
  for (const WindowAxis& a : {g.w, g.h, g.d, WindowAxis{batch, batch}}) {
    pixels *= (clamp(most, 1, a.windows) - 1.0) * a.stride + span(a);
    most /= a.windows;
  }
  return pixels;
}

// Whether a padded copy of a box fits in `room` pixels, and is not mostly the gaps of a dilation.
bool suits_boxes(const Window& g, Index batch, Index most, double room) {
  const double patches = 1.0 * min(most, batch * window_count(g)) * tap_count(g);
  return most_pixels_under(g, batch, most) <= std::min(room, 8 * patches);
}

template <class T>
bool try_lanes(const Out& out, const Convolution<T>& p, Index turns, Index repeats, double cost) {
  const Window& g = p.window;
  // A box stays near the L1 cache, unless its margins would then outweigh it.
  Index most = turns > 1 ? 224 / min(g.w.stride, 2) : 384 / p.channels + 64;
  while (most < 2048 && most < window_count(g) &&
         most_pixels_under(g, 1, 2 * most) < 1.6 * most_pixels_under(g, 1, most)) {
    most *= 2;
  }
  if (!suits_boxes(g, p.batch, most, kMostLaneVectors / p.channels)) return false;
  const LaneConvolution<T> problem{plan_group_lanes(p, all_windows(p.batch, g), most, cost, turns),
                                   turns, repeats};
  solve(out, problem, unit_count(problem), cost);
  return true;
}

template <class T>
bool try_group_lanes(const Out& out, const Convolution<T>& p, double cost) {
  const Window& g = p.window;
  if (!suits_group_lanes(p)) return false;
  if (!p.channels_last) {
    // Wide rows fill the vectors as they are, with no transposing.
    const Index lanes = active_lanes<T>();
    if (2 * p.groups < lanes ||
        (p.channels == 1 && tap_count(g) < 20 && g.w.windows > max(lanes / 2, 7)))
      return false;
  }
  return try_lanes(out, p, 1, 1, cost);
}

// For groups that fit a vector, with as many filters as channels or a multiple of that.
template <class T>
bool try_channel_lanes(const Out& out, Convolution<T> p, double cost) {
  const Index turns = p.channels, lanes = active_lanes<T>();
  if (p.groups == 1 || p.filters == 1 || p.filters % turns || p.filters > lanes) return false;
  const Index repeats = p.filters / turns;
  if (repeats > 1 && !p.channels_last) return false;
  p.groups *= repeats;
  // Any two are too much: slow shuffles, few taps for each shuffle, and transposing the data.
  if ((active_isa == Isa::kBaseline) + (tap_count(p.window) < 3) + !p.channels_last > 1)
    return false;
  if (!p.channels_last && 2 * p.groups * turns < lanes) return false;
  // With few windows, ordering the weights would take longer than the sums.
  if (p.batch * window_count(p.window) < 2 * turns) return false;
  // The weights of all vectors are kept.
  const double weights = 1.0 * ceil_div(p.groups, lanes / turns) * turns * tap_count(p.window);
  if (weights > kMostLaneVectors) return false;
  p.groups *= turns;
  p.channels = p.filters = 1;
  return try_lanes(out, p, turns, repeats, cost);
}

// Compares estimates of the time for each multiply-add.
template <class T>
bool try_direct(const Out& out, const Convolution<T>& p, double cost) {
  const Window& g = p.window;
  const Index pixels = window_count(g), positions = p.batch * pixels;
  const Index depth = p.channels * tap_count(g);
  const bool is_padded = !is_within(pixels_under(g, all_windows(1, g)), all_pixels(1, g));
  const double room = kScratchBytes / 2.0 / sizeof(T) / p.channels;
  Index most = kDirectBox;
  // Each block of filters reads the box again, so it should stay in the L2 cache.
  while (most > 256 && most_pixels_under(g, p.batch, most) > room / 24) most /= 2;
  if (is_padded && !suits_boxes(g, p.batch, most, room)) return false;

  // An offset is loaded for each step, which a tile of wide vectors hides.
  const double indexing = active_lanes<float>() < 16 ? 1.05 : 1;
  double direct = lane_waste<T>(p.filters) * (indexing + kTransposeCost / min(positions, most)),
         other;
  if (is_padded) {
    const double copies = most_pixels_under(g, p.batch, most) / min(positions, most);
    direct += 2 * kTransposeCost * copies / (p.filters * tap_count(g));
  }
  if (p.channels_last) {
    // Patches are gathered a run at a time: a tap, or without gaps a row of taps.
    const Index run = p.channels * (p.groups == 1 && g.w.dilate == 1 ? g.w.kernel : 1);
    const double gather = tap_count(g) > 1 ? 32.0 * active_lanes<T>() / run : 0;
    other = lane_waste<T>(positions) *
            (1 + (1.5 * kTransposeCost + gather) / p.filters + kTransposeCost / depth);
  } else {
    direct *= 1 + (kPlanarCost - 1) / g.w.kernel + 1.5 * kTransposeCost / depth;
    // Patches are gathered a row of windows at a time, and beyond stride 2 a value at a time.
    const double gather = (g.w.stride > 2 ? 32 : g.w.stride == 2 ? 14 : 4) + 256.0 / g.w.windows;
    other = lane_waste<T>(pixels) * (1 + gather * active_lanes<float>() / 16 / p.filters);
  }
  if (direct >= other) return false;
  const DirectConvolution<T> problem{plan_direct(p, all_windows(p.batch, g), most, cost)};
  solve(out, problem, unit_count(problem), cost);
  return true;
}

template <class T>
void solve_without_channels(const Out& out, const Convolution<T>& p) {
  const Index all_filters = p.groups * p.filters, pixels = window_count(p.window);
  const Index run = p.channels_last ? 1 : pixels, count = p.batch * all_filters * pixels;
  parallel_for(out.host, count, 10.0 * count, [&](const Share& share) {
    for (Index i = share.begin; i < share.end; ++i) {
      p.y[i] = p.bias ? p.bias[i / run % all_filters] : 0;
    }
  });
}

template <class T>
void solve_convolution(const Out& out, Convolution<T> p) {
  if (p.batch == 0 || p.filters == 0) return;
  if (p.channels == 0) return solve_without_channels(out, p);
  const Window& g = p.window;
  const double products = multiply_adds(p);
  if (products <= kSmallConvolution && p.batch * p.groups * window_count(g) <= 16) {
    return run_on(active_isa, SmallConvolution<T>{p}, {});
  }

  simplify(p.window);
  const Index pixels = window_count(g), taps = tap_count(g), slabs = p.batch * p.groups;
  const double outputs = static_cast<double>(slabs * p.filters) * pixels;
  const double cost = kProductCost<T> * products * (1 + 4.0 / p.filters) + 0.5 * outputs;

  const bool covers_image = pixels == 1 && taps == image_size(g) && g.w.kernel == taps &&
                            g.w.dilate == 1 && g.d.pad + g.h.pad + g.w.pad == 0;
  if (covers_image && p.groups == 1) {
    return solve_dense<T>(out, {p.x, p.weight, p.bias, p.y, p.batch, p.filters, p.channels * taps});
  }
  const bool is_thin = joins_pixels(p, active_lanes<T>() / 2);
  // A copy of the data would not pay with few taps, few that neighbouring windows share, or groups
  // that fill only a corner of a vector.
  if (suits_pixel_depthwise(p) && (taps <= 9 || g.w.stride > 1 || g.w.dilate > 1 || is_thin)) {
    return solve(out, PixelDepthwise<T>{p}, p.batch * pixels, cost, 32);
  }
  if (try_channel_lanes(out, p, cost)) return;
  if (try_winograd(out, p, cost) || try_group_lanes(out, p, cost)) return;
  if (!p.channels_last && p.channels == 1 && p.filters < 4 && suits_stencil(g)) {
    return solve(out, PlaneDepthwise<T>{p}, slabs * p.filters * stencil_units_per_plane(g), cost);
  }
  if (try_direct(out, p, cost)) return;
  if (p.channels_last) {
    const Blocking blocking = plan_blocks(p.groups, p.batch * pixels, kDenseBlock, p.filters, cost);
    return solve(out, RowConvolution<T>{p, blocking}, p.groups * blocking.blocks * blocking.parts,
                 cost);
  }
  const Blocking blocking = plan_blocks(slabs, pixels, kPixelBlock, p.filters, cost);
  solve(out, PatchConvolution<T>{p, blocking}, slabs * blocking.blocks * blocking.parts, cost);
}

void convolution(const Floats& data, const Floats& weight, const Bias& bias,
                 std::optional<bool> no_bias, const Option& kernel, const Option& stride,
                 const Option& dilate, const Option& pad, std::optional<Index> num_filter,
                 Index num_group, std::optional<Layout> layout, Out out) {
  Filter filter(false, data, weight, bias, kernel, stride, dilate, pad, num_filter, num_group,
                no_bias, layout);
  const Sizes result = fit_windows(filter);
  with_float_type(data.dtype, [&](auto zero) {
    solve_convolution(out, filter.problem<decltype(zero)>(out, result));
  });
}

const Registration kConvolution = register_function<convolution>(
    "npx.convolution", "data", "weight", "bias", "no_bias", "kernel", "stride", "dilate", "pad",
    "num_filter", "num_group", "layout", "out");

}  // namespace

template <class T>
void run_convolution(const Out& out, const Convolution<T>& p) {
  solve_convolution(out, p);
}
template void run_convolution(const Out&, const Convolution<float>&);
template void run_convolution(const Out&, const Convolution<double>&);

}  // namespace opsmith
