// The gradient of a dense layer's or a convolution's bias.
#include "ops/norm/channels.h"

namespace opsmith {
namespace {

// Sums `grad` in double over every axis but one.
void bias_gradient(const Floats& grad, Index axis, Out out) {
  const AroundAxis view(grad.shape, checked_axis(axis, grad.rank(), "grad", grad.shape));
  with_float_type(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const dbias = allocate<T>(out, {&view.count, 1});
    const ChannelTotals totals(
        out, ChannelSums<T>{grad.data<T>(), nullptr, nullptr, nullptr, nullptr, nullptr, view.outer,
                            view.count, view.inner, 0, ChannelTerms::kValues});
    std::copy_n(totals.of_term(0), view.count, dbias);
  });
}

const Registration kGradient =
    register_function<bias_gradient>("npx.bias.gradient", "grad", "axis", "out");

}  // namespace
}  // namespace opsmith
