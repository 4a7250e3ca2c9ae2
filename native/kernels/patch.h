// Addressing that works in both layouts, for the code that takes one pixel at a time.
#pragma once

#include "kernels/convolution.h"
#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Steps in an array of (images, channels, pixels) or (images, pixels, channels).
struct Steps {
  Index image, channel, pixel;

  Steps(Index channels, Index pixels, bool channels_last)
      : image(channels * pixels),
        channel(channels_last ? 1 : pixels),
        pixel(channels_last ? channels : 1) {}

  Index at(Index n, Index c, Index i) const { return n * image + c * channel + i * pixel; }
};

// For each tap of a window, the pixel under it times `step`, or a negative number in the padding.
OPSMITH_INLINE void locate_taps(const Window& g, Point window, Index step, Index* offsets) {
  const WindowAxis w = g.w;
  for (Point tap{}; tap.d < g.d.kernel; ++tap.d) {
    for (tap.h = 0; tap.h < g.h.kernel; ++tap.h) {
      const Index row = row_under(g, window, tap);
      for (Index i = 0, at = position(w, window.w, 0); i < w.kernel; ++i, at += w.dilate) {
        *offsets++ = row >= 0 && in_image(w, at) ? (row + at) * step : -1;
      }
    }
  }
}

// Copies what one window sees of a group's channels, in the order of a filter's weights.
// `offsets` is room for a value per tap.
template <class T>
OPSMITH_INLINE void gather_patch(const Convolution<T>& p, Index n, Index group, Point window,
                                 Index* offsets, T* patch) {
  const Index taps = tap_count(p.window);
  const Steps from(p.groups * p.channels, image_size(p.window), p.channels_last);
  const Steps to(p.channels, taps, p.channels_last);
  locate_taps(p.window, window, from.pixel, offsets);
  const T* x = p.x + from.at(n, group * p.channels, 0);
  for (Index c = p.channels; c > 0; --c, x += from.channel, patch += to.channel) {
    for (Index t = 0; t < taps; ++t) patch[t * to.pixel] = offsets[t] < 0 ? 0 : x[offsets[t]];
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
