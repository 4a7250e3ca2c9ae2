// Pooling each region of a feature map into a fixed grid of bins.
#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

enum class RegionMethod {
  kPlanes,  // Reads a few channels where they lie. For regions that touch little of the map.
  kLanes,   // First copies a vector's worth of channels, with each pixel's side by side.
};

// A row or a column, and its share in a bin's average. A pixel's share is the product of two.
template <class T>
struct Tap {
  Index at;
  T weight;
};

// A unit is a block of one image's channels, with all the regions of that image.
template <class T>
struct Regions {
  static constexpr Index kChannelsTogether = 16;

  // Of one copy in the scratch, whatever the width of a vector.
  static constexpr Index copy_bytes(Index pixels) { return 64 * round_up(pixels, 16); }

  const T* x;     // The gradient of an average does not read it.
  const T* grad;  // Null in the forward pass.
  T* y;           // The result, or the gradient of `x`.
  Index channels, height, width, bin_rows, bin_columns;
  // Image i has the regions order[starts[i]] up to order[starts[i + 1]].
  const Index *starts, *order;
  // For each region, one for each row of bins and then one for each column. They are ranges of
  // `taps` to average, or if `is_maximum`, of the map's rows and columns.
  const Range* spans;
  const Tap<T>* taps;
  bool is_maximum;
  RegionMethod method;
};

}  // namespace opsmith
