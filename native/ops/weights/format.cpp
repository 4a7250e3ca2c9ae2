#include "ops/weights/format.h"

#include "ops/copy/contiguous.h"

namespace opsmith {

Index stored_bytes(WeightFormat format, Dims shape) {
  return shape.product() * item_size(*float_dtype(format));
}

void encode(const Tensor& values, WeightFormat format, void* stored, const Out& out) {
  copy_contiguous(values, *float_dtype(format), stored, out);
}

void decode(const void* stored, WeightFormat format, const Tensor& values, const Out& out) {
  copy_contiguous({const_cast<void*>(stored), values.shape, nullptr, *float_dtype(format)},
                  values.dtype, values.memory, out);
}

}  // namespace opsmith
