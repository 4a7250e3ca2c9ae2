// Reading the shapes and options of convolution, deconvolution and pooling.
#pragma once

#include "ops/common/operator.h"
#include "ops/spatial/kernels/window.h"

namespace opsmith {

enum class Layout { kNCW, kNCHW, kNCDHW, kNWC, kNHWC, kNDHWC };

constexpr Choices<6> choices(Layout) { return {"NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"}; }

// No size or option may pass this, so sums of a few of them cannot overflow.
inline constexpr Index kMaxExtent = Index{1} << 58;

using Option = std::optional<PerAxis>;
using Sizes = std::array<Index, 3>;

class Spatial {
 public:
  Spatial(Dims data, std::optional<Layout> layout)
      : rank(data.count - 2), channels_last(layout && *layout >= Layout::kNWC) {
    require(rank >= 1 && rank <= 3,
            "data must have a batch axis, a channel axis and 1 to 3 spatial axes, got shape ",
            data);
    if (layout) {
      const std::string_view name = choices(*layout)[static_cast<int>(*layout)];
      require(static_cast<int>(name.size()) == data.count, "layout '", name, "' has ", name.size(),
              " axes, but data has shape ", data);
    }
    for (int i = 0; i < rank; ++i) {
      require(sizes(data)[i] <= kMaxExtent, "data of shape ", data, " is too large");
    }
  }

  // Weights have the same form as data: (outer, channels, *sizes) or (outer, *sizes, channels).
  Index channels(Dims shape) const { return shape[channels_last ? rank + 1 : 1]; }
  Dims sizes(Dims shape) const { return {shape.values + (channels_last ? 1 : 2), rank}; }

  [[gnu::always_inline]] Sizes read(const Option& option, const char* name, Index fallback,
                                    Index least) const {
    if (!option) return {fallback, fallback, fallback};
    require(option->is_single() || option->each.count == rank, name, " must be an integer or have ",
            rank, " entries, one per spatial axis of data, got ", option->each);
    Sizes values{};
    for (int i = 0; i < rank; ++i) {
      values[i] = option->is_single() ? option->all : option->each[i];
      require(values[i] >= least, name, " must be at least ", least, ", got ", values[i]);
      require(values[i] <= kMaxExtent, name, " is too large: ", values[i]);
    }
    return values;
  }

  WindowAxis& axis(Window& window, int i) const {
    return i == rank - 1 ? window.w : i == rank - 2 ? window.h : window.d;
  }

  [[gnu::always_inline]] void result_shape(Index batch, Index channels, const Sizes& sizes,
                                           Shape& shape) const {
    shape.add(batch);
    if (!channels_last) shape.add(channels);
    shape.add(Dims{sizes.data(), rank});
    if (channels_last) shape.add(channels);
  }

  template <class T>
  T* allocate_result(const Out& out, Index batch, Index channels, const Sizes& sizes) const {
    Shape shape;
    result_shape(batch, channels, sizes, shape);
    return allocate<T>(out, shape);
  }

  void require_result_shape(Dims grad, Index batch, Index channels, const Sizes& sizes) const {
    Shape shape;
    result_shape(batch, channels, sizes, shape);
    require(grad == shape, "grad must have the result's shape ", Dims(shape), ", got ", grad);
  }

  const int rank;
  const bool channels_last;
};

inline Index checked_extent(Index count, Index step, const char* name) {
  Index extent;
  require(!__builtin_mul_overflow(count, step, &extent) && extent <= kMaxExtent, name,
          " is too large: ", step);
  return extent;
}

// The windows of a weight, not yet placed on an image.
[[gnu::always_inline]] inline void read_window(const Spatial& spatial, Dims weight,
                                               const Option& stride, const Option& dilate,
                                               const Option& pad, Window& window) {
  const Sizes strides = spatial.read(stride, "stride", 1, 1);
  const Sizes dilations = spatial.read(dilate, "dilate", 1, 1);
  const Sizes pads = spatial.read(pad, "pad", 0, 0);
  for (int i = 0; i < spatial.rank; ++i) {
    const Index taps = spatial.sizes(weight)[i];
    require(taps > 0, "weight of shape ", weight, " has an empty kernel");
    checked_extent(taps - 1, dilations[i], "dilate");
    spatial.axis(window, i) = {0, 0, taps, strides[i], dilations[i], pads[i]};
  }
}

// Places them on the named array, and returns how many fit along each spatial axis.
[[gnu::always_inline]] inline Sizes fit_windows(const Spatial& spatial, const char* name,
                                                Dims shape, Window& window) {
  Sizes counts{};
  for (int i = 0; i < spatial.rank; ++i) {
    WindowAxis& a = spatial.axis(window, i);
    a.image = spatial.sizes(shape)[i];
    require(span(a) <= a.image + 2 * a.pad, "the kernel of weight spans ", span(a),
            " on spatial axis ", i, ", but ", name, " of shape ", shape, " with pad ", a.pad,
            " has only ", a.image + 2 * a.pad);
    counts[i] = a.windows = (a.image + 2 * a.pad - span(a)) / a.stride + 1;
  }
  return counts;
}

// The same windows over fewer, longer axes, because kernels vectorise along the last one.
inline void simplify(Window& g) {
  const auto covers = [](const WindowAxis& a) {
    return a.windows == 1 && a.pad == 0 && a.kernel == a.image && span(a) == a.image;
  };
  for (WindowAxis* a : {&g.d, &g.h, &g.w}) {
    if (a->windows == 1) a->stride = 1;
    if (a->kernel == 1) a->dilate = 1;
  }
  for (int round = 0; round < 2; ++round) {
    const Index image = g.h.image * g.w.image;
    if (is_pointwise(g.w) && g.w.image == 1) {
      g = {{}, g.d, g.h};
    } else if (is_pointwise(g.h) && is_pointwise(g.w)) {
      g = {{}, g.d, {image, image}};
    } else if (covers(g.h) && covers(g.w)) {
      g = {{}, g.d, {image, 1, image}};
    }
  }
}

}  // namespace opsmith
