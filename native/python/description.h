// A call on `opsmith._core.described.Described` operands, which have a shape and a dtype but no
// memory. It runs the operator's checks, and its results are described in the same way.
#pragma once

#include <vector>

#include "ffi/value.h"
#include "python/api.h"

namespace opsmith::python {

class Description {
 public:
  // `sizes` has room for any rank, and keeps the shape.
  static Tensor read(PyObject* described, Subject subject, Index* sizes);

  static Tensor tensor(Dims shape, DType dtype);

  // Returns an address that is not null, and that nothing may touch.
  void* add_result(Dims shape, DType dtype);

  // One Described, or a tuple of several.
  PyObject* results() const;

 private:
  struct Result {
    std::vector<Index> shape;
    DType dtype;
  };

  std::vector<Result> results_;
};

}  // namespace opsmith::python
