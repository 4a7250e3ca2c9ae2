#pragma once

#include "python/api.h"

namespace opsmith::python {

// Adds `kernel_key`, `run_kernel` and `repeat_kernel`, which `_native.pyi` describes.
void add_kernel_functions(PyObject* module);

}  // namespace opsmith::python
