#include "ops/binary/binary.h"
#include "ops/spatial/checks.h"

namespace opsmith {
namespace {

void convolution(const Contiguous& x_array, std::optional<Index> x_bits,
                 const Contiguous& weight_array, std::optional<Index> weight_bits,
                 const Option& stride, const Option& pad, const Option& dilate, Index groups,
                 const PerChannel& scale, const PerChannel& bias, Out out) {
  const Signs x{x_array, x_bits, "x"}, weight{weight_array, weight_bits, "weight"};
  x.check(3);
  weight.check(3);
  const Shape x_sizes = x.shape(1), weight_sizes = weight.shape(1);
  const Dims x_shape = x_sizes, weight_shape = weight_sizes;
  require(x_shape.count <= 5, "x must have 1 to 3 spatial axes, got shape ", x_shape);
  const Spatial spatial(x_shape, std::nullopt);
  require(weight_shape.count == x_shape.count, "weight must have ", x_shape.count,
          " axes, like x of shape ", x_shape, ", got shape ", weight_shape);
  const Index batch = x_shape[0], outputs = weight_shape[0], channels = weight_shape[1];
  require(groups >= 1 && outputs % groups == 0, "num_group must divide the ", outputs,
          " filters of weight, got ", groups);
  require(x_shape[1] == checked_extent(channels, groups, "num_group"), "weight of shape ",
          weight_shape, " with num_group=", groups, " expects ", channels * groups,
          " channels, but x of shape ", x_shape, " has ", x_shape[1]);
  Window window;
  read_window(spatial, weight_shape, stride, dilate, window);
  const Sizes sizes = fit_windows(spatial, "x", x_shape, Pads(spatial, {pad}), window);
  require(static_cast<double>(channels) * tap_count(window) <= kMaxBits, "weight of shape ",
          weight_shape, " has too many inputs for an int32 result");
  const float* const scales = per_channel(scale, "scale", outputs);
  const float* const biases = per_channel(bias, "bias", outputs);

  Shape shape;
  shape.add(batch).add(outputs).add(Dims{sizes.data(), spatial.rank});
  void* const result = out.allocate(shape, scale || bias ? DType::kFloat32 : DType::kInt32);
  if (batch == 0 || outputs == 0) return;
  simplify(window);

  const Index tap_bytes = ceil_div(channels, 8), bytes = tap_count(window) * tap_bytes;
  const PackedOperand packed(weight, 1, out);
  const PairedRows pairs(packed.rows(outputs, bytes), groups, out);

  const Index pixels = spatial.sizes(x_shape).product(),
              plane_count = batch * groups * 2 * tap_bytes;
  const Buffer planes(plane_count * pixels + BitConvolution::kPlaneSlack, "to pack the signs");
  const NibblePlanes packing{
      x_array.memory, x_array.dtype, x_bits ? ceil_div(*x_bits, 8) : 0, groups,
      channels,       pixels,        planes.data<std::uint8_t>()};
  solve(out, packing, plane_count, 1.5 * plane_count * pixels);

  const Index filters = outputs / groups, windows = window_count(window);
  const double cost = (bytes * kTiledByteCost + 1) * batch * groups * (filters + 4) * windows;
  const Index panels = batch * groups * ceil_div(windows, kBitColumns);
  const Index unit_filters = rows_per_unit(filters, panels, cost);
  const BitConvolution problem{packing.planes, pairs.data(), groups, channels,     filters,
                               window,         scales,       biases, unit_filters, result};
  solve(out, problem, panels * ceil_div(filters, unit_filters), cost);
}

const Registration kConvolution =
    register_function<convolution>("binary.convolution", "x", "x_bits", "weight", "weight_bits",
                                   "stride", "pad", "dilate", "num_group", "scale", "bias", "out");

}  // namespace
}  // namespace opsmith
