#pragma once

#include "ffi/registry.h"
#include "python/api.h"

namespace opsmith::python {

// `opsmith.Weight`, whose `_handle` is what crosses.
inline PyObject* weight_type = nullptr;

// One packed call from Python, with `function.arity` arguments. Null if it raised.
PyObject* call(const Function& function, PyObject* const* arguments);

}  // namespace opsmith::python
