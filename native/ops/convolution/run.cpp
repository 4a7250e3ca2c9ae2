// Runs a plan: cuts the problem into units for the threads that there are, and hands it to a
// kernel.
#include "ops/convolution/flip.h"
#include "ops/convolution/forms.h"
#include "ops/convolution/kernels/pixel_lanes.h"
#include "ops/convolution/kernels/pointwise.h"
#include "ops/convolution/kernels/resident.h"
#include "ops/convolution/kernels/tiled_depthwise.h"
#include "ops/convolution/methods.h"
#include "ops/matrix/blocking.h"
#include "ops/matrix/prepared.h"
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

bool winograd_pays(const Out& out, const Convolution<float>& p) {
  bool pays;
  solve(out, WinogradSample{p, &pays}, 1, 0);
  return pays;
}

void run_tiled_depthwise(const Out& out, const Convolution<float>& p, double cost) {
  const Index count = p.groups * tap_count(p.window);
  const auto pack = [&](const void*, void* form, const Out&) {
    pack_by_tap(p, static_cast<float*>(form));
  };
  const bool fetches = p.batch * image_size(p.window) * p.groups > 192 << 10;
  const void* const by_tap =
      p.prepared ? p.prepared->packed({"by_tap"}, count * sizeof(float), pack, nullptr, out)
                 : nullptr;
  solve(out, TiledDepthwise{p, static_cast<const float*>(by_tap), fetches},
        p.batch * p.window.d.windows * p.window.h.windows, cost);
}

void run_winograd(const Out& out, const Convolution<float>& p, LayerPlan<ConvolutionMethod> plan,
                  double cost) {
  const Isa isa = active_isa;
  const WinogradForm form =
      p.prepared ? kept_winograd_form(out, isa, p, plan.keeps_transforms) : WinogradForm{};
  const Blocking blocking =
      plan_blocks(p.groups, tile_count(p.batch, p.window), plan.block, p.filters, cost);
  solve_on(isa, out, WinogradConvolution{p, blocking, form},
           p.groups * blocking.blocks * blocking.parts, cost);
}

// A plain weight is packed for the one call, and a prepared one keeps its panels.
template <class T>
class Panels {
 public:
  Panels(const Out& out, Isa isa, const Convolution<T>& p, bool transposed)
      : own_(p.prepared ? 0 : panels_size(p) * sizeof(T), "to pack the weights"),
        kept_(p.prepared ? kept_panels(out, isa, p, transposed) : nullptr) {
    if (!kept_) pack_panels(out, isa, p, transposed, own_.data<T>());
  }

  const T* data() const { return kept_ ? kept_ : own_.data<T>(); }

 private:
  const Buffer own_;
  const T* const kept_;
};

void run_resident(const Out& out, const Convolution<float>& p, bool transposed, Index most,
                  double cost) {
  const Isa isa = active_isa;
  std::optional<Panels<float>> panels;
  if (!transposed) panels.emplace(out, isa, p, false);
  const Boxes boxes = plan_boxes(1, all_windows(p.batch, p.window), 48, most, cost);
  solve_on(isa, out, ResidentConvolution{p, transposed, boxes, panels ? panels->data() : nullptr},
           box_count(boxes), cost);
}

// `rest` are the members that the problem has between Direct's and the panels.
template <class Problem, class T, class... Rest>
void run_packed(const Out& out, const Convolution<T>& p, bool transposed, Index most,
                Index least_filters, double cost, Rest... rest) {
  const Isa isa = active_isa;
  const Panels<T> panels(out, isa, p, transposed);
  // Boxes read the weights again, and parts the data.
  const Box outputs = transposed ? all_pixels(p.batch, p.window) : all_windows(p.batch, p.window);
  const bool splits_filters =
      p.filters >= 2 * least_filters && p.filters * tap_count(p.window) > volume(outputs);
  const Boxes boxes = plan_boxes(p.groups, outputs, splits_filters ? most : 24, most, cost);
  const Index units = p.groups * box_count(boxes);
  const Index parts = filter_parts(units, p.filters, least_filters, cost);
  solve_on(isa, out, Problem{{p, boxes, parts}, rest..., panels.data()}, units * parts, cost);
}

// The share of the data that is not zero, in a sample that the shapes alone fix.
template <class T>
double sampled_density(const Convolution<T>& p) {
  constexpr Index kRuns = 64, kLength = 16;
  const Index size = p.batch * image_size(p.window) * p.groups * p.channels;
  if (size < kLength) return 1;
  Index count = 0;
  for (Index i = 0; i < kRuns; ++i) {
    // The multiples of an irrational number spread evenly, whatever pattern the data has.
    const double turns = i * 0.6180339887498949;
    const T* run = p.x + static_cast<Index>((turns - static_cast<Index>(turns)) * (size - kLength));
    for (Index j = 0; j < kLength; ++j) count += run[j] != 0;
  }
  return 1.0 * count / (kRuns * kLength);
}

// Whether the method reads a prepared weight in a form of its own, rather than in C order.
bool has_form(ConvolutionMethod method) {
  using Method = ConvolutionMethod;
  return method == Method::kDense || method == Method::kResident || method == Method::kPacked ||
         method == Method::kSparse;
}
bool has_form(DeconvolutionMethod method) { return method == DeconvolutionMethod::kPacked; }

}  // namespace

template <class T>
void run_plan(const Out& out, Convolution<T> p, LayerPlan<ConvolutionMethod> plan) {
  using Method = ConvolutionMethod;
  const Window& g = p.window;
  if (plan.sparse_below > 0 && sampled_density(p) < plan.sparse_below &&
      has_finite_weights(out, p)) {
    plan = {Method::kSparse, plan.sparse_box};
  }
  if (!has_form(plan.method)) use_values(out, p);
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
      const Factor rows = dense_factor(p.x, p.batch * pixels, depth);
      if (p.prepared)
        return run_prepared_product<T>(out, rows, *p.prepared, depth, p.epilogue, p.y);
      return run_product<T>(
          out, {rows, dense_factor(p.weight, p.filters, depth), depth, p.epilogue, p.y});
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
        run_winograd(out, p, plan, cost / 3);
      }
      return;
    case Method::kGroupLanes:
      return run_lanes<LaneConvolution>(out, p, outputs, plan.block, cost, 1);
    case Method::kStencil:
      return solve(out, PlaneDepthwise<T>{p}, slabs * p.filters * stencil_units_per_plane(g), cost);
    case Method::kPixelLanes:
      return run_pixel_lanes(out, p, false, plan.block, cost);
    case Method::kEachTap:
      if (!has_finite_weights(out, p))
        return run_plan(out, p, choose_convolution(p, Summation::kDirect, false));
      return run_direct<EachTap>(out, p, outputs, plan.block, cost, false, false);
    case Method::kResident:
      if constexpr (std::is_same_v<T, float>) run_resident(out, p, false, plan.block, cost);
      return;
    case Method::kPacked:
      return run_packed<PackedConvolution<T>>(out, p, false, plan.block, kDirectFilters, cost,
                                              false, has_finite_weights(out, p));
    case Method::kSparse:
      if (!has_finite_weights(out, p))
        return run_plan(out, p, choose_convolution(p, Summation::kDirect, false));
      if constexpr (std::is_same_v<T, float>) {
        run_packed<SparseConvolution>(out, p, false, plan.block, SparseConvolution::kFilters, cost);
      }
      return;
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
  if (!has_form(plan.method)) use_values(out, p);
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
    if (!has_finite_weights(out, p)) return run_plan(out, p, choose_deconvolution(p, false));
    simplify(p.window);
    run_pixel_lanes(out, p, true, plan.block, cost);
  } else if (plan.method == Method::kResident) {
    if constexpr (std::is_same_v<T, float>) run_resident(out, p, true, plan.block, cost);
  } else if (plan.method == Method::kPacked) {
    if (!has_finite_weights(out, p)) return run_plan(out, p, choose_deconvolution(p, false));
    run_packed<PackedConvolution<T>>(out, p, true, plan.block, kDirectFilters, cost, true, true);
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
