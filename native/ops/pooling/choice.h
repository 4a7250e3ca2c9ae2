// Which methods can compute a pooling or its gradient, and which of those is the fastest.
#pragma once

#include "ops/common/operator.h"
#include "ops/pooling/kernels/pooling.h"

namespace opsmith {

enum class PoolingMethod { kLanes, kPixels, kRuns, kBands, kSeparable, kStencil, kWindows };
enum class PoolingGradientMethod { kLanes, kPlanes };

constexpr Choices<7> choices(PoolingMethod) {
  return {"lanes", "pixels", "runs", "bands", "separable", "stencil", "windows"};
}
constexpr Choices<2> choices(PoolingGradientMethod) { return {"lanes", "planes"}; }

// An image that is shorter than the dilation could lie between two taps.
inline bool always_meets_data(const WindowAxis& a) {
  return a.image >= a.dilate && a.pad < span(a) && position(a, a.windows - 1, 0) < a.image;
}

inline Index taps_on_data(const Window& g) {
  return min(g.d.kernel, g.d.image) * min(g.h.kernel, g.h.image) * min(g.w.kernel, g.w.image);
}

// Whether each window is a run of consecutive elements, and all are of one length.
inline bool are_runs(const Window& g) {
  return image_size(g) == g.w.image && window_count(g) == g.w.windows && g.d.kernel == 1 &&
         g.h.kernel == 1 && g.w.dilate == 1 && g.w.pad == 0 &&
         position(g.w, g.w.windows - 1, g.w.kernel) <= g.w.image;
}

inline const WindowAxis& outermost_axis(const Window& g) {
  return g.d.image > 1 ? g.d : g.h.image > 1 ? g.h : g.w;
}

// The windows along that axis in a band that stays in the cache, or 0 if even one is too large.
inline Index band_of(const Window& g) {
  constexpr Index kPixelsInCache = 256;
  const WindowAxis& a = outermost_axis(g);
  // An axis of one pixel may still have several windows, in its padding.
  if ((&a != &g.d && g.d.windows > 1) || (&a == &g.w && g.h.windows > 1)) return 0;
  const Index slice = image_size(g) / a.image, reach = min(span(a), a.image);
  // Neighbouring bands both copy the slices that their windows share.
  const Index slices =
      min(max(kPixelsInCache / slice, span(a) > a.stride ? 4 * reach : reach), a.image);
  const Index band = slices == a.image ? a.windows : (slices - reach) / a.stride + 1;
  return max(slices * slice, window_count(g) / a.windows * band) <= kMostBandPixels ? band : 0;
}

inline PoolingMethod choose_pooling(const PoolingShape& s) {
  using Method = PoolingMethod;
  const Window& g = s.window;
  // Powers are left to the kernels that sum in double, where they do not overflow early.
  const bool is_plain = !is_norm(s.reduction) && always_meets_data(g.d) && always_meets_data(g.h) &&
                        always_meets_data(g.w);
  const bool is_small = is_plain && 1.0 * g.d.kernel * g.h.kernel * g.w.kernel <= kMostLaneTaps;

  const Method general = is_dilated(g) ? Method::kPixels : Method::kWindows;

  const auto can_compute = [&](Method method) {
    if (s.channels_last) return method == Method::kPixels || (method == Method::kLanes && is_small);
    const Index rows = min(g.d.kernel, g.d.image) * min(g.h.kernel, g.h.image);
    switch (method) {
      case Method::kRuns:
        return is_plain && are_runs(g) && g.w.kernel <= kLongestRun;
      case Method::kBands:
        return is_small && band_of(g) > 0;
      case Method::kSeparable:
        return is_plain && g.w.dilate == 1 &&
               std::max({g.w.kernel, g.w.stride, rows}) <= kLongestSeparable;
      case Method::kStencil:
        return is_plain && fits_stencil(g);
      default:
        return method == general;
    }
  };
  return choose_method<Method>(can_compute, [&] {
    if (s.channels_last) return is_small ? Method::kLanes : Method::kPixels;
    const WindowAxis& w = g.w;
    const bool has_long_runs = w.windows == 1 || std::min({w.kernel, w.stride, w.windows}) >= 8;
    if (has_long_runs && can_compute(Method::kRuns)) return Method::kRuns;
    // The stencil needs several vectors of windows at once, and is quick only at strides of 1
    // and 2.
    const bool slides = w.windows > 1 && w.stride <= 2;
    const bool is_wide = w.windows > (is_mean(s.reduction) ? 16 : 8) &&
                         (g.h.windows >= 4 || w.windows >= (w.stride == 1 ? 256 : 1024));
    if (!(slides && is_wide) && s.planes >= 8 && can_compute(Method::kBands)) return Method::kBands;
    const bool separates =
        w.windows > 1 && w.stride <= 8 * w.kernel && can_compute(Method::kSeparable);
    if (slides && (is_small || !separates) && can_compute(Method::kStencil))
      return Method::kStencil;
    if (separates) return Method::kSeparable;
    if (is_dilated(g)) {
      // `pixels` would take one value at a time, so even these two's worst cases beat it.
      for (const Method method : {Method::kStencil, Method::kBands}) {
        if (can_compute(method)) return method;
      }
    }
    return can_compute(Method::kRuns) ? Method::kRuns : general;
  });
}

inline PoolingGradientMethod choose_pooling_gradient(const PoolingShape& s, bool is_global) {
  using Method = PoolingGradientMethod;
  const bool has_planes = !s.channels_last && !is_norm(s.reduction) && !is_dilated(s.window);
  // A lane for each plane needs enough planes, and gains nothing on wide windows. Those that
  // overlap must be wider, since each waits for the stores of the one before.
  const WindowAxis& w = s.window.w;
  const bool is_wide = min(w.kernel, w.image) >= (windows_overlap(s.window) ? 64 : 16);
  const bool suits_planes =
      is_wide || s.planes <= 4 || (is_global && s.reduction != Reduction::kMax);
  return choose_method<Method>(
      [&](Method method) { return method == Method::kLanes || has_planes; },
      [&] { return has_planes && suits_planes ? Method::kPlanes : Method::kLanes; });
}

}  // namespace opsmith
