// Calls of user kernels. Python checks and plans a call; the plan then serves every call whose
// arguments have the same dtypes, shapes and strides, and those never leave this file.
#include "python/kernel_plans.h"

#include "ffi/overlap.h"
#include "ops/user_kernel/user_kernel.h"
#include "python/arrays.h"
#include "python/errors.h"
#include "python/host.h"

namespace opsmith::python {
namespace {

constexpr Index kMaxOperands = 128;

// The fields of `opsmith.kernels._cpu.Plan`.
enum { kName, kSchedule, kLayout, kRoles, kDTypes, kOutputShape, kReturns };
// `opsmith.kernels._cpu.Role` and `opsmith.kernels._definition.Returns`.
enum Role : char { kScalar, kInput, kElementInput, kOutput, kElementOutput };
enum Returns { kNothing, kFirst, kTuple };

Dims words_of(PyObject* bytes) {
  return {reinterpret_cast<const Index*>(PyBytes_AS_STRING(bytes)),
          static_cast<int>(PyBytes_GET_SIZE(bytes) / sizeof(Index))};
}

// All that a plan depends on.
class Key {
 public:
  // Null, with no exception, if an argument needs Python's attention.
  static PyObject* of(PyObject* arguments, PyObject* const* options, Index option_count) {
    Key key;
    for (Index i = 0; i < option_count; ++i) {
      if (!key.add_option(options[i])) return nullptr;
    }
    for (Index i = 0; i < PyTuple_GET_SIZE(arguments); ++i) {
      if (!key.add_argument(PyTuple_GET_ITEM(arguments, i))) return nullptr;
    }
    return checked(
        PyBytes_FromStringAndSize(reinterpret_cast<char*>(key.words_), key.count_ * sizeof(Index)));
  }

 private:
  static constexpr Index kCapacity = 1024;
  enum Tag : Index { kNone = -1, kTrue = -2, kFalse = -3, kInteger = -4, kList = -5, kNumber = -6 };

  Key() {}

  bool add(Index word) {
    if (count_ == kCapacity) return false;
    words_[count_++] = word;
    return true;
  }

  bool add_integer(PyObject* object) {
    if (!PyLong_CheckExact(object)) return false;
    int overflow;
    const Index value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow && add(value);
  }

  bool add_option(PyObject* option) {
    if (option == Py_None) return add(kNone);
    if (PyBool_Check(option)) return add(option == Py_True ? kTrue : kFalse);
    if (!PyTuple_CheckExact(option)) return add(kInteger) && add_integer(option);
    bool fits = add(kList) && add(PyTuple_GET_SIZE(option));
    for (Index i = 0; fits && i < PyTuple_GET_SIZE(option); ++i) {
      fits = add_integer(PyTuple_GET_ITEM(option, i));
    }
    return fits;
  }

  bool add_argument(PyObject* object) {
    if (!PyArray_CheckExact(object)) {
      const bool is_number =
          PyFloat_Check(object) || PyLong_Check(object) || PyArray_IsScalar(object, Floating) ||
          PyArray_IsScalar(object, Bool) ||
          (PyArray_IsScalar(object, Integer) && !PyArray_IsScalar(object, Timedelta));
      return is_number && add(kNumber);
    }
    PyArrayObject* array = as_array(object);
    const int rank = PyArray_NDIM(array);
    if (!PyArray_ISBEHAVED_RO(array) || PyArray_TYPE(array) < 0) return false;
    bool fits = add(PyArray_TYPE(array) << 8 | rank);
    for (int i = 0; i < rank; ++i) {
      fits = add(PyArray_DIM(array, i)) && add(PyArray_STRIDE(array, i));
    }
    return fits;
  }

  Index words_[kCapacity];
  Index count_ = 0;
};

class KernelCall final : public InterpreterHost {
 public:
  KernelCall(PyObject* plan, PyObject* arguments)
      : plan_(plan),
        arguments_(arguments),
        roles_(PyBytes_AS_STRING(field(kRoles))),
        count_(PyBytes_GET_SIZE(field(kRoles))),
        given_(PyTuple_GET_SIZE(arguments)) {}

  ~KernelCall() {
    while (allocated_count_) Py_DECREF(allocated_[--allocated_count_]);
  }

  // Whether the passed outputs can be written where they are.
  bool outputs_are_safe() const {
    for (Index i = 0; i < given_; ++i) {
      if (roles_[i] < kOutput) continue;
      if (!PyArray_ISWRITEABLE(array(i))) return false;
      for (Index other = 0; other < i; ++other) {
        if (roles_[other] != kScalar && !is_in_place(other, i) &&
            may_overlap(span(other), span(i))) {
          return false;
        }
      }
    }
    return true;
  }

  // False, with an exception set, if a scalar does not fit its type.
  bool pack_arguments() {
    for (Index i = 0; i < given_; ++i) {
      void* address = roles_[i] == kScalar ? &scalars_[i] : PyArray_DATA(array(i));
      if (roles_[i] == kScalar && !pack_scalar(i)) return false;
      addresses_[i] = reinterpret_cast<Index>(address);
    }
    return true;
  }

  PyObject* run() {
    const Dims shape = words_of(field(kOutputShape));
    for (Index i = given_; i < count_; ++i) {
      Py_INCREF(dtype(i));
      PyObject* output = checked(PyArray_NewFromDescr(&PyArray_Type, dtype(i), shape.count,
                                                      shape.values, nullptr, nullptr, 0, nullptr));
      allocated_[allocated_count_++] = output;
      addresses_[i] = reinterpret_cast<Index>(PyArray_DATA(as_array(output)));
    }
    Value values[4], nothing;
    values[0].type = values[1].type = values[2].type = Value::Type::kDims;
    values[0].dims = words_of(field(kSchedule));
    values[1].dims = words_of(field(kLayout));
    values[2].dims = {addresses_, static_cast<int>(count_)};
    values[3].type = Value::Type::kNone;
    if (const auto error = user_kernel_runner().call(values, std::size(values), *this, nothing)) {
      raise_error({error->kind, checked(PyUnicode_AsUTF8(field(kName))) + error->message});
    }
    return results();
  }

  // The outputs exist before the core is called.
  void* allocate(Dims, DType) override { return nullptr; }
  DType delivered_as(DType dtype) const override { return dtype; }

 private:
  PyObject* field(int index) const { return PyTuple_GET_ITEM(plan_, index); }
  PyArrayObject* array(Index i) const { return as_array(operand(i)); }

  PyObject* operand(Index i) const {
    return i < given_ ? PyTuple_GET_ITEM(arguments_, i) : allocated_[i - given_];
  }

  PyArray_Descr* dtype(Index i) const {
    return reinterpret_cast<PyArray_Descr*>(PyTuple_GET_ITEM(field(kDTypes), i));
  }

  bool pack_scalar(Index i) {
    // NumPy would wrap its own scalars into an unsigned type.
    const Owned value(dtype(i)->kind == 'u' ? PyNumber_Long(operand(i)) : Py_NewRef(operand(i)));
    return value && PyArray_Pack(dtype(i), &scalars_[i], value.get()) >= 0;
  }

  Tensor span(Index i) const {
    Tensor tensor;
    view(array(i), dtype_of(dtype(i), {"", ""}), tensor);
    return tensor;
  }

  // An element is read before it is written, so an output may be the very same view as an input.
  bool is_in_place(Index input, Index output) const {
    if (roles_[input] != kElementInput || roles_[output] != kElementOutput) return false;
    const Tensor a = span(input), b = span(output);
    return a.memory == b.memory && a.dtype == b.dtype && a.shape == b.shape &&
           Dims{a.byte_strides, a.rank()} == Dims{b.byte_strides, b.rank()};
  }

  PyObject* results() const {
    Index first = 0;
    while (first < count_ && roles_[first] < kOutput) ++first;
    const long returns = PyLong_AsLong(field(kReturns));
    if (returns == kNothing) Py_RETURN_NONE;
    if (returns == kFirst) return Py_NewRef(operand(first));
    PyObject* tuple = checked(PyTuple_New(count_ - first));
    for (Index i = first; i < count_; ++i)
      PyTuple_SET_ITEM(tuple, i - first, Py_NewRef(operand(i)));
    return tuple;
  }

  PyObject *const plan_, *const arguments_;
  const char* const roles_;
  const Index count_, given_;
  Index addresses_[kMaxOperands], scalars_[kMaxOperands], allocated_count_ = 0;
  PyObject* allocated_[kMaxOperands];
};

PyObject* kernel_key(PyObject* const* given, Index count) {
  PyObject* key = Key::of(given[0], given + 1, count - 1);
  return key ? key : Py_NewRef(Py_None);
}

PyObject* run_kernel(PyObject* const* given, Index) {
  KernelCall call(given[0], given[1]);
  return call.pack_arguments() ? call.run() : nullptr;
}

PyObject* repeat_kernel(PyObject* const* given, Index count) {
  const Owned key(Key::of(given[1], given + 2, count - 2));
  // Held, because another thread may drop the plan once the GIL is released.
  const Owned plan(key ? Py_XNewRef(PyDict_GetItem(given[0], key.get())) : nullptr);
  if (!plan) Py_RETURN_NOTIMPLEMENTED;
  KernelCall call(plan.get(), given[1]);
  if (call.outputs_are_safe() && call.pack_arguments()) return call.run();
  PyErr_Clear();
  Py_RETURN_NOTIMPLEMENTED;
}

}  // namespace

void add_kernel_functions(PyObject* module) {
  static PyMethodDef methods[] = {method<kernel_key>("kernel_key"),
                                  method<run_kernel>("run_kernel"),
                                  method<repeat_kernel>("repeat_kernel"),
                                  {}};
  if (PyModule_AddFunctions(module, methods) < 0) throw Raised{};
}

}  // namespace opsmith::python
