// Layers whose weights are so few that they stay in the cache while the pixels pass.
#pragma once

#include "ops/convolution/kernels/convolution.h"

namespace opsmith {

// A unit is a box of windows. A convolution reads packed `panels`, and a deconvolution `weight`.
struct ResidentConvolution : Convolution<float> {
  static constexpr Index kMostBox = 1536, kMostDepth = 1024, kMostWeights = 1 << 17;

  bool transposed;
  Boxes boxes;
  const float* panels;
};

// A deconvolution's windows must tile its result, so that each output has one tap.
static constexpr bool fits_resident(const ConvolutionShape& s, bool transposed) {
  const Window& g = s.window;
  const auto tiles = [](const WindowAxis& a) {
    return a.kernel == a.stride && span(a) == a.kernel && a.pad == 0 &&
           a.image == a.windows * a.stride;
  };
  if (transposed && !(tiles(g.d) && tiles(g.h) && tiles(g.w))) return false;
  // Which keeps the offsets of what is fetched ahead from overflowing.
  if (max(g.d.stride, max(g.h.stride, g.w.stride)) > 1024) return false;
  const Index per_filter = s.channels * tap_count(g);
  return s.channels_last && s.groups == 1 && s.item_bytes == 4 &&
         per_filter <= ResidentConvolution::kMostDepth &&
         per_filter * s.filters <= ResidentConvolution::kMostWeights;
}

}  // namespace opsmith
