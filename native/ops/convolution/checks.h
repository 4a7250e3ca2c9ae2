// The checks that convolution and deconvolution share.
#pragma once

#include "ops/convolution/kernels/convolution.h"
#include "ops/spatial/checks.h"

namespace opsmith {

struct Filter {
  const Floats &data, &weight;
  const Bias& bias;
  const Spatial spatial;
  Index groups, channels, filters;  // The last two within a group.
  Window window;                    // With the kernel, the stride, the dilation and the padding.

  [[gnu::always_inline]] Filter(bool transposed, const Floats& data, const Floats& weight,
                                const Bias& bias, const Option& kernel, const Option& stride,
                                const Option& dilate, const Option& pad,
                                std::optional<Index> num_filter, Index num_group,
                                std::optional<bool> no_bias, std::optional<Layout> layout)
      : data(data), weight(weight), bias(bias), spatial(data.shape, layout), groups(num_group) {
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
    const Sizes strides = spatial.read(stride, "stride", 1, 1);
    const Sizes dilations = spatial.read(dilate, "dilate", 1, 1);
    const Sizes pads = spatial.read(pad, "pad", 0, 0);
    for (int i = 0; i < spatial.rank; ++i) {
      require(taps[i] > 0, "weight of shape ", weight.shape, " has an empty kernel");
      require(!kernel || stated[i] == taps[i], "kernel is ", Dims{stated.data(), spatial.rank},
              ", but weight of shape ", weight.shape, " has ", taps);
      checked_extent(taps[i] - 1, dilations[i], "dilate");
      spatial.axis(window, i) = {0, 0, taps[i], strides[i], dilations[i], pads[i]};
    }
  }

  // Allocates the result.
  template <class T>
  Convolution<T> problem(const Out& out, const Sizes& result_sizes) const {
    T* y = spatial.allocate_result<T>(out, data.shape[0], groups * filters, result_sizes);
    return {
        data.data<T>(), weight.data<T>(), data_or_null<T>(bias), y, data.shape[0], groups, channels,
        filters,        window,           spatial.channels_last};
  }
};

template <class T>
double multiply_adds(const Convolution<T>& p) {
  return static_cast<double>(p.batch * p.groups * p.filters) * window_count(p.window) *
         (p.channels * tap_count(p.window));
}

}  // namespace opsmith
