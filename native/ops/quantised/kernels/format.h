// The kinds of integer weight. layout.h gives their bytes.
#pragma once

namespace opsmith {

struct IntegerFormat {
  int bits;
  bool is_linear = false, has_zero_points = false;
  // The data is a sum of this many rounded terms, each of what those before it left over.
  int terms = 1;
};

}  // namespace opsmith
