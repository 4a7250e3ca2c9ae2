#pragma once

#include "ops/common/kernels/problem.h"
#include "ops/spatial/kernels/window.h"

namespace opsmith {

enum class Reduction { kMax, kSum, kMeanWithPadding, kMeanOfData, kNorm2, kNorm3 };

static constexpr bool is_mean(Reduction reduction) {
  return reduction == Reduction::kMeanWithPadding || reduction == Reduction::kMeanOfData;
}

static constexpr bool is_norm(Reduction reduction) {
  return reduction == Reduction::kNorm2 || reduction == Reduction::kNorm3;
}

static constexpr bool overlaps(const WindowAxis& a) { return a.windows > 1 && span(a) > a.stride; }
static constexpr bool windows_overlap(const Window& g) {
  return overlaps(g.d) || overlaps(g.h) || overlaps(g.w);
}

static constexpr bool is_dilated(const Window& g) {
  return g.d.dilate > 1 || g.h.dilate > 1 || g.w.dilate > 1;
}

struct PoolingWindow : Window {
  Point after;  // The padding that follows the image, which a mean may count.
};

// The windows may overhang the padding, or miss the data altogether.
struct PoolingShape {
  Index planes, channels;  // Planes count through the whole batch.
  PoolingWindow window;
  Reduction reduction;
  bool channels_last;  // Never with one channel.
};

template <class T>
struct Pooling : PoolingShape {
  const T* x;
  T* y;
  T lowest;  // The maximum of a window that misses the data.
};

// Small windows that all meet the data, channels first; no norms. Units are the stencil's, for each
// plane.
template <class T>
struct StencilPooling : Pooling<T> {};

// Windows that are each one run of the data, channels first; no norms. A unit is an output element.
template <class T>
struct RunPooling : Pooling<T> {};
inline constexpr Index kLongestRun = 4096;  // Longer sums need double.

// Windows that all meet the data, channels first; no norms, and no dilation along a row. Their rows
// are folded first, and then their columns. A unit is a piece of a row of windows.
template <class T>
struct SeparablePooling : Pooling<T> {
  static constexpr Index kPiece = 256;
};
// Bounds the stride, the width of a window and the number of its rows.
inline constexpr Index kLongestSeparable = 512;

// Small windows that all meet the data, channels last; no norms. A unit is an output pixel.
template <class T>
struct LanePooling : Pooling<T> {};
inline constexpr Index kMostLaneTaps = 256;

// The same for channels first, by way of a transposed copy. A unit is a band of kTogether planes:
// `band` windows along the outermost axis, and all of those along the others.
template <class T>
struct BandPooling : Pooling<T> {
  static constexpr Index kTogether = 64 / sizeof(T);

  WindowAxis outermost;
  Index band;
};
inline constexpr Index kMostBandPixels = 1 << 14;

// Any undilated window, channels first, vectorised along its rows. A unit is an output element.
template <class T>
struct WindowPooling : Pooling<T> {};

// Any window, channels last. A unit is a run of kChannelsTogether channels of an output pixel.
template <class T>
struct PixelPooling : Pooling<T> {
  static constexpr Index kChannelsTogether = 256;
};

// Maxima of any window, each with its pixel's number in the plane, or -1 if the window misses the
// data. That is the first maximum or the last NaN. A unit is an output element, or for channels
// last a pixel. With `by_plane`, which is for channels first, it is a plane.
template <class T>
struct IndexedPooling : Pooling<T> {
  Index* indices;
  bool by_plane;

  static constexpr Index kTogether = 16;
};

// A unit is a run of kTogether planes, or for channels last, of an image's channels. With
// `by_plane`, which is for channels first, no norms and no dilation, it is one plane.
template <class T>
struct PoolingGradient : PoolingShape {
  const T *x, *y, *grad;
  T* result;
  bool by_plane;

  static constexpr Index kTogether = 16;
};

}  // namespace opsmith
