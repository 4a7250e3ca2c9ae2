#pragma once

#include "ops/binary/kernels/binary.h"

namespace opsmith {

// A bool for each number, in contiguous rows that lie `stride` bytes apart. A unit is a number.
struct Binarize {
  const char* x;
  DType dtype;
  Index width, stride;
  std::uint8_t* flags;
};

}  // namespace opsmith
