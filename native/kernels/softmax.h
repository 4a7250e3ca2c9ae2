#pragma once

#include "kernels/problem.h"

namespace opsmith {

// Normalises the middle axis of (outer, count, inner). A unit is one of the outer * inner rows.
// `y` may be `x`.
template <class T>
struct Softmax {
  // Rows that lie side by side are best shared out in runs of this many.
  static constexpr Index kRowsTogether = 64;

  const T* x;
  T* y;
  const std::int64_t* lengths;  // One per row, or null.
  Index outer, count, inner;
  double temperature;
  bool logarithm;

  template <Isa>
  void run(const Share&) const;
};

}  // namespace opsmith
