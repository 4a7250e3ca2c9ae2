#include "python/arrays.h"

#include "ops/copy/contiguous.h"
#include "python/call.h"

namespace opsmith::python {
namespace {

// Known once an array or a dtype of that type has been seen.
int bfloat16_number = NPY_NOTYPE;

template <class From, class To>
void* cast_small(const void* memory, Index count, Storage& storage) {
  To* cast = storage.take<To>(count);
  if (!cast) return nullptr;
  for (Index i = 0; i < count; ++i) cast[i] = static_cast<To>(static_cast<const From*>(memory)[i]);
  return cast;
}

// The casts that small calls commonly need; NumPy's own take longer to set up than the call.
template <class To>
void* cast_small(const void* memory, DType from, Index count, Storage& storage) {
  if (from == DType::kInt64) return cast_small<std::int64_t, To>(memory, count, storage);
  if (from == DType::kInt32) return cast_small<std::int32_t, To>(memory, count, storage);
  if (from == DType::kFloat32) return cast_small<float, To>(memory, count, storage);
  return nullptr;
}

// Null, with no exception, if NumPy is to make the copy.
PyObject* copy_natively(PyArrayObject* array, DType dtype, Subject subject, PyArrayObject* room) {
  constexpr Index kWorthIt = 1024;
  const DType from = dtype_of(PyArray_DESCR(array), subject);
  const bool only_moves = from == dtype;
  // NumPy is quick at rows of bytes that are adjacent or repeated.
  const int rank = PyArray_NDIM(array);
  const bool gathers_bytes = item_size(dtype) == 1 && rank && PyArray_STRIDE(array, rank - 1) > 1;
  const bool moves_vectors = dtype >= DType::kFloat32 || gathers_bytes;
  if (!can_cast(from, dtype) || !PyArray_CheckExact(array) || !PyArray_ISBEHAVED_RO(array) ||
      (only_moves && (!moves_vectors || shape_of(array).product() < kWorthIt))) {
    return nullptr;
  }
  static const Function* const cast = find_function("runtime.cast");
  const Owned descriptor(reinterpret_cast<PyObject*>(descriptor_of(dtype)));
  PyObject* const arguments[] = {as_object(array), descriptor.get(),
                                 room ? as_object(room) : Py_None};
  return call(*cast, arguments);
}

}  // namespace

DType other_dtype(PyArray_Descr* descriptor, Subject subject) {
  if (std::string_view(descriptor->typeobj->tp_name) == "ml_dtypes.bfloat16") {
    bfloat16_number = descriptor->type_num;
    return DType::kBFloat16;
  }
  raise(PyExc_TypeError,
        "%s: %s has dtype %S, but only bool, integers, float16, bfloat16, float32 and float64 are "
        "supported",
        subject.function, subject.parameter, descriptor);
}

DType named_dtype(PyObject* object, Subject subject) {
  // The usual default, which NumPy would take a third of a tiny call to parse.
  if (PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, "int64") == 0) {
    return DType::kInt64;
  }
  PyArray_Descr* descriptor;
  if (!PyArray_DescrConverter(object, &descriptor)) {
    PyErr_Clear();
    raise(PyExc_TypeError, "%s: %s must name a dtype, got %R", subject.function, subject.parameter,
          object);
  }
  const Owned release(reinterpret_cast<PyObject*>(descriptor));
  return dtype_of(descriptor, subject);
}

PyArray_Descr* descriptor_of(DType dtype) {
  constexpr int kNumbers[] = {NPY_BOOL,   NPY_INT8,    NPY_INT16,  NPY_INT32,  NPY_INT64,
                              NPY_UINT8,  NPY_UINT16,  NPY_UINT32, NPY_UINT64, NPY_FLOAT16,
                              NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64};
  if (dtype != DType::kBFloat16) return PyArray_DescrFromType(kNumbers[static_cast<int>(dtype)]);
  if (bfloat16_number == NPY_NOTYPE) {
    // It has come from native code.
    const Owned module(checked(PyImport_ImportModule("ml_dtypes")));
    named_dtype(Owned(checked(PyObject_GetAttrString(module.get(), "bfloat16"))).get(), {"", ""});
  }
  return PyArray_DescrFromType(bfloat16_number);
}

PyArrayObject* copy_as(PyArrayObject* array, DType dtype, Subject subject, Storage& storage,
                       PyArrayObject* room) {
  PyObject* copy = copy_natively(array, dtype, subject, room);
  if (!copy && !PyErr_Occurred()) {
    copy = PyArray_FromArray(
        array, descriptor_of(dtype),
        NPY_ARRAY_CARRAY | NPY_ARRAY_FORCECAST | NPY_ARRAY_ENSURECOPY | NPY_ARRAY_ENSUREARRAY);
  }
  if (!copy && PyErr_ExceptionMatches(PyExc_MemoryError)) {
    raise(PyExc_MemoryError, "%s: no memory for a contiguous copy of %s, which has %zd elements",
          subject.function, subject.parameter, shape_of(array).product());
  }
  return as_array(storage.hold(copy));
}

PyArrayObject* view_cast(PyArrayObject* array, DType from, DType to, Subject subject,
                         Storage& storage, Tensor& tensor) {
  if (is_clean(array)) {
    const void* memory = PyArray_DATA(array);
    const Index count = shape_of(array).product();
    void* cast = to == DType::kFloat64   ? cast_small<double>(memory, from, count, storage)
                 : to == DType::kFloat32 ? cast_small<float>(memory, from, count, storage)
                                         : cast_small<std::int64_t>(memory, from, count, storage);
    if (cast) {
      tensor = {cast, shape_of(array), nullptr, to};
      return nullptr;
    }
  }
  PyArrayObject* const copy = copy_as(array, to, subject, storage);
  view(copy, to, tensor);
  return copy;
}

}  // namespace opsmith::python
