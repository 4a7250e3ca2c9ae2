// Convolution and deconvolution from weights that are packed whole, as a prepared weight keeps
// them.
#pragma once

#include "ops/convolution/kernels/convolution.h"

namespace opsmith {

// A stride splits a deconvolution's outputs into phases, each of which meets every so-manyth tap.
static constexpr Index tap_period(const WindowAxis& a, bool transposed) {
  Index period = 1;
  while (transposed && period < a.kernel && period * a.dilate % a.stride) ++period;
  return period;
}

// Packed weights are [group][panel of filters][phase][tap][channel][filter]. A panel is as wide as
// the register tile, and a group's last one is filled up to whole vectors with zeros.
static constexpr Index panels_size(const ConvolutionShape& s) {
  return s.groups * round_up(s.filters, 64 / s.item_bytes) * s.channels * tap_count(s.window);
}

// Between C order and panels. Units are (group, kDirectFilters filters).
template <class T>
struct FilterPacking : ConvolutionShape {
  bool transposed, unpacks;
  const T* from;
  T* to;
};

// A deconvolution's weights must be finite, because they meet some padding.
template <class T>
struct PackedConvolution : Direct<T> {
  static constexpr Index kMostBox = 2048;
  static constexpr Index kMostAddresses = 1 << 17;  // Taps times the positions in a box.
  static constexpr Index kMostCopiedBytes = kScratchBytes / 2;  // Of channels-first data.

  bool transposed;
  bool skips_padding;  // Only if the weights are finite.
  const T* panels;
};

// For channels last and finite weights.
struct SparseConvolution : Direct<float> {
  static constexpr Index kFilters = 128;  // A group has a multiple of this.
  // Beyond this, a sum would have too many parts to keep its error small.
  static constexpr Index kMostDepth = 1 << 14;
  static constexpr Index kMostListed = 1 << 20;  // Pixels under a box, times their channels.

  const float* panels;
};

}  // namespace opsmith
