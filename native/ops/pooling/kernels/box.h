// What one pooling window covers.
#pragma once

#include "ops/pooling/kernels/pooling.h"
#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

constexpr Index kTermsPerPoll = 1 << 20;

// Whether the gradient depends on the data.
inline bool reads_values(Reduction reduction) {
  return reduction != Reduction::kSum && !is_mean(reduction);
}

// The part of a window that lies in the image, widened by `margin` on both sides.
inline Range covered(const WindowAxis& a, Index window, Index margin = 0) {
  const Index start = position(a, window, 0), begin = clamp(start, -margin, a.image + margin);
  return {begin, clamp(start + a.kernel, begin, a.image + margin)};
}

inline double counted(const WindowAxis& a, Index window, Reduction reduction) {
  return size(covered(a, window, reduction == Reduction::kMeanWithPadding ? a.pad : 0));
}

// The data under one window, and how its total becomes the result.
struct Box {
  Range d, h, w;
  Reduction reduction;
  double divisor = 1;

  Box(const Window& g, Point at, Reduction how)
      : d(covered(g.d, at.d)), h(covered(g.h, at.h)), w(covered(g.w, at.w)), reduction(how) {
    if (!is_mean(how) || is_empty()) return;
    divisor = counted(g.d, at.d, how) * counted(g.h, at.h, how) * counted(g.w, at.w, how);
  }

  bool is_empty() const { return size(d) == 0 || size(h) == 0 || size(w) == 0; }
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
    const Index longest = kTermsPerPoll / cost_of_pixel;
    Index unpolled = 0;
    for (Index z = d.begin; z < d.end; ++z) {
      for (Index y = h.begin; y < h.end; ++y) {
        const Index row = (z * g.h.image + y) * g.w.image;
        for (Index x = w.begin; x < w.end; x += longest) {
          const Range run{row + x, row + min(x + longest, w.end)};
          visit(run);
          if ((unpolled += size(run)) < longest) continue;
          if (cancelled()) return;
          unpolled = 0;
        }
      }
    }
  }
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
