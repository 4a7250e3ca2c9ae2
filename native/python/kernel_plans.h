#pragma once

#include "python/api.h"

namespace opsmith::python {

// Adds the functions of user kernels, which `_native.pyi` describes.
void add_kernel_functions(PyObject* module);

}  // namespace opsmith::python
