#include "ops/convolution.h"

#include "ops/blocking.h"
#include "ops/dense.h"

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
  const bool is_2d = g.d.image == 1 && g.d.windows == 1 && g.d.kernel == 1 && g.d.pad == 0;
  if (!is_2d || !suits(g.h) || !suits(g.w) || min(p.channels, p.filters) < kWinogradLeast) {
    return false;
  }
  const Index tiles =
      p.batch * ceil_div(g.h.windows, Winograd::kTile) * ceil_div(g.w.windows, Winograd::kTile);
  const Index block =
      min(Winograd::kMaxTransforms / round_up(p.channels, 64), Winograd::kMaxTilesInBlock);
  // With fewer tiles, transforming the weights costs more than using them saves.
  if (min(tiles, block) < 4) return false;
  const Blocking blocking = plan_blocks(p.groups, tiles, block, p.filters, cost / 3);
  solve(out, Winograd{p, blocking}, p.groups * blocking.blocks * blocking.parts, cost / 3);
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
  if (try_winograd(out, p, cost)) return;
  if (p.channels_last) {
    if (p.channels == 1 && p.filters == 1 && p.groups > 1 && taps <= kStencilTaps) {
      return solve(out, PixelDepthwise<T>{p}, p.batch * pixels, cost, 32);
    }
    const Blocking blocking = plan_blocks(p.groups, p.batch * pixels, kDenseBlock, p.filters, cost);
    return solve(out, RowConvolution<T>{p, blocking}, p.groups * blocking.blocks * blocking.parts,
                 cost);
  }
  if (p.channels == 1 && p.filters < 4 && suits_stencil(g)) {
    return solve(out, PlaneDepthwise<T>{p}, slabs * p.filters * stencil_units_per_plane(g), cost);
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
