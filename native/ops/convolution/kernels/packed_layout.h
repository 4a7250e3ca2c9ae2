// Where each tap lies in a panel of packed weights.
#pragma once

#include "ops/convolution/kernels/packed.h"
#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// The taps of one phase along an axis: `count` of them, `period` apart, from `first`.
struct PhaseTaps {
  Index first, period, count;
  Index before;  // The taps of the earlier phases.

  PhaseTaps(const WindowAxis& a, Index period, Index first)
      : first(first),
        period(period),
        count(ceil_div(a.kernel - first, period)),
        before(first * (a.kernel / period) + min(first, a.kernel % period)) {}

  Index operator[](Index i) const { return first + i * period; }
};

// How many taps lie before these in a panel.
inline Index taps_before(const Window& g, PhaseTaps d, PhaseTaps h, PhaseTaps w) {
  return d.before * g.h.kernel * g.w.kernel +
         d.count * (h.before * g.w.kernel + h.count * w.before);
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
