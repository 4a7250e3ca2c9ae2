// A NumPy allocator for a model's intermediate results. They are aligned to a cache line, and a
// block that is freed goes to the next result of about its size: it is mapped already, and warm.
#pragma once

#include "python/api.h"
#include "runtime/index.h"

namespace opsmith::python {

// Arrays that are made in the current context come from the pool, up to the size given.
PyObject* use_memory_pool(PyObject* const* given, Index);

PyObject* release_idle_memory(PyObject* const*, Index);

}  // namespace opsmith::python
