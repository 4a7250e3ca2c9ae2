#pragma once

#include "ffi/registry.h"
#include "python/api.h"

namespace opsmith::python {

// One packed call from Python, with `function.arity` arguments. Null if it raised.
PyObject* call(const Function& function, PyObject* const* arguments);

}  // namespace opsmith::python
