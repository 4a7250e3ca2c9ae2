// Runs a compiled user kernel on the thread pool.
#pragma once

#include "ffi/registry.h"

namespace opsmith {

// The packed function `(schedule, layout, addresses, host)`, whose first three arguments are lists
// of integers. It trusts the addresses in them, so it is kept out of the registry. Its label is
// empty: the caller puts the kernel's name before an error.
OPSMITH_SHARED const Function& user_kernel_runner();

}  // namespace opsmith
