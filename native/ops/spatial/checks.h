// Reading the shapes and options of convolution, deconvolution and pooling.
#pragma once

#include "ops/common/operator.h"
#include "ops/spatial/kernels/window.h"
#include "ops/spatial/padding.h"

namespace opsmith {

enum class Layout { kNCW, kNCHW, kNCDHW, kNWC, kNHWC, kNDHWC };

constexpr Choices<6> choices(Layout) { return {"NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"}; }

// No size or option may pass this, so sums of a few of them cannot overflow.
inline constexpr Index kMaxExtent = Index{1} << 58;

using Option = std::optional<PerAxis>;
using Sizes = std::array<Index, 3>;

[[gnu::always_inline]] inline void check_option(Index value, const char* name, Index least) {
  require(value >= least, name, " must be at least ", least, ", got ", value);
  require(value <= kMaxExtent, name, " is too large: ", value);
}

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
      check_option(values[i], name, least);
    }
    return values;
  }

  // Of a Window or a Point.
  template <class Axes>
  auto& axis(Axes& axes, int i) const {
    return i == rank - 1 ? axes.w : i == rank - 2 ? axes.h : axes.d;
  }

  [[gnu::always_inline]] void result_shape(Index batch, Index channels, const Sizes& sizes,
                                           Shape& shape) const {
    shape.add(batch);
    if (!channels_last) shape.add(channels);
    shape.add(Dims{sizes.data(), rank});
    if (channels_last) shape.add(channels);
  }

  void require_result_shape(Dims grad, Index batch, Index channels, const Sizes& sizes) const {
    Shape shape;
    result_shape(batch, channels, sizes, shape);
    require(grad == shape, "grad must have the result's shape ", Dims(shape), ", got ", grad);
  }

  const int rank;
  const bool channels_last;
};

// A `pad` that has been checked. Windows keep only the padding before the image: to a kernel, that
// after it is just more windows.
class Pads {
 public:
  [[gnu::always_inline]] Pads(const Spatial& spatial, const Padding& pad)
      : same(pad.same), before_(spatial.read(pad.even, "pad", 0, 0)), after_(before_) {
    if (!pad.pairs.values) return;
    require(pad.pairs.count == 2 * spatial.rank, "pad must have ", spatial.rank,
            " (before, after) pairs, one per spatial axis of data, got ", pad.pairs.count / 2);
    for (int i = 0; i < spatial.rank; ++i) {
      check_option(before_[i] = pad.pairs[2 * i], "pad", 0);
      check_option(after_[i] = pad.pairs[2 * i + 1], "pad", 0);
    }
  }

  bool is_same() const { return same != Padding::Same::kNo; }
  Ends stated(int axis) const { return {before_[axis], after_[axis]}; }

  // For windows that have their image, but are not yet counted.
  Ends around(const WindowAxis& a, int axis) const {
    if (!is_same()) return stated(axis);
    const Index reach = (ceil_div(a.image, a.stride) - 1) * a.stride + span(a);
    return split_padding(max(reach - a.image, 0), same);
  }

  const Padding::Same same;

 private:
  Sizes before_, after_;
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
                                               Window& window) {
  const Sizes strides = spatial.read(stride, "stride", 1, 1);
  const Sizes dilations = spatial.read(dilate, "dilate", 1, 1);
  for (int i = 0; i < spatial.rank; ++i) {
    const Index taps = spatial.sizes(weight)[i];
    require(taps > 0, "weight of shape ", weight, " has an empty kernel");
    checked_extent(taps - 1, dilations[i], "dilate");
    spatial.axis(window, i) = {0, 0, taps, strides[i], dilations[i]};
  }
}

// Places them on the named array, and returns how many fit along each spatial axis.
[[gnu::always_inline]] inline Sizes fit_windows(const Spatial& spatial, const char* name,
                                                Dims shape, const Pads& pads, Window& window) {
  Sizes counts{};
  for (int i = 0; i < spatial.rank; ++i) {
    WindowAxis& a = spatial.axis(window, i);
    a.image = spatial.sizes(shape)[i];
    const Ends ends = pads.around(a, i);
    const Index padded = a.image + ends.total();
    require(span(a) <= padded, "the kernel of weight spans ", span(a), " on spatial axis ", i,
            ", but ", name, " of shape ", shape, " with pad ", ends, " has only ", padded);
    a.pad = ends.before;
    counts[i] = a.windows = (padded - span(a)) / a.stride + 1;
  }
  return counts;
}

// The same windows over fewer, longer axes, because kernels vectorise along the last one. Returns
// how many places the axes that it leaves alone have moved towards that one.
inline int simplify(Window& g) {
  const auto covers = [](const WindowAxis& a) {
    return a.windows == 1 && a.pad == 0 && a.kernel == a.image && span(a) == a.image;
  };
  for (WindowAxis* a : {&g.d, &g.h, &g.w}) {
    if (a->windows == 1) a->stride = 1;
    if (a->kernel == 1) a->dilate = 1;
  }
  int moves = 0;
  for (; moves < 2; ++moves) {
    const Index image = g.h.image * g.w.image;
    if (is_pointwise(g.w) && g.w.image == 1) {
      g = {{}, g.d, g.h};
    } else if (is_pointwise(g.h) && is_pointwise(g.w)) {
      g = {{}, g.d, {image, image}};
    } else if (covers(g.h) && covers(g.w)) {
      g = {{}, g.d, {image, 1, image}};
    } else {
      break;
    }
  }
  return moves;
}

}  // namespace opsmith
