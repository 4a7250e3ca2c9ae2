// Slides a small window over each plane of channels-first data: depthwise convolution and pooling.
#pragma once

#include "kernels/copy.h"
#include "kernels/window.h"
#include "runtime/share.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// The copy of a tile is laid out as [depth tap][image row][phase][pitch]. A phase holds every
// stride-th pixel, so each tap of a vector of windows is one load at a fixed offset.
template <class T>
class Stencil {
 public:
  // Windows that are consecutive in the output: whole rows, or a piece of one.
  struct Tile {
    Index plane;
    Point first;
    Index rows, width;
  };

  Stencil(const Window& g, char* scratch)
      : g_(g),
        taps_(tap_count(g)),
        width_(min(g.w.windows, kStencilWidth)),
        phases_(min(g.w.stride, span(g.w))),
        overhang_((span(g.w) - 1) / g.w.stride),
        pitch_(round_up(width_, kW) + round_up(overhang_, kW) + kW) {
    constexpr Index kTileBytes = 16 << 10;
    const Index affordable = kTileBytes / sizeof(T) / (g.d.kernel * phases_ * pitch_);
    const Index rows = max((affordable - span(g.h)) / g.h.stride + 1, 8 / g.h.stride);
    // More than one row only if they are whole, and if the copy then still fits.
    const bool tall = width_ == g.w.windows && affordable * 16 >= span(g.h) + 8;
    rows_ = even_block(g.h.windows, tall ? max(rows, 1) : 1);
    depth_pitch_ = image_rows(rows_) * phases_ * pitch_;

    Arena arena(scratch);
    tap_offsets_ = arena.take<Index>(taps_);
    Point tap{};
    for (Index t = 0; t < taps_; ++t, next_tap(g, tap)) {
      const Index w = tap.w * g.w.dilate;
      tap_offsets_[t] = tap.d * depth_pitch_ +
                        (tap.h * g.h.dilate * phases_ + w % g.w.stride) * pitch_ + w / g.w.stride;
    }
    Place* place = places_ = arena.take<Place>(rows_ * ceil_div(width_, kW));
    for (Index row = 0; row < rows_; ++row) {
      for (Index w = 0; w < width_; w += kW) {
        *place++ = {row * g.h.stride * phases_ * pitch_ + w, row * width_ + w};
      }
    }
    copy_ = arena.take<T>(g.d.kernel * depth_pitch_);
  }

  // Calls `visit(tile, offset of its output)` on tiles that cover the units.
  template <class Visit>
  void for_each_tile(Range units, Visit visit) const {
    const Index pieces = stencil_pieces(g_), rows_per_plane = g_.d.windows * g_.h.windows;
    for (Index unit = units.begin; unit < units.end;) {
      const Index row = unit / pieces, w = unit % pieces * kStencilWidth;
      const Point first{row % rows_per_plane / g_.h.windows, row % g_.h.windows, w};
      const Index rows = min(min(rows_, g_.h.windows - first.h), units.end - unit);
      visit(Tile{row / rows_per_plane, first, rows, min(width_, g_.w.windows - w)},
            row * g_.w.windows + w);
      unit += rows;
    }
  }

  void copy_in(const Tile& tile, const T* image, T padding) const {
    const Index top = position(g_.h, tile.first.h, 0), rows = image_rows(tile.rows);
    const Index count = round_up(tile.width, kW) + overhang_, step = g_.w.stride;
    const Index row_pitch = phases_ * pitch_, image_pitch = g_.w.image;
    for (Index tap = 0; tap < g_.d.kernel; ++tap) {
      const Index d = position(g_.d, tile.first.d, tap);
      const Range real = in_image(g_.d, d) ? inside(top, 1, g_.h.image, rows) : Range{0, 0};
      T* target = copy_ + tap * depth_pitch_;
      fill(target, real.begin * row_pitch, padding);
      for (Index phase = 0; phase < phases_; ++phase) {
        const Index left = position(g_.w, tile.first.w, 0) + phase;
        const Range valid = inside(left, step, image_pitch, count);
        for (Index row = real.begin; row < real.end; ++row) {
          const T* source = image + (d * g_.h.image + top + row) * image_pitch + left;
          gather_row(source, step, valid, count, padding, target + row * row_pitch + phase * pitch_);
        }
      }
      fill(target + real.end * row_pitch, (rows - real.end) * row_pitch, padding);
    }
  }

  // Folds every window of the copied tile. `step_for(tap)` gives f(total, values) -> total.
  template <class StepFor>
  OPSMITH_INLINE void reduce(const Tile& tile, T start, StepFor step_for, T* y) const {
    constexpr int kTogether = 8;
    const Index vectors = tile.rows * ceil_div(tile.width, kW), outputs = tile.rows * tile.width;
    for (Index first = 0; first < vectors; first += kTogether) {
      Vec<T> totals[kTogether];
      const T* sources[kTogether];
      OPSMITH_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        totals[i] = splat(start);
        sources[i] = copy_ + places_[min(first + i, vectors - 1)].source;
      }
      for (Index tap = 0; tap < taps_; ++tap) {
        const auto step = step_for(tap);
        const Index offset = tap_offsets_[tap];
        OPSMITH_UNROLL
        for (int i = 0; i < kTogether; ++i) totals[i] = step(totals[i], load(sources[i] + offset));
      }
      // A row's last vector spills into the next row, which is stored after it.
      OPSMITH_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        if (first + i == vectors) break;
        const Index target = places_[first + i].target;
        store_up_to(y + target, totals[i], outputs - target);
      }
    }
  }

 private:
  static constexpr Index kW = kLanes<T>;

  // Where a vector of windows starts in the copy, and in the output.
  struct Place {
    Index source, target;
  };

  Index image_rows(Index rows) const { return (rows - 1) * g_.h.stride + span(g_.h); }

  const Window g_;
  const Index taps_, width_, phases_, overhang_, pitch_;
  Index rows_, depth_pitch_;
  Index* tap_offsets_;
  Place* places_;
  T* copy_;
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
