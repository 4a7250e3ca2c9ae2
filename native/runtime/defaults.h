// The instruction set and the thread count that a process starts with.
#pragma once

#include "ffi/error.h"

namespace opsmith {

// Reads the environment the first time that it succeeds, and does nothing after that.
OPSMITH_SHARED void apply_defaults();

}  // namespace opsmith
