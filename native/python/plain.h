// Python values that are not arrays, to packed values and back.
#pragma once

#include "ffi/value.h"
#include "python/storage.h"

namespace opsmith::python {

void pack_plain(PyObject* object, Subject subject, Storage& storage, Value& value);

// In Python a handle is a capsule of this name, which holds a reference.
inline constexpr const char* kHandleCapsule = "opsmith.Handle";

// `opsmith.Weight`, which crosses as the capsule in its `_handle`.
inline PyObject* weight_type = nullptr;

inline bool is_weight(PyObject* object) {
  return reinterpret_cast<PyObject*>(Py_TYPE(object)) == weight_type;
}

inline bool is_handle(PyObject* object) {
  return is_weight(object) || PyCapsule_IsValid(object, kHandleCapsule);
}

PyObject* unpack_plain(const Value& value);

}  // namespace opsmith::python
