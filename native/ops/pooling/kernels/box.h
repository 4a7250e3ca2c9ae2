// What one pooling window covers.
#pragma once

#include "ops/common/kernels/copy.h"
#include "ops/pooling/kernels/pooling.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

constexpr Index kTermsPerPoll = 1 << 20;

// Whether the gradient depends on the data.
inline bool reads_values(Reduction reduction) {
  return reduction != Reduction::kSum && !is_mean(reduction);
}

// The windows with their gaps filled. For undilated ones, it lets the compiler drop those cases.
OPSMITH_INLINE PoolingWindow without_gaps(const PoolingWindow& g) {
  const auto filled = [](const WindowAxis& a) {
    return WindowAxis{a.image, a.windows, span(a), a.stride, 1, a.pad};
  };
  return {{filled(g.d), filled(g.h), filled(g.w)}, g.after};
}

// The part of a window's span that lies in the image.
OPSMITH_INLINE Range spanned(const WindowAxis& a, Index window) {
  const Index start = position(a, window, 0), begin = clamp(start, 0, a.image);
  return {begin, clamp(start + span(a), begin, a.image)};
}

// Which taps of a window lie in [low, high). Its divisions are kept out of undilated loops.
[[gnu::noinline, gnu::cold]] inline Range taps_between(Index start, Index dilate, Index kernel,
                                                       Index low, Index high) {
  return inside(start - low, dilate, high - low, kernel);
}

// From a window's first tap in the image to just past its last.
OPSMITH_INLINE Range covered(const WindowAxis& a, Index window) {
  const Index start = position(a, window, 0);
  if (a.dilate == 1) return spanned(a, window);
  const Range taps = taps_between(start, a.dilate, a.kernel, 0, a.image);
  if (size(taps) == 0) return {};
  return {start + taps.begin * a.dilate, start + (taps.end - 1) * a.dilate + 1};
}

// The taps of a window that a mean counts. `after` is the padding that follows the image.
OPSMITH_INLINE double counted(const WindowAxis& a, Index after, Index window, Reduction reduction) {
  const bool counts_padding = reduction == Reduction::kMeanWithPadding;
  const Index low = counts_padding ? -a.pad : 0, high = a.image + (counts_padding ? after : 0);
  const Index start = position(a, window, 0);
  if (a.dilate > 1) return size(taps_between(start, a.dilate, a.kernel, low, high));
  return max(min(start + a.kernel, high) - max(start, low), 0);
}

OPSMITH_INLINE double counted_rows(const PoolingWindow& g, Index d, Index h, Reduction reduction) {
  return counted(g.d, g.after.d, d, reduction) * counted(g.h, g.after.h, h, reduction);
}
OPSMITH_INLINE double counted_columns(const PoolingWindow& g, Index w, Reduction reduction) {
  return counted(g.w, g.after.w, w, reduction);
}

// The windows that overhang neither end of the image.
inline Range inner_windows(const WindowAxis& a) {
  return inside(-a.pad, a.stride, a.image - span(a) + 1, a.windows);
}

// The data under one window, and how its total becomes the result.
struct Box {
  Range d, h, w;
  Reduction reduction;
  double divisor = 1;

  Box(const PoolingWindow& g, Point at, Reduction how)
      : d(covered(g.d, at.d)), h(covered(g.h, at.h)), w(covered(g.w, at.w)), reduction(how) {
    if (!is_mean(how) || is_empty()) return;
    divisor = counted_rows(g, at.d, at.h, how) * counted_columns(g, at.w, how);
  }

  bool is_empty() const { return size(d) == 0 || size(h) == 0 || size(w) == 0; }
  Point taps(const Window& g) const {
    if (!is_dilated(g)) return {size(d), size(h), size(w)};
    return {ceil_div(size(d), g.d.dilate), ceil_div(size(h), g.h.dilate),
            ceil_div(size(w), g.w.dilate)};
  }
  Index first_pixel(const Window& g) const {
    return (d.begin * g.h.image + h.begin) * g.w.image + w.begin;
  }

  template <class V>
  V finish(V total, Lane<V> lowest) const {
    if (reduction == Reduction::kMax) return is_empty() ? splat(lowest) : total;
    if (reduction == Reduction::kNorm2) return square_root(total);
    if (reduction != Reduction::kNorm3) return total / static_cast<Lane<V>>(divisor);
    for (int i = 0; i < kLanes<Lane<V>>; ++i) total[i] = __builtin_cbrt(total[i]);
    return total;
  }

  // Calls `visit(pixels)` on runs of consecutive pixels.
  template <class Visit>
  OPSMITH_INLINE void for_each_run(const Window& g, Index cost_of_pixel, Visit visit) const {
    if (is_empty()) return;
    const Index per_poll = kTermsPerPoll / cost_of_pixel;
    const Index longest = g.w.dilate > 1 ? 1 : per_poll,
                step = g.w.dilate > 1 ? g.w.dilate : per_poll;
    Index unpolled = 0;
    for (Index z = d.begin; z < d.end; z += g.d.dilate) {
      for (Index y = h.begin; y < h.end; y += g.h.dilate) {
        const Index row = (z * g.h.image + y) * g.w.image;
        for (Index x = w.begin; x < w.end; x += step) {
          const Range run{row + x, row + min(x + longest, w.end)};
          visit(run);
          if ((unpolled += size(run)) < per_poll) continue;
          if (cancelled()) return;
          unpolled = 0;
        }
      }
    }
  }
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
