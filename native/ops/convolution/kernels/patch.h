// Addressing that works in both layouts, for the code that takes one pixel at a time.
#pragma once

#include "ops/convolution/kernels/convolution.h"
#include "ops/matrix/kernels/finish.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

template <class T>
OPSMITH_INLINE void copy(const T* source, Index count, T* target) {
  for (Index i = 0; i < count; i += kLanes<T>) {
    store_up_to(target + i, load_up_to(source + i, count - i), count - i);
  }
}

// GCC would otherwise load the value again in each multiply-add that uses it.
template <class V>
OPSMITH_INLINE V in_register(V value) {
#if defined(__AVX512F__) || defined(OPSMITH_AVX2)
  asm("" : "+v"(value));
#endif
  return value;
}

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

// For some of a filter's weights, how far each one's pixel is from the window's first.
inline void locate_weights(const Window& g, Index channels, bool channels_last, const Grid& grid,
                           Range weights, Index* offsets) {
  const Index taps = tap_count(g);
  Index channel = channels_last ? weights.begin % channels : weights.begin / taps;
  Index number = channels_last ? weights.begin / channels : weights.begin % taps;
  Point tap = nth_tap(g, number);
  for (Index i = 0; i < size(weights); ++i) {
    offsets[i] = channel * grid.channel + tap_offset(grid, g, tap);
    if (!channels_last) {
      next_tap(g, tap);
      if (++number == taps) number = 0, ++channel;
    } else if (++channel == channels) {
      channel = 0;
      next_tap(g, tap);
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
  if (p.channels_last && p.channels >= kLanes<T>) {
    for (Index t = 0; t < taps; ++t, patch += p.channels) {
      offsets[t] < 0 ? fill<T>(patch, p.channels, 0) : copy(x + offsets[t], p.channels, patch);
    }
    return;
  }
  for (Index c = p.channels; c > 0; --c, x += from.channel, patch += to.channel) {
    for (Index t = 0; t < taps; ++t) patch[t * to.pixel] = offsets[t] < 0 ? 0 : x[offsets[t]];
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
