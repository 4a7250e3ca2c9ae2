// Python callables as packed functions, for native code to call.
#pragma once

#include "ffi/registry.h"
#include "python/api.h"

namespace opsmith::python {

// The function that calls whatever `callables[name]` is at the time. The dict must never be freed.
Function wrap_callable(const char* name, PyObject* callables);

}  // namespace opsmith::python
