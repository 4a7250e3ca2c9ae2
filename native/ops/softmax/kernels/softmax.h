#pragma once

#include "ops/common/kernels/problem.h"
#include "runtime/rows.h"

namespace opsmith {

// A bool for each element, which rows may share. False leaves the element out.
struct SoftmaxMask {
  const std::uint8_t* flags;
  Index stride;  // Along a row. It may be 0.
  Rows rows;
};

// How the (count, inner) slabs fill the vectors if `inner` is too small to. Unless they are
// kAsTheyLie, nothing is masked, inner is at most kNarrow, and each share holds whole slabs.
enum class Slabs {
  kAsTheyLie,
  kTransposed,  // A lane for each slab.
  kFolded,      // Several steps along the rows in one vector.
};

// Rows along the middle axis of (outer, count, inner). A unit is one of the outer * inner rows.
struct SoftmaxRows {
  // Rows that lie side by side are best shared out in runs of this many.
  static constexpr Index kTogether = 64;
  static constexpr Index kNarrow = 63;

  Index outer, count, inner;
  // At most one of these is not null.
  const std::int64_t* lengths;  // One per row.
  const SoftmaxMask* mask;
  double temperature;
  bool logarithm;
  Slabs slabs = Slabs::kAsTheyLie;
};

// `y` may be `x`.
template <class T>
struct Softmax : SoftmaxRows {
  const T* x;
  T* y;
};

// From the result and its gradient to the input's gradient.
template <class T>
struct SoftmaxGradient : SoftmaxRows {
  const T *y, *dy;
  T* dx;
};

}  // namespace opsmith
