// Runs a plan: cuts the problem into units for the threads that there are, and hands it to a
// kernel.
#include <limits>

#include "ops/convolution/flip.h"
#include "ops/convolution/kernels/pixel_lanes.h"
#include "ops/convolution/kernels/pointwise.h"
#include "ops/convolution/kernels/tiled_depthwise.h"
#include "ops/convolution/methods.h"
#include "ops/matrix/blocking.h"
#include "ops/matrix/product.h"
#include "ops/spatial/checks.h"
#include "ops/weights/weight.h"

namespace opsmith {
namespace {

template <class T>
void run_without_channels(const Out& out, const Convolution<T>& p, Index pixels) {
  const Index filters = p.groups * p.filters;
  solve(out, WithoutChannels<T>{p, pixels}, p.batch * (p.channels_last ? pixels : filters),
        10.0 * p.batch * filters * pixels);
}

// `rest` are the members that the problem has beyond Direct's.
template <template <class> class Problem, class T, class... Rest>
void run_direct(const Out& out, const Convolution<T>& p, const Box& outputs, Index most,
                double cost, Rest... rest) {
  // Boxes repeat the copy of the weights, and parts that of the data.
  const Index least = p.filters > kDirectFilters ? most / 2 : most / 16;
  const Boxes boxes = plan_boxes(p.groups, outputs, least, most, cost);
  const Index units = p.groups * box_count(boxes);
  const Index parts = filter_parts(units, p.filters, kDirectFilters, cost);
  solve(out, Problem<T>{{p, boxes, parts}, rest...}, units * parts, cost);
}

template <template <class> class Problem, class T, class... Rest>
void run_lanes(const Out& out, const Convolution<T>& p, const Box& outputs, Index most, double cost,
               Index turns, Rest... rest) {
  const Index all_lanes = active_lanes(sizeof(T)), lanes = all_lanes / turns * turns;
  const Index run = 64 / sizeof(T) / all_lanes * lanes;  // About a cache line.
  const Index runs = ceil_div(p.groups, run);
  const Boxes boxes = plan_boxes(runs, outputs, most / 4, most, cost);
  solve(out, Problem<T>{{p, boxes, lanes, run, turns}, rest...}, runs * box_count(boxes), cost);
}

template <class Problem, class T>
void run_blocks(const Out& out, const Convolution<T>& p, Index slabs, Index positions, Index block,
                double cost) {
  const Blocking blocking = plan_blocks(slabs, positions, block, p.filters, cost);
  solve(out, Problem{p, blocking}, slabs * blocking.blocks * blocking.parts, cost);
}

template <class T>
void run_pixel_lanes(const Out& out, Convolution<T> p, bool transposed, Index most, double cost) {
  const Box positions = all_positions(p.batch, p.window, transposed);
  const Index runs = ceil_div(p.groups, groups_together(p));
  const Boxes boxes = plan_boxes(runs, positions, most / 8, most, cost);
  solve(out, PixelLanes<T>{p, transposed, boxes}, runs * box_count(boxes), cost);
}

template <class T>
bool has_finite_weights(const Convolution<T>& p) {
  // Only inf and NaN carry from the exponent into the sign.
  using Bits = Unsigned<sizeof(T)>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1),
                 kOne = Bits{1} << (std::numeric_limits<T>::digits - 1);
  Bits carries = 0;
  const auto add = [&](const T* weights, Index count) {
    for (Index i = 0; i < count; ++i) {
      Bits bits;
      std::memcpy(&bits, weights + i, sizeof bits);
      carries |= (bits & ~kSign) + kOne;
    }
  };
  constexpr Index kRun = 64;  // The compiler vectorises only a loop of known length.
  const Index count = p.groups * p.channels * p.filters * tap_count(p.window);
  for (Index i = 0; i + kRun <= count; i += kRun) add(p.weight + i, kRun);
  add(p.weight + count / kRun * kRun, count % kRun);
  return carries < kSign;
}

bool winograd_pays(const Out& out, const Convolution<float>& p) {
  bool pays;
  solve(out, WinogradSample{p, &pays}, 1, 0);
  return pays;
}

void run_tiled_depthwise(const Out& out, const Convolution<float>& p, double cost) {
  const Index taps = tap_count(p.window), count = p.groups * taps;
  const auto pack = [&](const void*, void* form, const Out&) {
    for (Index i = 0; i < count; ++i) {
      static_cast<float*>(form)[i % taps * p.groups + i / taps] = p.weight[i];
    }
  };
  const void* const by_tap =
      p.prepared ? p.prepared->packed({"by_tap"}, count * sizeof(float), pack, nullptr, out)
                 : nullptr;
  solve(out, TiledDepthwise{p, static_cast<const float*>(by_tap)},
        p.batch * p.window.d.windows * p.window.h.windows, cost);
}

// Whether the method reads a prepared weight in a form of its own, rather than in C order.
bool has_form(ConvolutionMethod) { return false; }
bool has_form(DeconvolutionMethod) { return false; }

}  // namespace

template <class T>
void run_plan(const Out& out, Convolution<T> p, LayerPlan<ConvolutionMethod> plan) {
  using Method = ConvolutionMethod;
  const Window& g = p.window;
  if (p.prepared && !has_form(plan.method)) p.weight = p.prepared->template values<T>(out);
  if (running(plan.method) == Method::kSmall) return run_on(active_isa, SmallConvolution<T>{p}, {});
  if (plan.method == Method::kNoChannels) return run_without_channels(out, p, window_count(g));
  simplify(p.window);
  const Index pixels = window_count(g), slabs = p.batch * p.groups;
  const double cost =
      kProductCost<T> * multiply_adds(p) * (1 + 4.0 / p.filters) + 0.5 * slabs * p.filters * pixels;
  const auto flush = FlushToZero::for_product<T>(cost);
  const Box outputs = all_windows(p.batch, g);
  switch (plan.method) {
    case Method::kDense: {
      const Index depth = p.channels * tap_count(g);
      return run_product<T>(
          out, {dense_factor(p.x, p.batch, depth), dense_factor(p.weight, p.filters, depth), depth,
                p.epilogue, p.y});
    }
    case Method::kTiledDepthwise:
      if constexpr (std::is_same_v<T, float>) run_tiled_depthwise(out, p, cost);
      return;
    case Method::kPixelDepthwise:
      return solve(out, PixelDepthwise<T>{p}, p.batch * pixels, cost, 32);
    case Method::kChannelLanes: {
      const Index turns = p.channels, repeats = p.filters / turns;
      p.groups *= p.filters;
      p.channels = p.filters = 1;
      return run_lanes<LaneConvolution>(out, p, outputs, plan.block, cost, turns, repeats);
    }
    case Method::kWinograd:
      if constexpr (std::is_same_v<T, float>) {
        if (forced_method<Method> == kNoMethod && !winograd_pays(out, p)) {
          return run_plan(out, p, choose_convolution(p, Summation::kDirect));
        }
        run_blocks<WinogradConvolution>(out, p, p.groups, tile_count(p.batch, g), plan.block,
                                        cost / 3);
      }
      return;
    case Method::kGroupLanes:
      return run_lanes<LaneConvolution>(out, p, outputs, plan.block, cost, 1);
    case Method::kStencil:
      return solve(out, PlaneDepthwise<T>{p}, slabs * p.filters * stencil_units_per_plane(g), cost);
    case Method::kPixelLanes:
      return run_pixel_lanes(out, p, false, plan.block, cost);
    case Method::kEachTap:
      if (!has_finite_weights(p))
        return run_plan(out, p, choose_convolution(p, Summation::kDirect, false));
      return run_direct<EachTap>(out, p, outputs, plan.block, cost, false, false);
    case Method::kDirect:
      return run_direct<DirectConvolution>(out, p, outputs, plan.block, cost);
    case Method::kRows:
      return run_blocks<RowConvolution<T>>(out, p, p.groups, p.batch * pixels, kDenseBlock, cost);
    default:
      return run_blocks<PatchConvolution<T>>(
          out, p, slabs, pixels, streams_planes(p) ? kStreamedPixels : kPixelBlock, cost);
  }
}

template <class T>
void run_plan(const Out& out, Convolution<T> p, LayerPlan<DeconvolutionMethod> plan) {
  using Method = DeconvolutionMethod;
  const Window& g = p.window;
  if (p.prepared && !has_form(plan.method)) p.weight = p.prepared->template values<T>(out);
  if (running(plan.method) == Method::kSmall)
    return run_on(active_isa, SmallDeconvolution<T>{p}, {});
  const Index pixels = image_size(g), slabs = p.batch * p.groups;
  if (plan.method == Method::kNoChannels) return run_without_channels(out, p, pixels);
  const double cost = kProductCost<T> * multiply_adds(p) * (1 + 16.0 / p.channels) +
                      0.5 * slabs * p.filters * pixels;
  const auto flush = FlushToZero::for_product<T>(cost);
  const Box outputs = all_pixels(p.batch, g);
  if (plan.method == Method::kFlipped) {
    if (!run_flipped(out, p, Summation::kDirect)) run_plan(out, p, choose_deconvolution(p, false));
  } else if (plan.method == Method::kPixelLanes) {
    if (!has_finite_weights(p)) return run_plan(out, p, choose_deconvolution(p, false));
    simplify(p.window);
    run_pixel_lanes(out, p, true, plan.block, cost);
  } else if (plan.method == Method::kPixelDepthwise) {
    solve(out, PixelDeconvolution<T>{p}, p.batch * pixels, cost, 32);
  } else if (plan.method == Method::kGroupLanes) {
    run_lanes<LaneDeconvolution>(out, p, outputs, plan.block, cost, 1);
  } else if (plan.method == Method::kScatter) {
    // Parts repeat the copy of the data, and boxes the blocks on their borders.
    const Index least = 3 * kPixelBlock * max(pixels / window_count(g), 1);
    const Boxes boxes = plan_boxes(slabs, all_pixels(1, g), least, pixels, cost);
    const Index parts = filter_parts(slabs * box_count(boxes), p.filters, 1, cost);
    solve(out, ScatterDeconvolution<T>{p, boxes, parts}, slabs * box_count(boxes) * parts, cost);
  } else {
    run_direct<EachTap>(out, p, outputs, plan.block, cost, true,
                        plan.method == Method::kJoinedTaps);
  }
}

template void run_plan(const Out&, Convolution<float>, LayerPlan<ConvolutionMethod>);
template void run_plan(const Out&, Convolution<double>, LayerPlan<ConvolutionMethod>);
template void run_plan(const Out&, Convolution<float>, LayerPlan<DeconvolutionMethod>);
template void run_plan(const Out&, Convolution<double>, LayerPlan<DeconvolutionMethod>);

}  // namespace opsmith
