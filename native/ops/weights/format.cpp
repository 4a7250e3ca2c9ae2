#include "ops/weights/format.h"

#include "ops/copy/contiguous.h"
#include "ops/quantised/stored.h"
#include "ops/weights/floats.h"

namespace opsmith {

Index stored_bytes(WeightFormat format, Dims shape) {
  if (const auto integers = integer_format(format)) return IntegerRows(*integers, shape).bytes();
  return shape.product() * item_size(*float_dtype(format));
}

void encode(const Tensor& values, WeightFormat format, void* stored, const Out& out) {
  if (const auto integers = integer_format(format)) {
    return IntegerRows(*integers, values.shape).encode(values, static_cast<Word*>(stored), out);
  }
  encode_floats(values, *float_dtype(format), stored, out);
}

void decode(const void* stored, WeightFormat format, const Tensor& values, const Out& out) {
  if (const auto integers = integer_format(format)) {
    return IntegerRows(*integers, values.shape)
        .decode(static_cast<const Word*>(stored), values, out);
  }
  copy_contiguous({const_cast<void*>(stored), values.shape, nullptr, *float_dtype(format)},
                  values.dtype, values.memory, out);
}

void decode_row(const void* stored, WeightFormat format, Dims shape, Index row, void* values) {
  if (const auto integers = integer_format(format)) {
    const IntegerRows w(*integers, shape);
    return w.decode_row(static_cast<const Word*>(stored) + row * w.words(), 1,
                        static_cast<float*>(values));
  }
  const Index bytes = shape[1] * item_size(*float_dtype(format));
  std::memcpy(values, static_cast<const char*>(stored) + row * bytes, bytes);
}

}  // namespace opsmith
