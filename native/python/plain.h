// Python values that are not arrays, to packed values and back.
#pragma once

#include "ffi/value.h"
#include "python/storage.h"

namespace opsmith::python {

void pack_plain(PyObject* object, Subject subject, Storage& storage, Value& value);
PyObject* unpack_plain(const Value& value);

}  // namespace opsmith::python
