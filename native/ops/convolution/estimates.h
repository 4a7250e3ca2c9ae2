// How many cycles the general methods take, so that unlike ones can be compared. The coefficients
// were fitted to the layers of benchmarks/random_convolutions.py on AVX-512, and half of those lie
// within a quarter of their estimate.
#pragma once

#include "ops/convolution/methods.h"

namespace opsmith {

// A call that is shorter than this has too little to gain from comparing them.
inline constexpr double kWorthComparing = 5e4;

// How far the windows reach past either end of the image.
inline Index widest_pad(const WindowAxis& a) {
  return max(a.pad, pixels_under(a, {0, a.windows}).end - a.image);
}

// At most how many pixels, with the padding, lie under a box of `most` windows.
double most_pixels_under(const Window& g, Index batch, Index most);

// At most how many of a deconvolution's inputs reach a box of `most` outputs.
double most_inputs_over(const ConvolutionShape& s, Index most);

// The most positions in a box of pixel lanes, or 0 if none fits. The windows must be simplified.
Index pixel_lanes_box(const ConvolutionShape& s, bool transposed);

// The same for the resident, the packed and the sparse method.
Index resident_box(const ConvolutionShape& s, bool transposed);
Index packed_box(const ConvolutionShape& s, bool transposed);
Index sparse_box(const ConvolutionShape& s);

// The cheapest of the methods that it is offered. As estimates err, the first gets a head start.
template <class Method>
struct Cheapest {
  Method method;
  double cycles;

  Cheapest(Method first, double its_cycles) : method(first), cycles(its_cycles / 1.1) {}

  void offer(Method other, double its_cycles) {
    if (its_cycles < cycles) method = other, cycles = its_cycles;
  }
};

class Estimates : ConvolutionShape {
 public:
  Estimates(const ConvolutionShape& shape, bool transposed);

  // Of either operator.
  double group_lanes() const;
  double each_tap() const;
  double pixel_lanes() const;  // Infinite if no box fits.
  double packed() const;       // Likewise.

  // Of convolution.
  double direct(Index box) const;
  double patches() const;  // Or rows.
  double resident() const;
  double stencil() const;
  double winograd() const;

  // The share of values that are not zero under which `sparse` beats a dense product, or else
  // `winograd`.
  double sparse_below(Index box, bool beats_winograd) const;

  // Of deconvolution.
  double scatter() const;
  double joined_taps() const;

 private:
  const bool transposed_;
  const Index lanes_, taps_;
  const double positions_, outputs_;  // Windows and output pixels, of all images and groups.
  const double products_;             // The cycles that the multiply-adds would take at best.
  const double traffic_;              // The vectors of the data and the result.
};

}  // namespace opsmith
