// What the gradients of the element-wise and normalising operators share.
#pragma once

#include "ops/common/operator.h"
#include "runtime/buffer.h"

namespace opsmith {

inline void check_grad(const Tensor& grad, Dims shape) {
  require(grad.shape == shape, "grad must have the result's shape ", shape, ", got ", grad.shape);
}

// A table of sums in double, with a row for each slice of the data. The slices depend on the shape
// alone, so threads can share them without changing the order of any sum.
class SlicedSums {
 public:
  // `most` is the number of slices that the work is worth.
  SlicedSums(Index width, Index most)
      : width_(width),
        slices_(clamp(min(most, (1 << 18) / max(width, 1)), 1, 64)),
        table_(slices_ * width * sizeof(double), "of partial sums") {
    std::fill_n(data(), slices_ * width, 0.0);
  }

  Index slices() const { return slices_; }
  double* data() const { return table_.data<double>(); }

  // Adds all rows to the first.
  void fold() {
    double* const totals = data();
    for (Index slice = 1; slice < slices_; ++slice) {
      for (Index i = 0; i < width_; ++i) totals[i] += totals[slice * width_ + i];
    }
  }

 private:
  Index width_, slices_;
  Buffer table_;
};

// The results of a normalisation's gradient, each null unless it is wanted.
template <class T>
struct AffineGradients {
  T *dx = nullptr, *dgamma = nullptr, *dbeta = nullptr;

  AffineGradients(const Out& out, Dims data, bool of_data, Dims parameters, bool of_parameters) {
    require(of_data || of_parameters, "no gradient is wanted");
    out.expect(of_data + 2 * of_parameters);
    if (of_data) dx = allocate<T>(out, data);
    if (of_parameters) dgamma = allocate<T>(out, parameters);
    if (of_parameters) dbeta = allocate<T>(out, parameters);
  }
};

}  // namespace opsmith
