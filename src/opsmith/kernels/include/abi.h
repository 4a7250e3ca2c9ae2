// What the library and a compiled kernel agree on.
#pragma once

#include <stddef.h>

namespace opsmith_abi {

enum class FaultKind { kNone, kIndex, kValue, kAssertion };

struct Fault {
  FaultKind kind;
  char message[1024];
};

// The units [begin, end) of one phase of a call.
struct Work {
  const ptrdiff_t* layout;  // Sizes and strides, in the order in which the kernel reads them.
  char* const* data;        // Each parameter's first element, or its value if it is a scalar.
  char* workspace;          // Shared by the threads, and kept from one phase to the next.
  char* scratch;            // This thread's own.
  ptrdiff_t phase, begin, end;
};

// Stops at the first fault, and describes it.
using Entry = void (*)(const Work*, Fault*);

}  // namespace opsmith_abi
