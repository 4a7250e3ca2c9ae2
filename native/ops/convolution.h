// What convolution, deconvolution and their gradients take from each other.
#pragma once

#include "ops/filter.h"

namespace opsmith {

// Completes a convolution's window from the data's sizes, and returns the result's.
[[gnu::always_inline]] inline Sizes fit_windows(Filter& filter) {
  const Dims shape = filter.data.shape;
  Sizes result{};
  for (int i = 0; i < filter.spatial.rank; ++i) {
    WindowAxis& a = filter.spatial.axis(filter.window, i);
    a.image = filter.spatial.sizes(shape)[i];
    require(span(a) <= a.image + 2 * a.pad, "the kernel of weight spans ", span(a),
            " on spatial axis ", i, ", but data of shape ", shape, " with pad ", a.pad,
            " has only ", a.image + 2 * a.pad);
    result[i] = a.windows = (a.image + 2 * a.pad - span(a)) / a.stride + 1;
  }
  return result;
}

// The stencil copies the gaps of a dilation too, so those must be small.
inline bool suits_stencil(const Window& g) {
  return g.h.dilate <= 64 && span(g.w) / g.w.kernel <= 64 * min(g.w.windows, kStencilWidth) &&
         fits_stencil(g);
}

// Each exists for float and double.
template <class T>
void run_convolution(const Out& out, const Convolution<T>& p);
template <class T>
void run_deconvolution(const Out& out, const Convolution<T>& p);

}  // namespace opsmith
