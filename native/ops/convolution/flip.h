// At stride 1 a deconvolution is also a convolution, whose products are deeper. That pads the data
// with zeros, which an infinite weight would turn into NaN.
#pragma once

#include "ops/convolution/methods.h"

namespace opsmith {

inline bool is_flippable(const Window& g) {
  const auto reverses = [](const WindowAxis& a) {
    return a.stride == 1 && a.pad < span(a) && position(a, a.windows - 1, 0) < a.image;
  };
  return reverses(g.d) && reverses(g.h) && reverses(g.w);
}

// That convolution's shape.
inline ConvolutionShape flipped(ConvolutionShape s) {
  for (WindowAxis* a : {&s.window.d, &s.window.h, &s.window.w}) {
    std::swap(a->image, a->windows);
    a->pad = span(*a) - 1 - a->pad;
  }
  return s;
}

// Computes the deconvolution, or returns false if a weight is not finite. For float and double.
template <class T>
bool run_flipped(const Out& out, const Convolution<T>& p, std::optional<Summation> summation);

}  // namespace opsmith
