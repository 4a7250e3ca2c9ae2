// The transforms mix a tile's values, so an inf, a NaN or a spike would leak into outputs whose
// windows do not hold it. These limits send outputs to the plain sum instead.
#pragma once

#include "ops/convolution/kernels/patch.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace winograd {

// A tile is summed plainly if its pixels' magnitudes, each the largest over the channels, differ
// by more than this.
constexpr float kPixelRange = 32;
// So is a filter whose taps' magnitudes, each the norm over the channels, differ by more than this.
constexpr float kTapRange = 64;
// An output is summed plainly if it is not finite, or this many times smaller than the products
// that it came from. That catches a range that is hidden in a single channel.
constexpr float kCancellation = 16384;
// Chance seldom makes several of a tile's outputs small at once, so then the limit is tighter.
constexpr int kSeveral = 4;
constexpr float kCancellationOfSeveral = 256;

// Transforms and products under the smallest normal number are flushed, and the other operand may
// scale up what is lost. Unless its tile or its filter is all zeros, an output is summed plainly if
// it is smaller than this times one more than their magnitudes.
constexpr float kUnderflow = 0x1p-100f;

// As gather_patch, but it may write one value more. Chance alone sends about one pixel in ten to
// the plain sum, so it has to be quick.
inline void gather_window(const Convolution<float>& p, Index image, Index group, Point window,
                          float* patch) {
  const WindowAxis &d = p.window.d, &h = p.window.h, &w = p.window.w;
  const Steps in(p.groups * p.channels, image_size(p.window), p.channels_last);
  const Index top = window.h - h.pad, left = window.w - w.pad, width = w.image,
              front = position(d, window.d, 0);
  const Index first =
      in.at(image, group * p.channels, (clamp(front, 0, d.image) * h.image + top) * width + left);
  const Index slice = min(d.dilate, d.image) * h.image * width;
  if (p.channels_last || front < 0 || front + span(d) > d.image || first < 0 ||
      first + (p.channels - 1) * in.channel + (d.kernel - 1) * slice + 2 * width + 3 >=
          p.batch * in.image) {
    Index offsets[9 * WinogradConvolution::kMaxSlices];
    return gather_patch(p, image, group, window, offsets, patch);
  }
  // Each row of three is read as four values, and masked where it lies in the padding.
  const VectorOf<std::int32_t, 16>::Type columns{-in_image(w, left), -in_image(w, left + 1),
                                                 -in_image(w, left + 2)};
  const decltype(columns) masks[] = {columns & -in_image(h, top), columns & -in_image(h, top + 1),
                                     columns & -in_image(h, top + 2)};
  const Index slices = d.kernel;
  const float* plane = p.x + first;
  for (Index c = p.channels; c > 0; --c, plane += in.channel) {
    for (Index s = 0; s < slices; ++s, patch += 9) {
      OPSMITH_UNROLL
      for (int i = 0; i < 3; ++i) {
        auto row = columns;
        __builtin_memcpy(&row, plane + s * slice + i * width, sizeof row);
        row &= masks[i];
        __builtin_memcpy(patch + 3 * i, &row, sizeof row);
      }
    }
  }
}

}  // namespace winograd
}  // namespace OPSMITH_ISA
}  // namespace opsmith
