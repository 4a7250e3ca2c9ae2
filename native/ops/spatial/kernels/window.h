// The geometry that convolution, deconvolution and pooling share.
#pragma once

#include "runtime/index.h"

namespace opsmith {

// Tap t of window o lies at position o * stride + t * dilate - pad of the image.
// A convolution has a window per output; a deconvolution has one per input.
struct WindowAxis {
  Index image = 1, windows = 1, kernel = 1, stride = 1, dilate = 1, pad = 0;
};

// Data with fewer axes has trivial ones in front.
struct Window {
  WindowAxis d, h, w;
};

struct Point {
  Index d, h, w;
};

static constexpr Index span(const WindowAxis& a) { return a.dilate * (a.kernel - 1) + 1; }
static constexpr Index position(const WindowAxis& a, Index window, Index tap) {
  return window * a.stride + tap * a.dilate - a.pad;
}
// Whether each window is one pixel, the one at its own position.
static constexpr bool is_pointwise(const WindowAxis& a) {
  return a.kernel == 1 && a.pad == 0 && a.windows == a.image && (a.stride == 1 || a.image == 1);
}
static constexpr bool is_pointwise(const Window& g) {
  return is_pointwise(g.d) && is_pointwise(g.h) && is_pointwise(g.w);
}
static constexpr bool in_image(const WindowAxis& a, Index at) { return at >= 0 && at < a.image; }

static constexpr Index image_size(const Window& g) { return g.d.image * g.h.image * g.w.image; }
static constexpr Index window_count(const Window& g) {
  return g.d.windows * g.h.windows * g.w.windows;
}
static constexpr Index tap_count(const Window& g) { return g.d.kernel * g.h.kernel * g.w.kernel; }

static constexpr Point nth_window(const Window& g, Index n) {
  return {n / g.w.windows / g.h.windows, n / g.w.windows % g.h.windows, n % g.w.windows};
}
static constexpr Point nth_tap(const Window& g, Index n) {
  return {n / g.w.kernel / g.h.kernel, n / g.w.kernel % g.h.kernel, n % g.w.kernel};
}

static constexpr void next_window_row(const Window& g, Point& window) {
  window.w = 0;
  if (++window.h < g.h.windows) return;
  window.h = 0;
  if (++window.d == g.d.windows) window.d = 0;
}
static constexpr void next_window(const Window& g, Point& window) {
  if (++window.w == g.w.windows) next_window_row(g, window);
}
static constexpr void next_tap(const Window& g, Point& tap) {
  if (++tap.w < g.w.kernel) return;
  tap.w = 0;
  if (++tap.h < g.h.kernel) return;
  tap.h = 0;
  if (++tap.d == g.d.kernel) tap.d = 0;
}

// The first pixel of the image row that a tap falls in, or -1 in the padding.
static constexpr Index row_under(const Window& g, Point window, Point tap) {
  const Index d = position(g.d, window.d, tap.d), h = position(g.h, window.h, tap.h);
  return in_image(g.d, d) && in_image(g.h, h) ? (d * g.h.image + h) * g.w.image : -1;
}

// A stencil copies the image rows under a tile of windows into scratch memory, padded, and then
// needs no bounds checks. Its unit is a piece of a row of windows, at most this wide.
inline constexpr Index kStencilWidth = 2048;
inline constexpr Index kStencilTaps = 1024;

static constexpr Index stencil_pieces(const Window& g) {
  return ceil_div(g.w.windows, kStencilWidth);
}
static constexpr Index stencil_units_per_plane(const Window& g) {
  return g.d.windows * g.h.windows * stencil_pieces(g);
}

// Whether the copy for a single unit fits the scratch memory.
static constexpr bool fits_stencil(const Window& g) {
  const double row = span(g.w) + min(g.w.stride, span(g.w)) * (kStencilWidth + 64.0);
  return row * span(g.h) * g.d.kernel <= 1 << 20 && tap_count(g) <= kStencilTaps;
}

}  // namespace opsmith
