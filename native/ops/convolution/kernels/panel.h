// The patches of a channels-first image, as the rows of a matrix.
#pragma once

#include "ops/common/kernels/copy.h"
#include "ops/spatial/kernels/window.h"
#include "runtime/share.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Row k of the panel is what tap k % taps of channel k / taps sees from each of the pixels.
template <class T>
[[gnu::noinline]] void gather_panel(const Window& g, const T* x, const T* x_end, Range depth,
                                    Range pixels, T* panel, Index stride) {
  const Index taps = tap_count(g), plane = image_size(g), step = g.w.stride;
  const Point first_window = nth_window(g, pixels.begin);
  Point tap = nth_tap(g, depth.begin % taps);
  for (Index first = depth.begin; first < min(depth.end, depth.begin + taps); ++first) {
    const Index left = position(g.w, 0, tap.w);
    const Range in_row = inside(left, step, g.w.image, g.w.windows);
    const bool first_visit = tap.w == 0 && step <= 2;
    // A strided tap sees what an earlier one saw from the next pixel, and a copy beats a gather.
    const bool repeats =
        step > 1 && g.w.dilate == 1 && tap.w >= step && first - step >= depth.begin;
    const T* first_plane = x + first / taps * plane;
    Point window = first_window;
    for (Index done = 0, count; done < size(pixels); done += count, next_window_row(g, window)) {
      count = min(g.w.windows - window.w, size(pixels) - done);
      const Index row = row_under(g, window, tap);
      const Range valid = row < 0 ? Range{0, 0}
                                  : Range{clamp(in_row.begin - window.w, 0, count),
                                          clamp(in_row.end - window.w, 0, count)};
      // The last piece is padded to a whole vector, or stale denormals might slow the product.
      const bool last = done + count == size(pixels);
      const Index padded = last ? round_up(size(pixels), kLanes<T>) - done : count;
      const T* source = first_plane + row + left + window.w * step;
      const Index reach = (count + kLanes<T>)*step;
      T* target = panel + (first - depth.begin) * stride + done;
      for (Index k = first; k < depth.end; k += taps, source += plane, target += taps * stride) {
        if (repeats) {
          const T* earlier = target - step * stride + 1;
#pragma GCC unroll 4
          for (Index i = 0; i < padded; i += kLanes<T>) {
            store(target + i, load(earlier + i));
            asm("");  // Not a call of memcpy.
          }
          const bool ends_inside = size(valid) && valid.end == count;
          target[count - 1] = ends_inside ? source[(count - 1) * step] : 0;
          continue;
        }
        // Each channel's run is too short for the hardware to foresee the next.
        for (Index i = 0; first_visit && i < count * step; i += 64 / sizeof(T))
          prefetch(source + 2 * plane + i);
        gather_row<T>(source, step, valid, padded, 0, target, x_end - source > reach);
      }
    }
    next_tap(g, tap);
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
