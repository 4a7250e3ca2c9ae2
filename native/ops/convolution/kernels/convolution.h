// The ways to compute a convolution or a deconvolution. methods.h chooses among them.
#pragma once

#include "ops/common/kernels/problem.h"
#include "ops/matrix/kernels/dense.h"
#include "ops/spatial/kernels/box.h"
#include "ops/spatial/kernels/window.h"

namespace opsmith {

class Weight;

struct ConvolutionShape {
  Index batch, groups;
  Index channels, filters;  // In one group.
  Window window;
  bool channels_last;
  int item_bytes;
  const Weight* prepared = nullptr;  // Null for a plain array.
};

template <class T>
struct Convolution : ConvolutionShape {
  const T* x;
  const T* weight;  // If prepared, null until a method asks for the values in C order.
  Epilogue<T> epilogue;
  T* y;
};

// Of either operator: every sum is empty. A unit is an output plane, or for channels last a pixel.
template <class T>
struct WithoutChannels : Convolution<T> {
  Index pixels;
};

// A pixel at a time, for problems too small to pay for any set-up. There is one unit.
inline constexpr Index kSmallConvolution = 4096;  // Multiply-adds.

template <class T>
struct SmallConvolution : Convolution<T> {};

template <class T>
struct SmallDeconvolution : Convolution<T> {};

// Weights times patches, for channels-first data. Units are (image, group, block, part).
inline constexpr Index kPixelBlock = 256;

template <class T>
struct PatchConvolution : Convolution<T> {
  Blocking blocking;
};

// The same for channels-last data. Units are (group, block of the whole batch's pixels, part).
template <class T>
struct RowConvolution : Convolution<T> {
  Blocking blocking;
};

// One channel in a group, channels first. Units are the stencil's, for each output plane.
template <class T>
struct PlaneDepthwise : Convolution<T> {};

// One channel and one filter in a group, channels last. A unit is an output pixel.
template <class T>
struct PixelDepthwise : Convolution<T> {};

// Whether it lets vectors run on from pixel to pixel, because one pixel would leave them half
// empty.
static constexpr bool joins_pixels(const ConvolutionShape& p, Index lanes) {
  const WindowAxis& w = p.window.w;
  return w.stride == 1 && 2 * p.groups <= lanes && w.image >= 4 * span(w);
}

template <class T>
struct PixelDeconvolution : Convolution<T> {};

// A filter per vector lane, in either layout. Units are (box of the output, group, part).
inline constexpr Index kDirectBox = 1024, kDirectFilters = 64;
inline constexpr Index kDeconvolutionBox = 2 * kDirectBox,
                       kMostJoinedInputs = 8 * kDeconvolutionBox;

template <class T>
struct Direct : Convolution<T> {
  Boxes boxes;
  Index parts;
};

template <class T>
struct DirectConvolution : Direct<T> {};

// A product for each tap, over the pixels that it reaches. A convolution's weights must be finite,
// because they never meet the padding.
template <class T>
struct EachTap : Direct<T> {
  bool transposed;
  // For a channels-last deconvolution whose filters fit a vector: whether taps share a vector. Then
  // at most kMostJoinedInputs may reach a box.
  bool joins_taps;
};

// A group per vector lane, in either layout. Units are (box of the output, run of groups).
template <class T>
struct GroupLanes : Convolution<T> {
  Boxes boxes;
  Index lanes, run;  // The groups in a vector, and in a unit.
  // Above 1, for a convolution, lanes are channels, stated as groups of one. Each so many are
  // really one group with as many filters, whose sums move on by a lane in each turn, and so meet
  // every channel.
  Index turns;
};

template <class T>
struct LaneConvolution : GroupLanes<T> {
  // For channels last: so many of those groups in a row share their channels, which x holds once.
  Index repeats = 1;
};

template <class T>
struct LaneDeconvolution : GroupLanes<T> {};

// What a prepared weight keeps for Winograd's method. winograd_filters.h has the layout.
struct WinogradForm {
  const void* memory = nullptr;
  bool is_transformed = false;
};

// The floats at its start.
static constexpr Index winograd_bounds_size(const ConvolutionShape& s) {
  return 3 * s.groups * round_up(s.filters, 16);
}

// Fills a form. Units are (group, kDirectFilters filters).
struct WinogradPacking : Convolution<float> {
  WinogradForm form;
};

// 3x3 and stride 1 on the last two axes, in either layout. Units are (group, block of the whole
// batch's tiles, part).
struct WinogradConvolution : Convolution<float> {
  static constexpr Index kTile = 4;
  static constexpr Index kMaxTilesInBlock = 112;
  static constexpr Index kMaxSlices = 7;  // Taps along the depth.
  // Tiles times channels and slices in a block, whose transforms take 36 floats each.
  static constexpr Index kMaxTransforms = 1 << 16;

  Blocking blocking;
  WinogradForm form{};
};

// Whether Winograd's method `pays` on these operands, by a sample of them. There is one unit.
struct WinogradSample : Convolution<float> {
  bool* pays;
};

static constexpr Index tile_count(Index batch, const Window& g) {
  constexpr Index kTile = WinogradConvolution::kTile;
  return batch * g.d.windows * ceil_div(g.h.windows, kTile) * ceil_div(g.w.windows, kTile);
}

// A product per block of input pixels, scattered into channels-first output. Windows overlap, so
// a unit computes every block that reaches its box, and keeps only what falls in it. Units are
// (image, group, box of one image's output, part).
template <class T>
struct ScatterDeconvolution : Convolution<T> {
  Boxes boxes;
  Index parts;
};

}  // namespace opsmith
