// The two operators: they check, allocate, choose a method and run it.
#include "ops/convolution/checks.h"
#include "ops/convolution/methods.h"
#include "ops/weights/weight.h"

namespace opsmith {
namespace {

template <class Choose>
void compute(const Filter& filter, Fused fused, const Sizes& sizes, Choose choose, const Out& out) {
  Shape shape;
  filter.spatial.result_shape(filter.batch, filter.groups * filter.filters, sizes, shape);
  fused.check(shape);
  with_float_type(filter.data.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* y = allocate<T>(out, shape);
    if (filter.batch == 0 || filter.filters == 0) return;
    const T* weight = filter.weight.data<T>();
    run_plan<T>(out, {filter, filter.data.data<T>(), weight, epilogue_of(filter.bias, fused, y), y},
                choose(filter));
  });
}

void convolution(const Floats& data, const OrWeight<Floats>& weight, const Bias& bias,
                 std::optional<bool> no_bias, const Option& kernel, const Option& stride,
                 const Option& dilate, const Padding& pad, std::optional<Index> num_filter,
                 Index num_group, std::optional<Layout> layout, Out out,
                 std::optional<Summation> method, const std::optional<ActivationType>& activation,
                 const std::optional<Floats>& residual) {
  Filter filter(false, data, weight, bias, kernel, stride, dilate, pad, num_filter, num_group,
                no_bias, layout);
  filter.prepared = weight.prepared;
  const Sizes result = fit_windows(filter.spatial, "data", data.shape, filter.pads, filter.window);
  compute(
      filter, {activation, residual}, result,
      [=](const Filter& shape) { return choose_convolution(shape, method); }, out);
}

void deconvolution(const Floats& data, const OrWeight<Floats>& weight, const Bias& bias,
                   std::optional<bool> no_bias, const Option& kernel, const Option& stride,
                   const Option& dilate, const Padding& pad, const Option& adj,
                   const Option& target_shape, std::optional<Index> num_filter, Index num_group,
                   std::optional<Layout> layout, Out out,
                   const std::optional<ActivationType>& activation,
                   const std::optional<Floats>& residual) {
  Filter filter(true, data, weight, bias, kernel, stride, dilate, pad, num_filter, num_group,
                no_bias, layout);
  filter.prepared = weight.prepared;
  Sizes extra = filter.spatial.read(adj, "adj", 0, 0), result{};
  const Sizes target = filter.spatial.read(target_shape, "target_shape", 0, 0);
  const bool has_target = target[0] || target[1] || target[2];
  for (int i = 0; i < filter.spatial.rank; ++i) {
    WindowAxis& a = filter.spatial.axis(filter.window, i);
    a.windows = filter.spatial.sizes(data.shape)[i];
    require(a.windows > 0, "data of shape ", data.shape, " has an empty spatial axis");
    const Index full = checked_extent(a.windows - 1, a.stride, "stride") + span(a);
    const Index adj_limit = max(a.stride, a.dilate);
    Ends ends = filter.pads.stated(i);
    if (has_target) {
      const Index excess = full - target[i];
      require(target[i] > 0 && excess >= 0, "target_shape must be from 1 to ", full,
              " on spatial axis ", i, ", got ", target[i]);
      require(excess % 2 == 0 || adj_limit > 1,
              "at stride and dilation 1, target_shape must differ from ", full,
              " by an even number on spatial axis ", i, ", got ", target[i]);
      ends.before = ends.after = (excess + 1) / 2;
      extra[i] = excess % 2;
    }
    require(extra[i] < adj_limit, "adj must be less than the stride ", a.stride,
            " or the dilation ", a.dilate, ", got ", extra[i]);
    if (filter.pads.is_same() && !has_target) {
      // A kernel that is shorter than the stride has nothing to crop, and extends the far end.
      const Index excess = span(a) + extra[i] - a.stride;
      ends = excess < 0 ? Ends{0, excess} : split_padding(excess, filter.pads.same);
    }
    a.pad = ends.before;
    result[i] = a.image = full - ends.total() + extra[i];
    require(a.image > 0, "pad ", ends, " leaves nothing of the ", full + extra[i],
            " outputs on spatial axis ", i);
  }
  compute(
      filter, {activation, residual}, result,
      [](const Filter& shape) { return choose_deconvolution(shape); }, out);
}

const Registration kConvolution = register_function<convolution>(
    "npx.convolution", "data", "weight", "bias", "no_bias", "kernel", "stride", "dilate", "pad",
    "num_filter", "num_group", "layout", "out", "method", "activation", "residual");
const Registration kDeconvolution = register_function<deconvolution>(
    "npx.deconvolution", "data", "weight", "bias", "no_bias", "kernel", "stride", "dilate", "pad",
    "adj", "target_shape", "num_filter", "num_group", "layout", "out", "activation", "residual");

}  // namespace
}  // namespace opsmith
