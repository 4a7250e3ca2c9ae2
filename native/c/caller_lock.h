// A lock that a caller of the C interface may hold without knowing: Python's, in a user's operator.
#pragma once

#include "ffi/error.h"

namespace opsmith::c {

struct CallerLock {
  void* (*release)();  // Null if this thread does not hold it.
  void (*retake)(void* released);
};

// From now on, long work lets go of it. The object must last as long as the process.
OPSMITH_SHARED void set_caller_lock(const CallerLock& lock);

}  // namespace opsmith::c
