#pragma once

#include "python/api.h"

namespace opsmith::python {

// The type behind `opsmith._shortcut`. A new reference.
PyObject* make_shortcut_type();

}  // namespace opsmith::python
