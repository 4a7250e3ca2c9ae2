// The usual depthwise layers of channels-last networks, a register tile of windows at a time.
#pragma once

#include "ops/convolution/kernels/convolution.h"

namespace opsmith {

// A unit is a row of windows.
struct TiledDepthwise : Convolution<float> {
  static constexpr Index kNarrowTile = 4;  // Windows in a row.
  static constexpr Index kMostLanes = 16;  // Of any instruction set.

  const float* by_tap;  // The weights as (taps, channels), or null to transpose `weight` so.
  bool fetches;         // Whether the data is too large to be in the cache.
  const float* padding = nullptr;  // A pixel, or null for zeros.
};

static constexpr bool fits_tiled_depthwise(const ConvolutionShape& s, Index lanes) {
  const WindowAxis &h = s.window.h, &w = s.window.w;
  const bool is_depthwise = s.channels_last && s.channels == 1 && s.filters == 1;
  const bool is_square =
      is_pointwise(s.window.d) && h.kernel == w.kernel && (h.stride == w.stride || h.windows == 1);
  return is_depthwise && s.item_bytes == 4 && s.groups >= lanes && s.groups <= 1 << 16 &&
         is_square && (w.kernel == 3 || w.kernel == 5) && w.stride <= 2 && h.dilate == 1 &&
         w.dilate == 1 && w.windows >= TiledDepthwise::kNarrowTile;
}

}  // namespace opsmith
