// Boxes of a batch's positions: the units of the kernels that work on pixels in any layout.
#pragma once

#include "ops/spatial/kernels/window.h"

namespace opsmith {

struct Box {
  Range n, d, h, w;
};

static constexpr Index volume(const Box& b) {
  return size(b.n) * size(b.d) * size(b.h) * size(b.w);
}

static constexpr Point corner(const Box& b) { return {b.d.begin, b.h.begin, b.w.begin}; }

static constexpr Box all_pixels(Index batch, const Window& g) {
  return {{0, batch}, {0, g.d.image}, {0, g.h.image}, {0, g.w.image}};
}
static constexpr Box all_windows(Index batch, const Window& g) {
  return {{0, batch}, {0, g.d.windows}, {0, g.h.windows}, {0, g.w.windows}};
}

static constexpr Range overlap(Range a, Range b) {
  const Index begin = max(a.begin, b.begin);
  return {begin, max(begin, min(a.end, b.end))};
}
static constexpr Box overlap(const Box& a, const Box& b) {
  return {overlap(a.n, b.n), overlap(a.d, b.d), overlap(a.h, b.h), overlap(a.w, b.w)};
}

static constexpr bool is_within(const Box& a, const Box& b) {
  const auto within = [](Range x, Range y) { return x.begin >= y.begin && x.end <= y.end; };
  return within(a.n, b.n) && within(a.d, b.d) && within(a.h, b.h) && within(a.w, b.w);
}

// The pixels that these windows span, padding included.
static constexpr Range pixels_under(const WindowAxis& a, Range windows) {
  return {position(a, windows.begin, 0), position(a, windows.end - 1, 0) + span(a)};
}
static constexpr Box pixels_under(const Window& g, const Box& b) {
  return {b.n, pixels_under(g.d, b.d), pixels_under(g.h, b.h), pixels_under(g.w, b.w)};
}

// The windows that put any of these taps among the pixels, and any that lie between them.
static constexpr Range windows_over(const WindowAxis& a, Range pixels, Range taps) {
  const auto first_from = [&](Index pixel, Index tap) {
    return min(ceil_div(max(pixel - position(a, 0, tap), 0), a.stride), a.windows);
  };
  return {first_from(pixels.begin, taps.end - 1), first_from(pixels.end, taps.begin)};
}
static constexpr Box windows_over(const Window& g, const Box& b) {
  return {b.n, windows_over(g.d, b.d, {0, g.d.kernel}), windows_over(g.h, b.h, {0, g.h.kernel}),
          windows_over(g.w, b.w, {0, g.w.kernel})};
}

// A box that starts at zero, cut into so many pieces along each axis.
struct Boxes {
  Box whole;
  Index n, d, h, w;
};

// Into boxes of at most `most` positions that are consecutive in the whole.
static constexpr Boxes cut_into_boxes(const Box& whole, Index most) {
  const auto cut = [&](Range axis) {
    const Index pieces = ceil_div(axis.end, max(most, 1));
    most /= axis.end;
    return pieces;
  };
  const Index w = cut(whole.w), h = cut(whole.h), d = cut(whole.d), n = cut(whole.n);
  return {whole, n, d, h, w};
}

static constexpr Index box_count(const Boxes& b) { return b.n * b.d * b.h * b.w; }

// None is larger than the first.
static constexpr Box nth_box(const Boxes& b, Index i) {
  return {split(b.whole.n.end, b.n, i / b.w / b.h / b.d),
          split(b.whole.d.end, b.d, i / b.w / b.h % b.d), split(b.whole.h.end, b.h, i / b.w % b.h),
          split(b.whole.w.end, b.w, i % b.w)};
}

// Where the values of a box lie in an array that holds just that box.
struct Grid {
  Box box;
  Index n, channel, d, h, w;
};

static constexpr Grid grid_of(const Box& b, Index channels, bool channels_last) {
  const Index w = channels_last ? channels : 1, h = size(b.w) * w, d = size(b.h) * h;
  const Index plane = size(b.d) * size(b.h) * size(b.w);
  return {b, channels * plane, channels_last ? 1 : plane, d, h, w};
}

static constexpr Index offset(const Grid& grid, Index n, Point at) {
  const Box& b = grid.box;
  return (n - b.n.begin) * grid.n + (at.d - b.d.begin) * grid.d + (at.h - b.h.begin) * grid.h +
         (at.w - b.w.begin) * grid.w;
}

// From the box's first position to just past its last, counted through the whole.
static constexpr Range flat_range(const Box& b, const Box& whole) {
  const Grid grid = grid_of(whole, 1, false);
  return {offset(grid, b.n.begin, corner(b)),
          offset(grid, b.n.end - 1, {b.d.end - 1, b.h.end - 1, b.w.end})};
}

static constexpr Index tap_offset(const Grid& grid, const Window& g, Point tap) {
  return tap.d * g.d.dilate * grid.d + tap.h * g.h.dilate * grid.h + tap.w * g.w.dilate * grid.w;
}

// Calls `visit(image, first position)` for each row of the box.
template <class Visit>
static void for_each_row(const Box& b, Visit visit) {
  if (size(b.w) == 0) return;
  for (Index n = b.n.begin; n < b.n.end; ++n) {
    for (Index d = b.d.begin; d < b.d.end; ++d) {
      for (Index h = b.h.begin; h < b.h.end; ++h) visit(n, Point{d, h, b.w.begin});
    }
  }
}

static constexpr Point point_under(const Window& g, Point window, Point tap) {
  return {position(g.d, window.d, tap.d), position(g.h, window.h, tap.h),
          position(g.w, window.w, tap.w)};
}

// For each window of the box, where its first tap falls in the grid.
static inline void locate_windows(const Window& g, const Box& windows, const Grid& grid,
                                  Index* offsets) {
  const Index count = size(windows.w), step = g.w.stride * grid.w;
  for_each_row(windows, [&](Index n, Point window) {
    const Index first = offset(grid, n, point_under(g, window, {}));
    for (Index i = 0; i < count; ++i) *offsets++ = first + i * step;
  });
}

// The windows that put this tap in the box of pixels.
static constexpr Box windows_reaching(const Window& g, const Box& b, Point tap) {
  return {b.n, windows_over(g.d, b.d, {tap.d, tap.d + 1}),
          windows_over(g.h, b.h, {tap.h, tap.h + 1}), windows_over(g.w, b.w, {tap.w, tap.w + 1})};
}

}  // namespace opsmith
