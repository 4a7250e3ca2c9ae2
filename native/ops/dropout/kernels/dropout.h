#pragma once

#include <cstdint>

#include "ops/common/kernels/problem.h"

namespace opsmith {

// A unit is an element, and runs start at multiples of kDropoutBlock. `y` may be `x`.
//
// Each element has a random word that depends only on the key and its position, so no mask is
// stored. Block b takes Threefry-2x32-20 of the counters 16 b to 16 b + 15: their first words go
// to its first half, and their second words to its second half.
inline constexpr Index kDropoutBlock = 32;

template <class T>
struct Dropout {
  const T* x;
  T* y;
  std::uint64_t key;
  std::uint32_t threshold;  // An element whose word is below it is multiplied by 0,
  T scale;                  // and any other by this.
};

}  // namespace opsmith
