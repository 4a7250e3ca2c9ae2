// How a prepared weight stores its values. The bytes are in C order and the same on every CPU.
#pragma once

#include "ops/common/operator.h"

namespace opsmith {

enum class WeightFormat { kFloat64, kFloat32, kFloat16, kBFloat16, kInt8, kInt4 };

constexpr Choices<6> choices(WeightFormat) {
  return {"float64", "float32", "float16", "bfloat16", "int8", "int4"};
}

// The width of the stored values, if they are integers with scales.
constexpr std::optional<int> integer_bits(WeightFormat format) {
  if (format < WeightFormat::kInt8) return std::nullopt;
  return format == WeightFormat::kInt8 ? 8 : 4;
}

// The dtype of the stored values, if they are plain floats.
constexpr std::optional<DType> float_dtype(WeightFormat format) {
  constexpr DType kDTypes[] = {DType::kFloat64, DType::kFloat32, DType::kFloat16, DType::kBFloat16};
  if (integer_bits(format)) return std::nullopt;
  return kDTypes[static_cast<int>(format)];
}

// The dtype in which a single row is read: the stored floats, or what integers stand for.
constexpr DType row_dtype(WeightFormat format) {
  return float_dtype(format).value_or(DType::kFloat32);
}

Index stored_bytes(WeightFormat format, Dims shape);

// `values` may have any dtype and strides.
void encode(const Tensor& values, WeightFormat format, void* stored, const Out& out);

// Into a C-contiguous array of floats.
void decode(const void* stored, WeightFormat format, const Tensor& values, const Out& out);

// One row of a matrix of this shape, in `row_dtype(format)`. Runs on any thread, and cannot throw.
void decode_row(const void* stored, WeightFormat format, Dims shape, Index row, void* values);

}  // namespace opsmith
