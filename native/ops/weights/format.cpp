#include "ops/weights/format.h"

#include "ops/copy/contiguous.h"
#include "ops/weights/floats.h"

namespace opsmith {

Index stored_bytes(WeightFormat format, Dims shape) {
  return shape.product() * item_size(*float_dtype(format));
}

void encode(const Tensor& values, WeightFormat format, void* stored, const Out& out) {
  encode_floats(values, *float_dtype(format), stored, out);
}

void decode(const void* stored, WeightFormat format, const Tensor& values, const Out& out) {
  copy_contiguous({const_cast<void*>(stored), values.shape, nullptr, *float_dtype(format)},
                  values.dtype, values.memory, out);
}

void decode_row(const void* stored, WeightFormat format, Dims shape, Index row, void* values) {
  const Index bytes = shape[1] * item_size(*float_dtype(format));
  std::memcpy(values, static_cast<const char*>(stored) + row * bytes, bytes);
}

}  // namespace opsmith
