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

// Copies what one window sees of a group's channels, in the order of a filter's weights.
template <class T>
OPSMITH_INLINE void gather_patch(const Convolution<T>& p, Index n, Index group, Point window,
                                 T* patch) {
  const Window& g = p.window;
  const Steps from(p.groups * p.channels, image_size(g), p.channels_last);
  const Steps to(p.channels, tap_count(g), p.channels_last);
  const T* x = p.x + from.at(n, group * p.channels, 0);
  const Index channels = p.channels;
  for (Point tap{}; tap.d < g.d.kernel; ++tap.d) {
    for (tap.h = 0; tap.h < g.h.kernel; ++tap.h) {
      const Index row = row_under(g, window, tap);
      for (tap.w = 0; tap.w < g.w.kernel; ++tap.w, patch += to.pixel) {
        const Index w = position(g.w, window.w, tap.w);
        const bool real = row >= 0 && in_image(g.w, w);
        for (Index c = 0; c < channels; ++c) {
          patch[c * to.channel] = real ? x[from.at(0, c, row + w)] : 0;
          asm("");  // Vectorising this costs more in set-up than it saves.
        }
      }
    }
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
