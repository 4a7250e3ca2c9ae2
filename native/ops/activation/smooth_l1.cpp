#include "ops/activation/kernels/smooth_l1.h"

#include <cmath>
#include <limits>

#include "ops/activation/by_rows.h"
#include "ops/common/gradients.h"

namespace opsmith {
namespace {

constexpr double kCyclesPerByte = 0.1;

struct Curve {
  double scale, knee;

  explicit Curve(double scalar)
      : scale(std::abs(scalar)), knee(scalar == 0 ? HUGE_VAL : 1 / scale / scale) {
    require(std::isfinite(scalar), "scalar must be finite, got ", scalar);
  }

  template <class T>
  SmoothL1<T> problem(const T* x, const T* dy, T* y) const {
    const auto narrowed = [](double size) {
      return static_cast<T>(std::min<double>(size, std::numeric_limits<T>::max()));
    };
    return {x, dy, y, narrowed(scale), narrowed(knee)};
  }
};

void run(const Tensor& data, const Tensor* grad, double scalar, const Out& out) {
  const Curve curve(scalar);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto problem = curve.problem<T>(data.data<T>(), grad ? grad->data<T>() : nullptr,
                                          allocate<T>(out, data.shape));
    const double cost = kCyclesPerByte * sizeof(T) * data.size();
    const FlushToZero flush(cost);
    solve(out, problem, data.size(), cost, kElementsTogether);
  });
}

void by_rows(const Strided& data, double scalar, Out out) {
  const Curve curve(scalar);
  solve_by_rows(data, out, kCyclesPerByte, true,
                [&](const auto* x, auto* y) { return curve.problem(x, decltype(x){}, y); });
}

void smooth_l1(const Floats& data, double scalar, InPlaceOut out) {
  run(data, nullptr, scalar, out);
}

void smooth_l1_gradient(const Floats& data, const Floats& grad, double scalar, InPlaceOut out) {
  check_grad(grad, data.shape);
  run(data, &grad, scalar, out);
}

const Registration kSmoothL1 =
    register_function<smooth_l1>("npx.smooth_l1", "data", "scalar", "out");
const Registration kByRows =
    register_function<by_rows>("npx.smooth_l1.by_rows", "data", "scalar", "out");
const Registration kGradient = register_function<smooth_l1_gradient>(
    "npx.smooth_l1.gradient", "data", "grad", "scalar", "out");

}  // namespace
}  // namespace opsmith
