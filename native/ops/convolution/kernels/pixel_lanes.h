// A pixel per vector lane, for convolution and deconvolution in either layout.
//
// A stride splits the image into phases: every stride-th pixel, from some start. Between one phase
// and the windows, a tap is a plain shift. So over a padded, planar copy of the input, each tap of
// a vector of positions is one load at a fixed offset, and no patch is built. A convolution splits
// its input, and its positions are its windows. A deconvolution splits its output.
#pragma once

#include "ops/convolution/kernels/convolution.h"

namespace opsmith {

// Units are (box of positions, run of groups). A deconvolution's weights must be finite, because
// they are multiplied by the padding too.
template <class T>
struct PixelLanes : Convolution<T> {
  bool transposed;
  Boxes boxes;
};

static constexpr Index floor_div(Index a, Index b) { return a / b - (a % b < 0); }

// Position j reads the cells from j + least_shift to j + most_shift of each phase of the input.
struct PhasedAxis {
  Index positions, cells, least_shift, most_shift, input_phases, output_phases;
};

static constexpr PhasedAxis phased(const WindowAxis& a, bool transposed) {
  const Index first = floor_div(-a.pad, a.stride), last = floor_div(span(a) - 1 - a.pad, a.stride);
  const Index in_phase = ceil_div(a.image, a.stride);
  if (transposed) return {in_phase, a.windows, -last, -first, 1, a.stride};
  Index phases = 1;  // The taps take them in turn.
  while (phases < a.kernel && phases * a.dilate % a.stride) ++phases;
  return {a.windows, in_phase, first, last, phases, 1};
}

static constexpr Range cells_under(const PhasedAxis& a, Range positions) {
  return {positions.begin + a.least_shift, positions.end + a.most_shift};
}

// The cells from one row of the copy to the next. The zeros that end a row also start the next.
static constexpr Index pitch_of(const PhasedAxis& a, Range positions) {
  const Range cells = cells_under(a, positions);
  return max(size(cells) - max(min(-cells.begin, cells.end - a.cells), 0), size(positions));
}

static constexpr Box all_positions(Index batch, const Window& g, bool transposed) {
  return {{0, batch},
          {0, phased(g.d, transposed).positions},
          {0, phased(g.h, transposed).positions},
          {0, phased(g.w, transposed).positions}};
}

// The channels that are copied at a time. Those of channels-last data should fill a cache line.
static constexpr Index channels_together(const ConvolutionShape& s) {
  const Index most = clamp(256 / tap_count(s.window), s.channels_last ? 16 : 1, 32);
  return s.channels_last ? min(s.channels, most / 16 * 16) : even_block(s.channels, most);
}

// Narrow groups of channels-last data are copied in and out together, as they share their vectors.
static constexpr Index groups_together(const ConvolutionShape& s) {
  if (!s.channels_last || s.groups == 1) return 1;
  return even_block(s.groups, max(min(16 / s.channels, 64 / s.filters), 1));
}

}  // namespace opsmith
