// A 1x1 convolution of channels-first data with few channels or filters waits for memory. So it
// reads the planes in place, in long runs of so few that the hardware can fetch them all ahead.
#pragma once

#include "ops/convolution/kernels/convolution.h"

namespace opsmith {

inline constexpr Index kStreamedPlanes = 32, kStreamedPixels = 2048;

static constexpr bool streams_planes(const ConvolutionShape& s) {
  return is_pointwise(s.window) && min(s.channels, s.filters) <= 12;
}

}  // namespace opsmith
