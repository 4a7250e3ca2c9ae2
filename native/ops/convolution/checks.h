// The checks that convolution and deconvolution share.
#pragma once

#include "ops/convolution/kernels/convolution.h"
#include "ops/matrix/epilogue.h"
#include "ops/spatial/checks.h"

namespace opsmith {

// Its window has the kernel, the stride and the dilation, but is not yet placed.
struct Filter : ConvolutionShape {
  const Floats &data, &weight;
  const Bias& bias;
  const Spatial spatial;
  const Pads pads;

  [[gnu::always_inline]] Filter(bool transposed, const Floats& data, const Floats& weight,
                                const Bias& bias, const Option& kernel, const Option& stride,
                                const Option& dilate, const Padding& pad,
                                std::optional<Index> num_filter, Index num_group,
                                std::optional<bool> no_bias, std::optional<Layout> layout)
      : data(data), weight(weight), bias(bias), spatial(data.shape, layout), pads(spatial, pad) {
    batch = data.shape[0];
    groups = num_group;
    channels_last = spatial.channels_last;
    item_bytes = data.dtype == DType::kFloat32 ? 4 : 8;
    require(weight.rank() == data.rank(), "weight must have ", data.rank(),
            " axes, like data of shape ", data.shape, ", got shape ", weight.shape);
    require(groups >= 1, "num_group must be at least 1, got ", groups);
    const Index whole = weight.shape[0], per_group = spatial.channels(weight.shape);
    require(whole % groups == 0, "num_group is ", groups, ", which does not divide the ", whole,
            transposed ? " channels" : " filters", " of weight of shape ", weight.shape);
    const Index other = checked_extent(per_group, groups, "num_group");
    const Index all_channels = transposed ? whole : other, all_filters = transposed ? other : whole;
    channels = transposed ? whole / groups : per_group;
    filters = transposed ? per_group : whole / groups;
    require(spatial.channels(data.shape) == all_channels, "weight of shape ", weight.shape,
            " with num_group=", groups, " expects ", all_channels, " channels, but data of shape ",
            data.shape, " has ", spatial.channels(data.shape));
    require(num_filter.value_or(all_filters) == all_filters, "num_filter is ",
            num_filter.value_or(0), ", but weight of shape ", weight.shape, " has ", all_filters);
    check_bias(bias, no_bias, all_filters);

    const Dims taps = spatial.sizes(weight.shape);
    const Sizes stated = spatial.read(kernel, "kernel", 0, 1);
    read_window(spatial, weight.shape, stride, dilate, window);
    for (int i = 0; kernel && i < spatial.rank; ++i) {
      require(stated[i] == taps[i], "kernel is ", Dims{stated.data(), spatial.rank},
              ", but weight of shape ", weight.shape, " has ", taps);
    }
  }
};

}  // namespace opsmith
