// The extension module `opsmith._native`: the registry's functions as Python callables.
#define OPSMITH_IMPORTS_NUMPY
#include <algorithm>

#include "c/caller_lock.h"
#include "c/definition.h"
#include "python/api.h"
#include "python/call.h"
#include "python/callable.h"
#include "python/errors.h"
#include "python/host.h"
#include "python/kernel_plans.h"
#include "python/memory_pool.h"
#include "python/plain.h"
#include "python/shortcut.h"
#include "runtime/defaults.h"

namespace opsmith::python {
namespace {

// A packed function is a built-in method of one of these. Python pickles such a method as its
// owner and `getattr`, so the owner pickles as `opsmith.ffi._registry.ByName`.
struct Owner {
  PyObject ob_base;
  const Function* function;
};

PyTypeObject* make_owner_type() {
  const auto reduce = [](PyObject*, PyObject*) -> PyObject* {
    const Owned module(PyImport_ImportModule("opsmith.ffi._registry"));
    return module ? Py_BuildValue("N()", PyObject_GetAttrString(module.get(), "ByName")) : nullptr;
  };
  static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_methods, methods}, {}};
  PyType_Spec spec{"opsmith._native.Registry", sizeof(Owner), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  return reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)));
}

PyObject* call_packed(PyObject* owner, PyObject* const* arguments, Py_ssize_t count) {
  const Function& function = *reinterpret_cast<Owner*>(owner)->function;
  if (count == function.arity) return call(function, arguments);
  const int least = function.least_arity();
  if (count < least || count > function.arity) {
    return PyErr_Format(PyExc_TypeError, "%s takes %d arguments, got %zd", function.name.c_str(),
                        count < least ? least : function.arity, count);
  }
  PyObject* all[kMaxParameters];
  std::fill(std::copy_n(arguments, count, all), all + function.arity, Py_None);
  return call(function, all);
}

PyObject* make_callable(const Function& function) {
  // This form of docstring gives help() and inspect the signature.
  std::string doc = function.name.substr(function.name.rfind('.') + 1) + "($self";
  for (int i = 0; i < function.arity; ++i) {
    doc += std::string(", ") + function.parameter_names[i];
    if (i >= function.least_arity()) doc += "=None";
  }
  doc += ", /)\n--\n\nThe packed function '" + function.name + "'.";
  // Like the registry, the definition lasts as long as the process.
  auto* definition =
      new PyMethodDef{function.name.c_str(),
                      reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_packed)),
                      METH_FASTCALL, strdup(doc.c_str())};
  static PyTypeObject* const kOwnerType = make_owner_type();
  const Owned owner(checked(kOwnerType->tp_alloc(kOwnerType, 0)));
  reinterpret_cast<Owner*>(owner.get())->function = &function;
  return checked(PyCFunction_New(definition, owner.get()));
}

PyObject* parameter_names(const Function& function) {
  Owned names(checked(PyTuple_New(function.arity)));
  for (int i = 0; i < function.arity; ++i) {
    PyTuple_SET_ITEM(names.get(), i, checked(PyUnicode_FromString(function.parameter_names[i])));
  }
  return names.release();
}

// Dicts by name. They last as long as the process, as the registry does.
PyObject *functions, *parameters;

void store(PyObject* dict, const Function& function, PyObject* value) {
  if (PyDict_SetItemString(dict, function.name.c_str(), Owned(value).get()) < 0) throw Raised{};
}

PyObject* refresh(PyObject* const*, Index) {
  for (const Function* function = newest_function(); function; function = function->older) {
    if (function->arity == kAnyArity || PyDict_GetItemString(functions, function->name.c_str())) {
      continue;
    }
    store(parameters, *function, parameter_names(*function));
    store(functions, *function, make_callable(*function));
  }
  Py_RETURN_NONE;
}

template <class Work>
void raise_errors(const char* prefix, const Work& work) {
  if (auto error = attempt(work)) raise_error({error->kind, prefix + error->message});
}

PyObject* add_callable(PyObject* const* given, Index) {
  const char* name = checked(PyBytes_AsString(given[0]));
  raise_errors("register_function: ",
               [&] { add_user_functions({wrap_callable(name, functions)}); });
  if (PyDict_SetItemString(functions, name, given[1]) < 0) throw Raised{};
  Py_RETURN_NONE;
}

PyObject* load_library(PyObject* const* given, Index) {
  const char* path = checked(PyBytes_AsString(given[0]));
  const OpsmithDefinition* definition = nullptr;
  raise_errors("load_library: ", [&] { definition = c::load_library(path); });
  Owned names(checked(PyList_New(0)));
  for (; definition; definition = definition->next) {
    const Owned name(checked(PyUnicode_FromString(definition->name)));
    if (PyList_Append(names.get(), name.get()) < 0) throw Raised{};
  }
  return names.release();
}

PyObject* set_weight_type(PyObject* const* given, Index) {
  weight_type = Py_NewRef(given[0]);
  Py_RETURN_NONE;
}

// PyGILState_Check says yes on every thread once there has been a second interpreter.
bool holds_gil() {
  if (!interpreter_is_running()) return false;
#if PY_VERSION_HEX >= 0x030d0000
  const PyThreadState* running = PyThreadState_GetUnchecked();
#else
  const PyThreadState* running = _PyThreadState_UncheckedGet();
#endif
  return running && running == PyGILState_GetThisThreadState();
}

constexpr c::CallerLock kGil{
    []() -> void* { return holds_gil() ? PyEval_SaveThread() : nullptr; },
    [](void* state) {
      acquire_gil([&] { PyEval_RestoreThread(static_cast<PyThreadState*>(state)); });
    }};

PyObject* make_module() {
  raise_errors("", apply_defaults);
  c::set_caller_lock(kGil);
  static PyMethodDef methods[] = {method<refresh>("refresh"),
                                  method<add_callable>("add_callable"),
                                  method<load_library>("load_library"),
                                  method<set_weight_type>("set_weight_type"),
                                  method<use_memory_pool>("use_memory_pool"),
                                  method<release_idle_memory>("release_idle_memory"),
                                  {}};
  static PyModuleDef definition{};
  definition.m_base = PyModuleDef_HEAD_INIT;
  definition.m_name = "opsmith._native";
  definition.m_size = -1;
  definition.m_methods = methods;
  Owned module(checked(PyModule_Create(&definition)));
  const auto add = [&](const char* name, PyObject* value) {
    if (PyModule_AddObjectRef(module.get(), name, value) < 0) throw Raised{};
  };
  add("functions", functions = checked(PyDict_New()));
  add("parameters", parameters = checked(PyDict_New()));
  Py_DECREF(refresh(nullptr, 0));
  add("Shortcut", Owned(make_shortcut_type()).get());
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
