// All that a kernel sees of the runtime.
#pragma once

#include "runtime/index.h"

namespace opsmith {

// Kernels choose their blocks to fit. Pages that they never touch cost nothing.
inline constexpr Index kScratchBytes = 16 << 20;

// A run of a problem's units, and this thread's scratch memory, aligned to a page.
struct Share : Range {
  char* scratch;
};

// True once the call is being abandoned. It reads a clock, so ask between blocks, not in them.
bool cancelled();

}  // namespace opsmith
