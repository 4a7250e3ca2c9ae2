// The extension module `opsmith._native`: the registry's functions as Python callables.
#define OPSMITH_IMPORTS_NUMPY
#include "python/api.h"
#include "python/call.h"
#include "python/kernel_plans.h"
#include "python/shortcut.h"

namespace opsmith::python {
namespace {

PyObject* call_packed(PyObject* capsule, PyObject* const* arguments, Py_ssize_t count) {
  const auto& function = *static_cast<const Function*>(PyCapsule_GetPointer(capsule, nullptr));
  if (count != function.arity) {
    return PyErr_Format(PyExc_TypeError, "%s takes %d arguments, got %zd", function.name.c_str(),
                        function.arity, count);
  }
  return call(function, arguments);
}

PyObject* make_callable(const Function& function) {
  // This form of docstring gives help() and inspect the signature.
  std::string doc = function.name.substr(function.name.rfind('.') + 1) + "($self";
  for (int i = 0; i < function.arity; ++i) doc += std::string(", ") + function.parameter_names[i];
  doc += ", /)\n--\n\nThe packed function '" + function.name + "'.";
  // Like the registry, the definition lasts as long as the process.
  auto* definition =
      new PyMethodDef{function.name.c_str(),
                      reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_packed)),
                      METH_FASTCALL, strdup(doc.c_str())};
  const Owned capsule(checked(PyCapsule_New(const_cast<Function*>(&function), nullptr, nullptr)));
  return checked(PyCFunction_New(definition, capsule.get()));
}

PyObject* parameter_names(const Function& function) {
  Owned names(checked(PyTuple_New(function.arity)));
  for (int i = 0; i < function.arity; ++i) {
    PyTuple_SET_ITEM(names.get(), i, checked(PyUnicode_FromString(function.parameter_names[i])));
  }
  return names.release();
}

// A dict with `describe(function)` under the name of each registered function.
PyObject* by_name(PyObject* (*describe)(const Function&)) {
  Owned dict(checked(PyDict_New()));
  for (const auto& [name, function] : registry()) {
    const Owned value(describe(function));
    if (PyDict_SetItemString(dict.get(), name.c_str(), value.get()) < 0) throw Raised{};
  }
  return dict.release();
}

PyObject* make_module() {
  static PyModuleDef definition{};
  definition.m_base = PyModuleDef_HEAD_INIT;
  definition.m_name = "opsmith._native";
  definition.m_size = -1;
  Owned module(checked(PyModule_Create(&definition)));
  const auto add = [&](const char* name, PyObject* value) {
    if (PyModule_AddObjectRef(module.get(), name, Owned(value).get()) < 0) throw Raised{};
  };
  add("functions", by_name(make_callable));
  add("parameters", by_name(parameter_names));
  add("Shortcut", make_shortcut_type());
  add_kernel_functions(module.get());
  return module.release();
}

}  // namespace
}  // namespace opsmith::python

PyMODINIT_FUNC PyInit__native() {
  if (PyArray_ImportNumPyAPI() < 0) return nullptr;
  try {
    return opsmith::python::make_module();
  } catch (const opsmith::python::Raised&) {
    return nullptr;
  }
}
