#pragma once

#include "ops/common/kernels/problem.h"
#include "runtime/rows.h"

namespace opsmith {

enum class LeakyCurve { kLinear, kExponential, kGeluErf, kGeluTanh };

// target = f(x), or with `dy`, dy * f'(x). A unit is an element. The target may be `x`.
template <class T>
struct LeakyRelu {
  const T *x, *dy;
  T* target;
  LeakyCurve curve;
  // For x <= 0, f is slope * x or slope * (exp(x) - 1). Above, the latter is gain * x.
  T slope, gain;
  // If not null, the linear curve has a slope for each element, which `slope_offsets` finds.
  const T* slopes;
  const Rows* slope_offsets;
};

}  // namespace opsmith
