// Labels and lengths, which MXNet's programs often hold in floats.
#pragma once

#include "ops/indexing/indices.h"

namespace opsmith {

template <class I>
Index whole_number(I value, const char* name) {
  bool fits = true;
  if constexpr (std::is_floating_point_v<I>) {
    fits = std::abs(value) < 0x1p63 && value == std::trunc(value);
  } else if constexpr (std::is_unsigned_v<I>) {
    fits = value >> 63 == 0;
  }
  require(fits, name, " holds ", value, ", but must hold whole numbers that fit int64");
  return static_cast<Index>(value);
}

inline Index whole_number_at(const Tensor& numbers, Index at, const char* name) {
  Index number = 0;
  with_indices(numbers, [&](const auto* values) { number = whole_number(values[at], name); });
  return number;
}

inline void check_class(Index label, Index classes) {
  if (in_range(label, classes)) return;
  fail(ErrorKind::kIndex, "label holds ", label, ", but data has classes 0 to ", classes - 1);
}

}  // namespace opsmith
