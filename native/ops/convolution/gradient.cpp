#include <utility>

#include "ops/convolution/checks.h"
#include "ops/convolution/choice.h"
#include "ops/convolution/flip.h"
#include "ops/convolution/kernels/weight_gradient.h"
#include "ops/copy/contiguous.h"
#include "runtime/buffer.h"

namespace opsmith {
namespace {

enum class DataMethod { kFlipped, kDeconvolution };
enum class WeightMethod { kTiles, kDotProducts, kStencil, kBatchLanes };

constexpr Choices<2> choices(DataMethod) { return {"flipped", "deconvolution"}; }
constexpr Choices<4> choices(WeightMethod) {
  return {"tiles", "dot_products", "stencil", "batch_lanes"};
}

DataMethod choose_data_gradient(const Window& g, bool has_finite_weights = true) {
  const bool can_flip = has_finite_weights && is_flippable(g);
  return choose_method<DataMethod>(
      [&](DataMethod method) { return method != DataMethod::kFlipped || can_flip; },
      [&] { return can_flip ? DataMethod::kFlipped : DataMethod::kDeconvolution; });
}

// With an image per lane: a group's data, gradient and sums.
double vectors_in_group(const ConvolutionShape& s) {
  const Window& g = s.window;
  return 1.0 * s.channels * (image_size(g) + 1.0 * s.filters * tap_count(g)) +
         s.filters * window_count(g);
}

WeightMethod choose_weight_gradient(const ConvolutionShape& s) {
  const bool can_slide =
      s.channels == 1 && s.filters <= kMostStencilFilters && fits_stencil(s.window);
  const Index windows = window_count(s.window);
  const bool fits_lanes = windows <= 256 && vectors_in_group(s) <= kMostLaneVectors / 2 &&
                          tap_count(s.window) <= kStencilTaps;
  return choose_method<WeightMethod>(
      [&](WeightMethod method) {
        return method == WeightMethod::kBatchLanes ? fits_lanes
                                                   : method != WeightMethod::kStencil || can_slide;
      },
      [&] {
        // The others pay for each plane, which the smallest repay even with most lanes empty.
        const Index images = min(s.batch, active_lanes(s.item_bytes));
        if (fits_lanes && s.filters < 6 && windows <= 16 * images) return WeightMethod::kBatchLanes;
        if (can_slide && suits_stencil(s.window)) return WeightMethod::kStencil;
        // Fewer filters would leave most of a vector unused.
        return s.filters >= 6 ? WeightMethod::kTiles : WeightMethod::kDotProducts;
      });
}

// `forward` has the gradient for its `x`, and the data's gradient for its `y`.
template <class T>
void run_data_gradient(const Out& out, const Convolution<T>& forward, DataMethod method,
                       std::optional<Summation> summation) {
  Convolution<T> p = forward;
  std::swap(p.channels, p.filters);
  if (running(method) == DataMethod::kDeconvolution) {
    run_plan(out, p, choose_deconvolution(p));
  } else if (!run_flipped(out, p, summation)) {
    run_data_gradient(out, forward, choose_data_gradient(p.window, false), summation);
  }
}

// As if the channels were first.
template <class T>
void run_weight_gradient(const Out& out, WeightGradient<T> p, WeightMethod method) {
  const Index depth = p.channels * tap_count(p.window), weights = p.groups * p.filters * depth;
  const Index positions = p.batch * window_count(p.window);
  const double cost = kProductCost<T> * weights * positions * (1 + 12.0 / p.filters);
  // Slices give small layers work for many threads, at the price of a copy of the weights each.
  const bool by_lanes = method == WeightMethod::kBatchLanes;
  const Index run = by_lanes ? clamp(512 / vectors_in_group(p), 1, p.groups) : 1,
              runs = ceil_div(p.groups, run);
  Index most_slices = min(ceil_div(64, runs), (1 << 19) / weights);
  if (by_lanes) most_slices = min(most_slices, p.batch / 128);
  p.slices = clamp(positions / 768, 1, max(most_slices, 1));
  p.filter_blocks = ceil_div(p.filters, p.kMostFilters);
  const Index strips = p.slices * p.groups * p.filter_blocks;
  p.depth_blocks = ceil_div(depth, p.kMostDepth);
  p.by_tiles = running(method) == WeightMethod::kTiles;
  if (p.by_tiles) {
    p.depth_blocks *= filter_parts(strips * p.depth_blocks, depth / p.depth_blocks, 24, cost);
  }

  T* const result = p.sums;
  const Buffer slices(p.slices > 1 ? p.slices * weights * sizeof(T) : 0, "to sum the gradient");
  if (p.slices > 1) p.sums = slices.data<T>();
  const auto flush = FlushToZero::for_product<T>(cost);
  if (method == WeightMethod::kStencil) {
    solve(out, DepthwiseGradient<T>{p}, strips, cost / 4);
  } else if (by_lanes) {
    solve(out, BatchLaneGradient<T>{p, run}, p.slices * runs, cost);
  } else {
    solve(out, p, strips * p.depth_blocks, cost);
  }
  if (p.slices == 1) return;
  parallel_for(out.host, weights, 1.0 * weights * p.slices, [&](const Share& share) {
    for (Index i = share.begin; i < share.end; ++i) {
      double sum = 0;
      for (Index slice = 0; slice < p.slices; ++slice) sum += p.sums[slice * weights + i];
      result[i] = sum;
    }
  });
}

// The kernels take channels first, so this transposes the operands and then the result.
template <class T>
void run_channels_last(const Out& out, WeightGradient<T> p, WeightMethod method) {
  const auto transpose = [&](const T* source, Index count, Index rows, Index columns, T* target) {
    const Index bytes = sizeof(T), shape[] = {count, columns, rows};
    const Index strides[] = {rows * columns * bytes, bytes, columns * bytes};
    copy_contiguous({const_cast<T*>(source), {shape, 3}, strides, kFloatDType<T>}, target, out);
    return target;
  };
  const Index channels = p.groups * p.channels, filters = p.groups * p.filters;
  const Index pixels = image_size(p.window), windows = window_count(p.window),
              taps = tap_count(p.window);
  const Buffer x(p.batch * pixels * channels * sizeof(T), "to transpose the data");
  const Buffer grad(p.batch * windows * filters * sizeof(T), "to transpose the gradient");
  const Buffer sums(filters * p.channels * taps * sizeof(T), "to sum the gradient");
  T* const result = std::exchange(p.sums, sums.data<T>());
  p.x = transpose(p.x, p.batch, pixels, channels, x.data<T>());
  p.grad = transpose(p.grad, p.batch, windows, filters, grad.data<T>());
  run_weight_gradient(out, p, method);
  transpose(p.sums, filters, p.channels, taps, result);
}

template <bool kOfWeight>
void gradient(const Floats& grad, const Floats& data, const Floats& weight, const Option& stride,
              const Option& dilate, const Padding& pad, Index num_group,
              std::optional<Layout> layout, std::optional<Summation> method, Out out) {
  const Bias none;
  Filter filter(false, data, weight, none, {}, stride, dilate, pad, {}, num_group, {}, layout);
  Sizes sizes = fit_windows(filter.spatial, "data", data.shape, filter.pads, filter.window);
  // A deconvolution's adj, if it reaches the stride, leaves room for windows that have no input.
  for (int i = 0; kOfWeight && grad.rank() == data.rank() && i < filter.spatial.rank; ++i) {
    WindowAxis& a = filter.spatial.axis(filter.window, i);
    sizes[i] = a.windows = clamp(filter.spatial.sizes(grad.shape)[i],
                                 a.windows - (a.dilate - 1) / a.stride, a.windows);
  }
  filter.spatial.require_result_shape(grad.shape, filter.batch, filter.groups * filter.filters,
                                      sizes);
  const Tensor& operand = kOfWeight ? weight : data;
  if (operand.size() == 0 || grad.size() == 0) {
    return void(allocate_zeros(out, operand.shape, operand.dtype));
  }
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const result = allocate<T>(out, operand.shape);
    if constexpr (kOfWeight) {
      simplify(filter.window);
      const auto run = filter.channels_last ? run_channels_last<T> : run_weight_gradient<T>;
      run(out, {filter, data.data<T>(), grad.data<T>(), result}, choose_weight_gradient(filter));
    } else {
      run_data_gradient<T>(out, {filter, grad.data<T>(), weight.data<T>(), {}, result},
                           choose_data_gradient(filter.window), method);
    }
  });
}

const Registration kDataMethods = register_methods<DataMethod>("data_gradient");
const Registration kWeightMethods = register_methods<WeightMethod>("weight_gradient");
const Registration kData = register_function<gradient<false>>(
    "npx.convolution.data_gradient", "grad", "data", "weight", "stride", "dilate", "pad",
    "num_group", "layout", "method", "out");
const Registration kWeight = register_function<gradient<true>>(
    "npx.convolution.weight_gradient", "grad", "data", "weight", "stride", "dilate", "pad",
    "num_group", "layout", "method", "out");

}  // namespace
}  // namespace opsmith
