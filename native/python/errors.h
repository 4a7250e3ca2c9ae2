// The core's errors as Python exceptions, and back.
#pragma once

#include "ffi/error.h"
#include "python/api.h"

namespace opsmith::python {

[[noreturn, gnu::cold, gnu::noinline]] void raise_error(const Error& error);

// Clears the exception that is set, and returns it as an error that raise_error turns back.
Error take_exception();

// A METH_FASTCALL function whose C++ errors become exceptions.
template <PyObject* (*kFunction)(PyObject* const*, Index)>
PyMethodDef method(const char* name) {
  const auto guarded = [](PyObject*, PyObject* const* given, Py_ssize_t count) -> PyObject* {
    try {
      return kFunction(given, count);
    } catch (const Raised&) {
      return nullptr;
    } catch (const std::bad_alloc&) {
      return PyErr_NoMemory();
    }
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(+guarded)),
          METH_FASTCALL, nullptr};
}

}  // namespace opsmith::python
