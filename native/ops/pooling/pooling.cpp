#include <limits>

#include "ops/pooling/choice.h"
#include "ops/spatial/checks.h"

namespace opsmith {
namespace {

enum class PoolType { kMax, kAvg, kSum, kLp };
enum class Convention { kValid, kFull, kSame, kCeil };

constexpr Choices<4> choices(PoolType) { return {"max", "avg", "sum", "lp"}; }
constexpr Choices<4> choices(Convention) { return {"valid", "full", "same", "ceil"}; }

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

[[gnu::always_inline]] inline Index count_windows(const WindowAxis& a, Ends ends,
                                                  Convention convention, int axis, Dims shape) {
  if (convention == Convention::kSame) {
    require(shape.count == 3, "pooling_convention 'same' needs 1-D data, got shape ", shape);
    require(ends.total() == 0, "pooling_convention 'same' needs a pad of 0, got ", ends);
    return ceil_div(a.image, a.stride);
  }
  const Index padded = a.image + ends.total(), slack = padded - span(a);
  // As in PyTorch and ONNX, rounding up may give one window where none fits.
  const bool rounds_to_one = convention == Convention::kCeil && a.image > 0 && slack > -a.stride;
  require(slack >= 0 || rounds_to_one, a.dilate > 1 ? "with dilate, kernel spans " : "kernel is ",
          span(a), " on spatial axis ", axis, ", but data of shape ", shape, " with pad ", ends,
          " has only ", padded);
  if (convention == Convention::kValid) return slack / a.stride + 1;
  const Index last = ceil_div(slack, a.stride);
  const bool starts_past_data = last * a.stride >= a.image + a.pad;
  return last + !(convention == Convention::kCeil && starts_past_data);
}

template <class T>
double cost_of(const Pooling<T>& p) {
  return 0.08 * sizeof(T) * p.planes * window_count(p.window) * (taps_on_data(p.window) + 4.0);
}

template <class T>
[[gnu::noinline]] void run_indexed(const Out& out, const Pooling<T>& p, Index* indices) {
  const Window& g = p.window;
  // Short rows would leave most lanes empty, so then each lane takes a plane.
  const bool by_plane =
      !p.channels_last && g.w.windows < min(p.planes, 12) && window_count(g) <= 4096;
  const IndexedPooling<T> indexed{p, indices, by_plane};
  const Index outputs = p.planes * window_count(g);
  if (p.channels_last) return solve(out, indexed, outputs / p.channels, 2 * cost_of(p));
  solve(out, indexed, by_plane ? p.planes : outputs, 4 * cost_of(p), indexed.kTogether);
}

template <class T>
void run_pooling(const Out& out, const Pooling<T>& p, PoolingMethod method) {
  const Window& g = p.window;
  const Index outputs = p.planes * window_count(g);
  const double cost = cost_of(p);
  switch (running(method)) {
    case PoolingMethod::kLanes:
      return solve(out, LanePooling<T>{p}, outputs / p.channels, cost);
    case PoolingMethod::kPixels: {
      PixelPooling<T> pixels{p};
      if (!p.channels_last) pixels.channels = 1;  // Each plane is then an image.
      const Index runs = ceil_div(pixels.channels, pixels.kChannelsTogether);
      const Index units = outputs / pixels.channels * runs;
      return solve(out, pixels, units, p.channels_last ? cost : 16 * cost);
    }
    case PoolingMethod::kRuns:
      return solve(out, RunPooling<T>{p}, outputs, cost + 4.0 * outputs, 16);
    case PoolingMethod::kBands: {
      const BandPooling<T> bands{p, outermost_axis(g), band_of(g)};
      const Index per_plane = ceil_div(bands.outermost.windows, bands.band);
      return solve(out, bands, ceil_div(p.planes, bands.kTogether) * per_plane, cost);
    }
    case PoolingMethod::kSeparable: {
      const Index pieces = ceil_div(g.w.windows, SeparablePooling<T>::kPiece);
      return solve(out, SeparablePooling<T>{p}, outputs / g.w.windows * pieces, cost);
    }
    case PoolingMethod::kStencil:
      return solve(out, StencilPooling<T>{p}, p.planes * stencil_units_per_plane(g), cost);
    case PoolingMethod::kWindows:
      return solve(out, WindowPooling<T>{p}, outputs, cost + 40.0 * outputs);
  }
}

// For a result or a gradient that is not empty.
[[gnu::always_inline]] inline PoolingShape shape_of(const Spatial& spatial, Dims data,
                                                    PoolingWindow window, Reduction reduction) {
  const Index channels = spatial.channels(data);
  // No window overhangs the axes that are merged or dropped, so their padding does not matter.
  for (int moves = simplify(window); moves > 0; --moves) {
    window.after = {0, window.after.d, window.after.h};
  }
  return {data[0] * channels, channels, window, reduction, spatial.channels_last && channels > 1};
}

// Fills in the window, and returns the result's sizes.
[[gnu::always_inline]] inline Sizes fit_windows(const Spatial& spatial, Dims shape,
                                                const Option& kernel, const Option& stride,
                                                const Option& dilate, const Padding& pad,
                                                Convention convention, bool global_pool,
                                                PoolingWindow& window) {
  const Dims image = spatial.sizes(shape);
  Sizes result{1, 1, 1};
  window.after = {};
  if (global_pool) {
    require(image.product() > 0, "global_pool has nothing to pool in data of shape ", shape);
    window.w = {image.product(), 1, image.product()};
  } else {
    require(kernel.has_value(), "kernel is needed, unless global_pool is True");
    const Sizes kernels = spatial.read(kernel, "kernel", 1, 1);
    const Sizes strides = spatial.read(stride, "stride", 1, 1);
    const Sizes dilations = spatial.read(dilate, "dilate", 1, 1);
    const Pads pads(spatial, pad);
    if (pads.is_same()) {
      require(convention != Convention::kSame, "pooling_convention 'same' needs a pad of 0, got '",
              pads.same == Padding::Same::kUpper ? "same'" : "same_lower'");
      convention = Convention::kValid;  // The padding has settled the count.
    }
    for (int i = 0; i < spatial.rank; ++i) {
      WindowAxis& a = spatial.axis(window, i);
      checked_extent(kernels[i] - 1, dilations[i], "dilate");
      a = {image[i], 0, kernels[i], strides[i], dilations[i]};
      const Ends ends = pads.around(a, i);
      a.pad = ends.before;
      spatial.axis(window.after, i) = ends.after;
      result[i] = a.windows = count_windows(a, ends, convention, i, shape);
    }
  }
  return result;
}

void pooling(const Floats& data, const Option& kernel, const Option& stride, const Padding& pad,
             PoolType type, Convention convention, bool global_pool, std::optional<Index> p_value,
             std::optional<bool> count_include_pad, std::optional<Layout> layout, Out out,
             const Option& dilate, std::optional<bool> return_indices) {
  const Spatial spatial(data.shape, layout);
  const Reduction reduction = reduction_for(type, p_value, count_include_pad.value_or(true));
  const bool has_indices = return_indices.value_or(false);
  if (has_indices) {
    require(type == PoolType::kMax, "return_indices needs pool_type 'max', got '",
            choices(type)[static_cast<int>(type)], "'");
    out.expect(2);
  }
  PoolingWindow window;
  const Sizes result = fit_windows(spatial, data.shape, kernel, stride, dilate, pad, convention,
                                   global_pool, window);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Index batch = data.shape[0], channels = spatial.channels(data.shape);
    Shape sizes;
    spatial.result_shape(batch, channels, result, sizes);
    T* const y = allocate<T>(out, sizes);
    void* const indices = has_indices ? out.allocate(sizes, DType::kInt64) : nullptr;
    const DType stored = out.host.delivered_as(data.dtype);
    const T lowest = stored == DType::kFloat16    ? -65504
                     : stored == DType::kBFloat16 ? -0x1.fep127
                                                  : std::numeric_limits<T>::lowest();
    if (batch == 0 || channels == 0 || window_count(window) == 0) return;
    const PoolingShape shape = shape_of(spatial, data.shape, window, reduction);
    const T* const x = data.data<T>();
    has_indices ? run_indexed<T>(out, {shape, x, y, lowest}, static_cast<Index*>(indices))
                : run_pooling<T>(out, {shape, x, y, lowest}, choose_pooling(shape));
  });
}

void pooling_gradient(const Floats& grad, const Floats& pooled, const Floats& data,
                      const Option& kernel, const Option& stride, const Padding& pad, PoolType type,
                      Convention convention, bool global_pool, std::optional<Index> p_value,
                      std::optional<bool> count_include_pad, std::optional<Layout> layout, Out out,
                      const Option& dilate) {
  const Spatial spatial(data.shape, layout);
  const Reduction reduction = reduction_for(type, p_value, count_include_pad.value_or(true));
  PoolingWindow window;
  const Sizes sizes = fit_windows(spatial, data.shape, kernel, stride, dilate, pad, convention,
                                  global_pool, window);
  const Index batch = data.shape[0], channels = spatial.channels(data.shape);
  spatial.require_result_shape(grad.shape, batch, channels, sizes);
  require(pooled.shape == grad.shape, "pooled must have shape ", grad.shape, ", got ",
          pooled.shape);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const result = allocate<T>(out, data.shape);
    if (data.size() == 0) return;
    const PoolingShape shape = shape_of(spatial, data.shape, window, reduction);
    const bool by_plane =
        running(choose_pooling_gradient(shape, global_pool)) == PoolingGradientMethod::kPlanes;
    const PoolingGradient<T> p{shape,          data.data<T>(), pooled.data<T>(),
                               grad.data<T>(), result,         by_plane};
    const Index units = p.channels_last ? batch * ceil_div(channels, p.kTogether)
                                        : ceil_div(p.planes, by_plane ? 1 : p.kTogether);
    solve(out, p, units, 1.0 * data.size() + 0.3 * grad.size() * (taps_on_data(window) + 10.0));
  });
}

const Registration kMethods = register_methods<PoolingMethod>("pooling");
const Registration kGradientMethods = register_methods<PoolingGradientMethod>("pooling_gradient");
const Registration kGradient = register_function<pooling_gradient>(
    "npx.pooling.gradient", "grad", "pooled", "data", "kernel", "stride", "pad", "pool_type",
    "pooling_convention", "global_pool", "p_value", "count_include_pad", "layout", "out", "dilate");
const Registration kPooling = register_function<pooling>(
    "npx.pooling", "data", "kernel", "stride", "pad", "pool_type", "pooling_convention",
    "global_pool", "p_value", "count_include_pad", "layout", "out", "dilate", "return_indices");

}  // namespace
}  // namespace opsmith
