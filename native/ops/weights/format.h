// How a prepared weight stores its values. The bytes are in C order and the same on every CPU.
#pragma once

#include "ops/common/operator.h"
#include "ops/quantised/kernels/format.h"

namespace opsmith {

// Those after kInt4 hold levels that were chosen elsewhere, so nothing is encoded in them.
enum class WeightFormat {
  kFloat64,
  kFloat32,
  kFloat16,
  kBFloat16,
  kInt8,
  kInt4,
  kInt8Affine,
  kInt4Linear,
  kInt4Affine,
  kInt4LinearPrecise,
  kInt4AffinePrecise,
};

constexpr Choices<11> choices(WeightFormat) {
  return {"float64",
          "float32",
          "float16",
          "bfloat16",
          "int8",
          "int4",
          "int8_affine",
          "int4_linear",
          "int4_affine",
          "int4_linear_precise",
          "int4_affine_precise"};
}

// The stored values, if they are integers with scales.
constexpr std::optional<IntegerFormat> integer_format(WeightFormat format) {
  constexpr int kPrecise = 3;  // So many terms hold all that a float32 sum would.
  constexpr IntegerFormat kFormats[] = {{8},
                                        {4},
                                        {8, false, true},
                                        {4, true},
                                        {4, true, true},
                                        {4, true, false, kPrecise},
                                        {4, true, true, kPrecise}};
  if (format < WeightFormat::kInt8) return std::nullopt;
  return kFormats[static_cast<int>(format) - static_cast<int>(WeightFormat::kInt8)];
}

// The dtype of the stored values, if they are plain floats.
constexpr std::optional<DType> float_dtype(WeightFormat format) {
  constexpr DType kDTypes[] = {DType::kFloat64, DType::kFloat32, DType::kFloat16, DType::kBFloat16};
  if (integer_format(format)) return std::nullopt;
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
