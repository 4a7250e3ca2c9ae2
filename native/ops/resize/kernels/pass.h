// One pass over (planes, rows, pixels, channels), which resamples the pixels of each row, and
// perhaps the rows too.
#pragma once

#include <type_traits>

#include "ops/common/kernels/problem.h"

namespace opsmith {

// Output i is the sum of weights[t] * input[sources[t]], for t from starts[i] to starts[i + 1].
template <class T>
struct Taps {
  Index inputs = 1, outputs = 1;
  const Index *starts = nullptr, *sources = nullptr;  // Null for rows that stay as they are.
  const T* weights = nullptr;
};

// The taps along a row again, for pixels so narrow that a vector holds several. There is an entry
// for each tap of each vector of the result: a base, and a vector each of offsets and of weights.
template <class T>
struct LaneTaps {
  using Offset = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  // The base of an entry whose sources do not lie within two vectors. Its offsets are the row's.
  static constexpr Index kScattered = -1;
  // The offset of a lane with fewer taps. A weight of 0 would not do, since it lets NaN through.
  static constexpr Offset kNoTap = INT32_MIN;
  static constexpr Index kMostTaps = 64;

  Index taps = 0;  // Of each vector, or 0 if the row goes pixel by pixel.
  const Index* bases = nullptr;
  const Offset* offsets = nullptr;
  const T* weights = nullptr;
};

// A unit is `run` pixels of a row of the result: the whole row, if rows are resampled too.
template <class T>
struct Pass {
  static constexpr Index kLargestRing = 8;

  const void* x;
  void* y;
  Index channels;
  Taps<T> down, across;
  LaneTaps<T> lanes;
  Index run;
  // With 0, rows are summed and then resampled. Otherwise they are resampled first, and this many
  // are kept: a power of two that is at least the distance which an output's taps span.
  Index ring;
};

// A pass with two taps each way, and wide pixels. It sums the four at once, with no row between.
template <class T>
struct CornerPass : Pass<T> {};

// A pass in which every output copies its one tap, in any dtype. It has no weights.
struct Picking : Pass<float> {
  Index item_size;
};

// Picking in which pixels of 1, 2 or 4 bytes come twice, and rows `repeats` times. It needs no
// table. A unit is a row of x.
struct Doubling {
  const void* x;
  void* y;
  Index row_bytes, pixel_bytes, repeats;
};

}  // namespace opsmith
