#include "ops/convolution/convolution.h"

namespace opsmith {
namespace {

// At most how many inputs reach a box of `most` outputs.
double most_inputs_over(const Window& g, Index batch, Index most) {
  double inputs = 1;
  for (const WindowAxis& a : {g.w, g.h, g.d, WindowAxis{batch, batch}}) {
    inputs *= min(ceil_div(clamp(most, 1, a.image) + span(a) - 1, a.stride), a.windows);
    most /= a.image;
  }
  return inputs;
}

template <class T>
bool try_group_lanes(const Out& out, const Convolution<T>& p, double cost) {
  if (!suits_group_lanes(p) || p.channels == 0) return false;
  // With enough channels, a product over each plane pays for its scatter.
  if (!p.channels_last && (2 * p.groups < active_lanes<T>() || p.channels >= 12)) return false;
  const Index most = 512;
  if (most_inputs_over(p.window, p.batch, most) * p.channels > kMostLaneVectors) return false;
  const LaneDeconvolution<T> problem{
      plan_group_lanes(p, all_pixels(p.batch, p.window), most, cost)};
  solve(out, problem, unit_count(problem), cost);
  return true;
}

// Compares estimates of the time for each multiply-add.
template <class T>
bool prefers_direct(const Convolution<T>& p) {
  const Window& g = p.window;
  if (p.channels_last || p.channels == 0) return true;
  const Index pixels = window_count(g);
  const double outputs = image_size(g), uses = 1.0 * pixels * tap_count(g) / outputs;
  const double in_box =
      std::min(1.0 * p.batch, DirectDeconvolution<T>::kLargestBox / outputs) * pixels;
  const double direct = lane_waste<T>(p.filters) * (kPlanarCost + 2 * kTransposeCost / in_box +
                                                    (8 + 2 * kTransposeCost / uses) / p.channels);
  const double scatter = (g.w.stride > 2 ? 48 : 12) + 512.0 / g.w.windows;
  return direct < lane_waste<T>(pixels) * (1 + kTransposeCost / min(pixels, kPixelBlock)) +
                      scatter / p.channels;
}

template <class T>
void solve_deconvolution(const Out& out, Convolution<T> p) {
  if (p.batch == 0 || p.filters == 0) return;
  const Window& g = p.window;
  const Index slabs = p.batch * p.groups, outputs = slabs * p.filters * image_size(g);
  const double products = multiply_adds(p);
  if (products > 0 && products <= kSmallConvolution && outputs <= kSmallConvolution &&
      slabs * window_count(g) <= 16) {
    return run_on(active_isa, SmallDeconvolution<T>{p}, {});
  }
  // Without channels the data is empty, and its other sizes may be anything.
  if (p.channels == 0) p.window.d.windows = p.window.h.windows = p.window.w.windows = 1;
  const double cost = kProductCost<T> * products * (1 + 16.0 / max(p.channels, 1)) + 0.5 * outputs;
  if (suits_pixel_depthwise(p))
    return solve(out, PixelDeconvolution<T>{p}, p.batch * image_size(g), cost, 32);
  if (try_group_lanes(out, p, cost)) return;
  if (prefers_direct(p)) {
    constexpr Index kMost = DirectDeconvolution<T>::kLargestBox;
    const bool joins_taps =
        p.channels_last && 2 * p.filters <= active_lanes<T>() &&
        most_inputs_over(g, p.batch, kMost) <= DirectDeconvolution<T>::kMostInputs;
    const DirectDeconvolution<T> problem{plan_direct(p, all_pixels(p.batch, g), kMost, cost),
                                         joins_taps};
    return solve(out, problem, unit_count(problem), cost);
  }
  // Parts repeat the copy of the data, and boxes the blocks on their borders.
  const Index least = 3 * kPixelBlock * max(image_size(g) / window_count(g), 1);
  const Boxes boxes = plan_boxes(slabs, all_pixels(1, g), least, image_size(g), cost);
  const Index parts = filter_parts(slabs * box_count(boxes), p.filters, 1, cost);
  solve(out, ScatterDeconvolution<T>{p, boxes, parts}, slabs * box_count(boxes) * parts, cost);
}

void deconvolution(const Floats& data, const Floats& weight, const Bias& bias,
                   std::optional<bool> no_bias, const Option& kernel, const Option& stride,
                   const Option& dilate, const Option& pad, const Option& adj,
                   const Option& target_shape, std::optional<Index> num_filter, Index num_group,
                   std::optional<Layout> layout, Out out) {
  Filter filter(true, data, weight, bias, kernel, stride, dilate, pad, num_filter, num_group,
                no_bias, layout);
  Sizes extra = filter.spatial.read(adj, "adj", 0, 0), result{};
  const Sizes target = filter.spatial.read(target_shape, "target_shape", 0, 0);
  const bool has_target = target[0] || target[1] || target[2];
  for (int i = 0; i < filter.spatial.rank; ++i) {
    WindowAxis& a = filter.spatial.axis(filter.window, i);
    a.windows = filter.spatial.sizes(data.shape)[i];
    require(a.windows > 0, "data of shape ", data.shape, " has an empty spatial axis");
    const Index full = checked_extent(a.windows - 1, a.stride, "stride") + span(a);
    if (has_target) {
      const Index excess = full - target[i];
      require(target[i] > 0 && excess >= 0, "target_shape must be from 1 to ", full,
              " on spatial axis ", i, ", got ", target[i]);
      require(excess % 2 == 0 || a.stride > 1, "at stride 1, target_shape must differ from ", full,
              " by an even number on spatial axis ", i, ", got ", target[i]);
      a.pad = (excess + 1) / 2;
      extra[i] = excess % 2;
    }
    require(extra[i] < a.stride, "adj must be less than the stride ", a.stride, ", got ", extra[i]);
    result[i] = a.image = full - 2 * a.pad + extra[i];
    require(a.image > 0, "pad ", a.pad, " leaves nothing of the ", full + extra[i],
            " outputs on spatial axis ", i);
  }
  with_float_type(data.dtype, [&](auto zero) {
    solve_deconvolution(out, filter.problem<decltype(zero)>(out, result));
  });
}

const Registration kDeconvolution = register_function<deconvolution>(
    "npx.deconvolution", "data", "weight", "bias", "no_bias", "kernel", "stride", "dilate", "pad",
    "adj", "target_shape", "num_filter", "num_group", "layout", "out");

}  // namespace

template <class T>
void run_deconvolution(const Out& out, const Convolution<T>& p) {
  solve_deconvolution(out, p);
}
template void run_deconvolution(const Out&, const Convolution<float>&);
template void run_deconvolution(const Out&, const Convolution<double>&);

}  // namespace opsmith
