// Python values that are not arrays, to packed values and back.
#pragma once

#include "ffi/value.h"
#include "python/storage.h"

namespace opsmith::python {

void pack_plain(PyObject* object, Subject subject, Storage& storage, Value& value);

// In Python a handle is a capsule of this name, which holds a reference.
inline constexpr const char* kHandleCapsule = "opsmith.Handle";

PyObject* unpack_plain(const Value& value);

}  // namespace opsmith::python
