#include "ops/blocking.h"
#include "ops/convolution.h"

namespace opsmith {
namespace {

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
  if (p.channels == 0) p.window.d.windows = 0;
  const double cost = kProductCost<T> * products * (1 + 16.0 / max(p.channels, 1)) + 0.5 * outputs;
  const Index parts = filter_parts(slabs, p.filters, p.channels_last ? 16 : 1, cost);
  solve(out, ScatterDeconvolution<T>{p, parts}, slabs * parts, cost);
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
