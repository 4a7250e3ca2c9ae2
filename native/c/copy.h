// Casts and changes of layout that ops/copy cannot make: from unaligned arrays, or into strided
// ones.
#pragma once

#include "ffi/value.h"

namespace opsmith::c {

// The two have one shape and do not overlap. `to` holds `from`'s dtype, a float or int64.
void copy(const Tensor& from, const Tensor& to);

}  // namespace opsmith::c
