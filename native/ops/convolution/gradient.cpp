#include "ops/convolution/kernels/weight_gradient.h"

#include <cmath>
#include <utility>

#include "ops/matrix/blocking.h"
#include "ops/convolution/convolution.h"
#include "runtime/buffer.h"

namespace opsmith {
namespace {

void check_grad(Filter& filter, const Floats& grad) {
  const Sizes sizes = fit_windows(filter);
  filter.spatial.require_result_shape(grad.shape, filter.data.shape[0],
                                      filter.groups * filter.filters, sizes);
}

// Reverses the taps and swaps channels with filters. Returns whether all weights are finite.
template <class T>
bool flip_weights(const Out& out, const Convolution<T>& p, T* flipped) {
  const Index taps = tap_count(p.window), channels = p.channels, filters = p.filters;
  const Index from_channel = p.channels_last ? 1 : taps, from_tap = p.channels_last ? channels : 1;
  const Index to_filter = p.channels_last ? 1 : taps, to_tap = p.channels_last ? filters : 1;
  constexpr Index kBlock = 16;
  const Index blocks = ceil_div(channels, kBlock);
  std::atomic<bool> is_finite{true};
  parallel_for(out.host, p.groups * blocks, 1.5 * p.groups * filters * channels * taps,
               [&](const Share& share) {
                 bool finite = true;
                 for (Index unit = share.begin; unit < share.end; ++unit) {
                   const Index group = unit / blocks * filters * channels * taps,
                               first = unit % blocks * kBlock;
                   for (Index f = 0; f < filters; ++f) {
                     for (Index c = first; c < min(first + kBlock, channels); ++c) {
                       const T* from = p.weight + group + f * channels * taps + c * from_channel;
                       T* to = flipped + group + c * filters * taps + f * to_filter +
                               (taps - 1) * to_tap;
                       for (Index t = 0; t < taps; ++t, from += from_tap, to -= to_tap) {
                         finite &= std::isfinite(*to = *from);
                       }
                     }
                   }
                 }
                 if (!finite) is_finite = false;
               });
  return is_finite;
}

// `forward` has the gradient for its `x`, and the data's gradient for its `y`.
template <class T>
void solve_data_gradient(const Out& out, const Convolution<T>& forward) {
  Convolution<T> p = forward;
  std::swap(p.channels, p.filters);
  const Window& g = forward.window;
  const auto reverses = [](const WindowAxis& a) { return a.stride == 1 && a.pad < span(a); };
  if (!reverses(g.d) || !reverses(g.h) || !reverses(g.w)) return run_deconvolution(out, p);

  // At stride 1 it is also a convolution, whose kernels are faster. That pads the gradient with
  // zeros, which an infinite weight would turn into NaN.
  const Buffer flipped(p.groups * p.channels * p.filters * tap_count(g) * sizeof(T),
                       "to flip the weights");
  if (!flip_weights(out, forward, flipped.data<T>())) return run_deconvolution(out, p);
  p.weight = flipped.data<T>();
  for (WindowAxis* a : {&p.window.d, &p.window.h, &p.window.w}) {
    std::swap(a->image, a->windows);
    a->pad = span(*a) - 1 - a->pad;
  }
  run_convolution(out, p);
}

void data_gradient(const Floats& grad, const Floats& data, const Floats& weight,
                   const Option& stride, const Option& dilate, const Option& pad, Index num_group,
                   std::optional<Layout> layout, Out out) {
  const Bias none;
  Filter filter(false, data, weight, none, {}, stride, dilate, pad, {}, num_group, {}, layout);
  check_grad(filter, grad);
  if (data.size() == 0 || grad.size() == 0)
    return void(allocate_zeros(out, data.shape, data.dtype));
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    solve_data_gradient<T>(
        out, {grad.data<T>(), weight.data<T>(), nullptr, allocate<T>(out, data.shape),
              data.shape[0], filter.groups, filter.channels, filter.filters, filter.window,
              filter.spatial.channels_last});
  });
}

template <class T>
void solve_weight_gradient(const Out& out, WeightGradient<T> p) {
  simplify(p.window);
  const Index depth = p.channels * tap_count(p.window), weights = p.groups * p.filters * depth;
  const Index positions = p.batch * window_count(p.window);
  const double cost = kProductCost<T> * weights * positions * (1 + 12.0 / p.filters);
  // Slices give small layers work for many threads, at the price of a copy of the weights each.
  const Index most_slices = min(ceil_div(64, p.groups), (1 << 19) / weights);
  p.slices = clamp(positions / 768, 1, max(most_slices, 1));
  p.filter_blocks = ceil_div(p.filters, p.kMostFilters);
  const Index strips = p.slices * p.groups * p.filter_blocks;
  p.depth_blocks = ceil_div(depth, p.kMostDepth);
  if (p.filters >= p.kLeastTiledFilters) {
    p.depth_blocks *= filter_parts(strips * p.depth_blocks, depth / p.depth_blocks, 24, cost);
  }

  T* const result = p.sums;
  const Buffer slices(p.slices > 1 ? p.slices * weights * sizeof(T) : 0, "to sum the gradient");
  if (p.slices > 1) p.sums = slices.data<T>();
  if (p.channels == 1 && p.filters < p.kLeastTiledFilters && suits_stencil(p.window)) {
    solve(out, DepthwiseGradient<T>{p}, strips, cost / 4);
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
void solve_channels_last(const Out& out, WeightGradient<T> p) {
  const auto transpose = [&](const T* source, Index count, Index rows, Index columns, T* target) {
    solve(out, Transposition<T>{source, target, rows, columns},
          count * ceil_div(rows, Transposition<T>::kRowsTogether), 1.0 * count * rows * columns);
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
  solve_weight_gradient(out, p);
  transpose(p.sums, filters, p.channels, taps, result);
}

void weight_gradient(const Floats& grad, const Floats& data, const Floats& weight,
                     const Option& stride, const Option& dilate, const Option& pad, Index num_group,
                     std::optional<Layout> layout, Out out) {
  const Bias none;
  Filter filter(false, data, weight, none, {}, stride, dilate, pad, {}, num_group, {}, layout);
  check_grad(filter, grad);
  if (weight.size() == 0 || grad.size() == 0) {
    return void(allocate_zeros(out, weight.shape, weight.dtype));
  }
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    (filter.spatial.channels_last
         ? solve_channels_last<T>
         : solve_weight_gradient<T>)(out,
                                     {data.data<T>(), grad.data<T>(),
                                      allocate<T>(out, weight.shape), data.shape[0], filter.groups,
                                      filter.channels, filter.filters, filter.window, 1, 1, 1});
  });
}

const Registration kData =
    register_function<data_gradient>("npx.convolution.data_gradient", "grad", "data", "weight",
                                     "stride", "dilate", "pad", "num_group", "layout", "out");
const Registration kWeight =
    register_function<weight_gradient>("npx.convolution.weight_gradient", "grad", "data", "weight",
                                       "stride", "dilate", "pad", "num_group", "layout", "out");

}  // namespace
}  // namespace opsmith
