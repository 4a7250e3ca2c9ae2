// The limits and estimates that the choices of convolution, deconvolution and the gradients share.
#pragma once

#include "ops/convolution/methods.h"
#include "ops/matrix/blocking.h"

namespace opsmith {

// How much longer a product takes if each of its steps reads from another plane of the data.
inline constexpr double kPlanarCost = 1.2;

// In a box of pixels. Two spare copies, the sums and the weights fit the scratch memory beside it.
inline constexpr double kMostLaneVectors = kScratchBytes / 64 / 6;

// Whether an output pixel's channels can be computed side by side, straight from the data.
inline bool fits_pixel_depthwise(const ConvolutionShape& s) {
  return s.channels_last && s.channels == 1 && s.filters == 1 &&
         tap_count(s.window) <= kStencilTaps;
}

// Whether a vector of groups has room for its sums and its weights.
inline bool fits_group_lanes(const ConvolutionShape& s) {
  return s.filters < 16 && 1.0 * s.channels * s.filters * tap_count(s.window) <= 16384;
}

// Whether a group's filters leave more of a vector unused than the groups do.
inline bool suits_group_lanes(const ConvolutionShape& s, Index lanes) {
  // Half-empty vectors lose to a matrix product that has any depth.
  if (2 * s.groups <= lanes && s.channels >= 4) return false;
  return min(s.groups, lanes) > s.filters && (s.channels_last || 2 * s.groups >= lanes);
}

// The stencil copies the gaps of a dilation too, so those must be small.
inline bool suits_stencil(const Window& g) {
  return g.h.dilate <= 64 && span(g.w) / g.w.kernel <= 64 * min(g.w.windows, kStencilWidth);
}

}  // namespace opsmith
