#pragma once

namespace opsmith {

// For a share that calls other functions. Their kernels must not poll the host of this thread's
// loop: they may run under the lock that it would take, and would hide that they were cut short.
void leave_loop();

}  // namespace opsmith
