#include "ops/pooling/kernels/pooling.h"

#include <limits>

#include "ops/spatial/checks.h"

namespace opsmith {
namespace {

enum class PoolType { kMax, kAvg, kSum, kLp };
enum class Convention { kValid, kFull, kSame };

constexpr Choices<4> choices(PoolType) { return {"max", "avg", "sum", "lp"}; }
constexpr Choices<3> choices(Convention) { return {"valid", "full", "same"}; }

Reduction reduction_for(PoolType type, std::optional<Index> p_value, bool count_include_pad) {
  if (type == PoolType::kMax) return Reduction::kMax;
  if (type == PoolType::kSum) return Reduction::kSum;
  if (type == PoolType::kAvg) {
    return count_include_pad ? Reduction::kMeanWithPadding : Reduction::kMeanOfData;
  }
  require(p_value.has_value(), "pool_type 'lp' needs a p_value of 1, 2 or 3");
  require(*p_value >= 1 && *p_value <= 3, "p_value must be 1, 2 or 3, got ", *p_value);
  return *p_value == 1 ? Reduction::kSum : *p_value == 2 ? Reduction::kNorm2 : Reduction::kNorm3;
}

Index count_windows(const WindowAxis& a, Convention convention, int axis, Dims shape) {
  if (convention == Convention::kSame) {
    require(shape.count == 3, "pooling_convention 'same' needs 1-D data, got shape ", shape);
    require(a.pad == 0, "pooling_convention 'same' needs a pad of 0, got ", a.pad);
    return ceil_div(a.image, a.stride);
  }
  const Index slack = a.image + 2 * a.pad - a.kernel;
  require(slack >= 0, "kernel is ", a.kernel, " on spatial axis ", axis, ", but data of shape ",
          shape, " with pad ", a.pad, " has only ", a.image + 2 * a.pad);
  return (convention == Convention::kFull ? ceil_div(slack, a.stride) : slack / a.stride) + 1;
}

bool always_meets_data(const WindowAxis& a) {
  return a.image > 0 && a.pad < a.kernel && position(a, a.windows - 1, 0) < a.image;
}

Index taps_on_data(const Window& g) {
  return min(g.d.kernel, g.d.image) * min(g.h.kernel, g.h.image) * min(g.w.kernel, g.w.image);
}

// Whether each window is a run of consecutive elements, and all are of one length.
bool are_runs(const Window& g) {
  return image_size(g) == g.w.image && window_count(g) == g.w.windows && g.d.kernel == 1 &&
         g.h.kernel == 1 && g.w.pad == 0 && position(g.w, g.w.windows - 1, g.w.kernel) <= g.w.image;
}

// Cuts the planes into bands that stay in the cache. Empty if even one window's would be too large.
template <class T>
std::optional<BandPooling<T>> plan_bands(const Pooling<T>& p) {
  constexpr Index kPixelsInCache = 256;
  const Window& g = p.window;
  const WindowAxis& a = g.d.image > 1 ? g.d : g.h.image > 1 ? g.h : g.w;
  // An axis of one pixel may still have several windows, in its padding.
  if ((&a != &g.d && g.d.windows > 1) || (&a == &g.w && g.h.windows > 1)) return {};
  const Index slice = image_size(g) / a.image, reach = min(a.kernel, a.image);
  // Neighbouring bands both copy the slices that their windows share.
  const Index slices =
      min(max(kPixelsInCache / slice, a.kernel > a.stride ? 4 * reach : reach), a.image);
  const Index band = slices == a.image ? a.windows : (slices - reach) / a.stride + 1;
  if (max(slices * slice, window_count(g) / a.windows * band) > BandPooling<T>::kMostPixels)
    return {};
  return BandPooling<T>{p, a, band};
}

template <class T>
void solve_pooling(const Out& out, Pooling<T> p, Index batch, bool channels_last) {
  if (batch == 0 || p.channels == 0 || window_count(p.window) == 0) return;
  simplify(p.window);
  const Window& g = p.window;
  const Index outputs = p.planes * window_count(g), taps = taps_on_data(g);
  const double cost = 0.08 * sizeof(T) * outputs * (taps + 4.0);
  // Powers are left to the kernels that sum in double, where they do not overflow early.
  const bool is_plain = !is_norm(p.reduction) && always_meets_data(g.d) && always_meets_data(g.h) &&
                        always_meets_data(g.w);
  const bool fits_lanes =
      is_plain && 1.0 * g.d.kernel * g.h.kernel * g.w.kernel <= LanePooling<T>::kMostTaps;

  if (channels_last && p.channels > 1) {
    if (fits_lanes) return solve(out, LanePooling<T>{p}, batch * window_count(g), cost);
    const Index runs = ceil_div(p.channels, PixelPooling<T>::kChannelsTogether);
    return solve(out, PixelPooling<T>{p}, batch * window_count(g) * runs, cost);
  }
  const bool fits_runs = is_plain && are_runs(g) && taps <= RunPooling<T>::kLongest;
  const auto solve_runs = [&] { solve(out, RunPooling<T>{p}, outputs, cost + 4.0 * outputs, 16); };
  if (fits_runs && (g.w.windows == 1 || (min(taps, g.w.stride) >= 8 && g.w.windows >= 8)))
    return solve_runs();
  // The stencil needs several vectors of windows at once, and is quick only at strides of 1 and 2.
  const bool suits_stencil = g.w.stride <= 2 && g.w.windows > (is_mean(p.reduction) ? 16 : 8) &&
                             (g.h.windows >= 4 || g.w.windows >= (g.w.stride == 1 ? 256 : 1024));
  if (fits_lanes && !suits_stencil && p.planes >= 8) {
    if (const auto bands = plan_bands(p)) {
      const Index per_plane = ceil_div(bands->outermost.windows, bands->band);
      return solve(out, *bands, ceil_div(p.planes, bands->kTogether) * per_plane, cost);
    }
  }
  const bool can_use_stencil = is_plain && g.w.windows > 1 && g.w.stride <= 2 && fits_stencil(g);
  using Separable = SeparablePooling<T>;
  const Index rows = min(g.d.kernel, g.d.image) * min(g.h.kernel, g.h.image);
  if (is_plain && g.w.windows > 1 && !(can_use_stencil && fits_lanes) &&
      std::max({g.w.kernel, g.w.stride, rows}) <= Separable::kLongest &&
      g.w.stride <= 8 * g.w.kernel) {
    const Index lines = outputs / g.w.windows;
    return solve(out, Separable{p}, lines * ceil_div(g.w.windows, Separable::kPiece), cost);
  }
  if (can_use_stencil) {
    return solve(out, StencilPooling<T>{p}, p.planes * stencil_units_per_plane(g), cost);
  }
  if (fits_runs) return solve_runs();
  solve(out, WindowPooling<T>{p}, outputs, cost + 40.0 * outputs);
}

// Fills in the window, and returns the result's sizes.
[[gnu::always_inline]] inline Sizes fit_windows(const Spatial& spatial, Dims shape,
                                                const Option& kernel, const Option& stride,
                                                const Option& pad, Convention convention,
                                                bool global_pool, Window& window) {
  const Dims image = spatial.sizes(shape);
  Sizes result{1, 1, 1};
  if (global_pool) {
    require(image.product() > 0, "global_pool has nothing to pool in data of shape ", shape);
    window.w = {image.product(), 1, image.product()};
  } else {
    require(kernel.has_value(), "kernel is needed, unless global_pool is True");
    const Sizes kernels = spatial.read(kernel, "kernel", 1, 1);
    const Sizes strides = spatial.read(stride, "stride", 1, 1);
    const Sizes pads = spatial.read(pad, "pad", 0, 0);
    for (int i = 0; i < spatial.rank; ++i) {
      WindowAxis& a = spatial.axis(window, i);
      a = {image[i], 0, kernels[i], strides[i], 1, pads[i]};
      result[i] = a.windows = count_windows(a, convention, i, shape);
    }
  }
  return result;
}

void pooling(const Floats& data, const Option& kernel, const Option& stride, const Option& pad,
             PoolType type, Convention convention, bool global_pool, std::optional<Index> p_value,
             std::optional<bool> count_include_pad, std::optional<Layout> layout, Out out) {
  const Spatial spatial(data.shape, layout);
  const Reduction reduction = reduction_for(type, p_value, count_include_pad.value_or(true));
  Window window;
  const Sizes result =
      fit_windows(spatial, data.shape, kernel, stride, pad, convention, global_pool, window);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Index batch = data.shape[0], channels = spatial.channels(data.shape);
    T* y = spatial.allocate_result<T>(out, batch, channels, result);
    const bool half = out.host.delivered_as(data.dtype) == DType::kFloat16;
    const T lowest = half ? -65504 : std::numeric_limits<T>::lowest();
    solve_pooling<T>(out,
                     {data.data<T>(), y, batch * channels, channels, window, reduction, lowest},
                     batch, spatial.channels_last);
  });
}

void pooling_gradient(const Floats& grad, const Floats& pooled, const Floats& data,
                      const Option& kernel, const Option& stride, const Option& pad, PoolType type,
                      Convention convention, bool global_pool, std::optional<Index> p_value,
                      std::optional<bool> count_include_pad, std::optional<Layout> layout,
                      Out out) {
  const Spatial spatial(data.shape, layout);
  const Reduction reduction = reduction_for(type, p_value, count_include_pad.value_or(true));
  Window window;
  const Sizes sizes =
      fit_windows(spatial, data.shape, kernel, stride, pad, convention, global_pool, window);
  const Index batch = data.shape[0], channels = spatial.channels(data.shape);
  spatial.require_result_shape(grad.shape, batch, channels, sizes);
  require(pooled.shape == grad.shape, "pooled must have shape ", grad.shape, ", got ",
          pooled.shape);
  simplify(window);
  const bool channels_last = spatial.channels_last && channels > 1;
  // A lane for each plane needs enough planes, and gains nothing on wide windows. Those that
  // overlap must be wider, since each waits for the stores of the one before.
  const bool is_wide = min(window.w.kernel, window.w.image) >= (windows_overlap(window) ? 64 : 16);
  const bool by_plane =
      !channels_last && !is_norm(reduction) &&
      (is_wide || batch * channels <= 4 || (global_pool && reduction != Reduction::kMax));
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    const PoolingGradient<T> p{
        data.data<T>(),   pooled.data<T>(), grad.data<T>(), allocate<T>(out, data.shape),
        batch * channels, channels,         window,         reduction,
        channels_last,    by_plane};
    if (data.size() == 0) return;
    const Index units = p.channels_last ? batch * ceil_div(channels, p.kTogether)
                                        : ceil_div(p.planes, by_plane ? 1 : p.kTogether);
    solve(out, p, units, 1.0 * data.size() + 0.3 * grad.size() * (taps_on_data(window) + 10.0));
  });
}

const Registration kGradient = register_function<pooling_gradient>(
    "npx.pooling.gradient", "grad", "pooled", "data", "kernel", "stride", "pad", "pool_type",
    "pooling_convention", "global_pool", "p_value", "count_include_pad", "layout", "out");
const Registration kPooling = register_function<pooling>(
    "npx.pooling", "data", "kernel", "stride", "pad", "pool_type", "pooling_convention",
    "global_pool", "p_value", "count_include_pad", "layout", "out");

}  // namespace
}  // namespace opsmith
