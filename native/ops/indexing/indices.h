// Indices from the user: what becomes of those out of range, and of floats.
#pragma once

#include <cmath>

#include "ops/common/operator.h"

namespace opsmith {

enum class IndexMode { kClip, kWrap, kRaise };

constexpr Choices<3> choices(IndexMode) { return {"clip", "wrap", "raise"}; }

template <class I>
bool in_range(I index, Index count) {
  if constexpr (std::is_floating_point_v<I>) {
    return index > -1 && index < count;
  } else {
    return static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(count);
  }
}

// Always inside the axis, even if another thread changes the index after it was checked.
template <class I>
[[gnu::always_inline]] inline Index resolve(I index, Index count, IndexMode mode) {
  if (__builtin_expect(in_range(index, count), true)) return static_cast<Index>(index);
  if (mode != IndexMode::kWrap) return index > 0 ? count - 1 : 0;
  Index remainder;
  if constexpr (std::is_floating_point_v<I>) {
    remainder = std::isfinite(index) ? static_cast<Index>(std::fmod(index, count)) : 0;
  } else {
    remainder = index % static_cast<I>(count);
  }
  return remainder < 0 ? remainder + count : remainder;
}

// Before anything is written, so that a bad index leaves `out` as it was.
template <class I>
void check_indices(const I* indices, Index total, Index count, int axis, IndexMode mode,
                   const char* name) {
  if (mode != IndexMode::kRaise && !std::is_floating_point_v<I>) return;
  for (const I* index = indices; index != indices + total; ++index) {
    if constexpr (std::is_floating_point_v<I>) {
      require(!std::isnan(*index), name, " holds NaN");
      require(mode != IndexMode::kWrap || std::isfinite(*index), name, " holds ", *index,
              ", which cannot be wrapped");
    }
    if (mode == IndexMode::kRaise && !in_range(*index, count)) {
      fail(ErrorKind::kIndex, "index ", *index, " is out of bounds for axis ", axis, " of size ",
           count);
    }
  }
}

// Calls `body` with a typed pointer to the indices.
template <class Body>
[[gnu::always_inline]] inline void with_indices(const Tensor& index, Body body) {
  if (index.dtype == DType::kInt64) return body(index.data<std::int64_t>());
  if (index.dtype == DType::kUInt64) return body(index.data<std::uint64_t>());
  body(index.data<double>());
}

// The shape of the indices, with one more axis.
inline Shape with_last_axis(const Tensor& data, Index size) {
  require(data.rank() < kMaxRank, "data must have fewer than ", kMaxRank, " axes");
  Shape shape;
  shape.add(data.shape).add(size);
  return shape;
}

// What marks a chosen index in a result of this dtype.
inline std::uint64_t bits_of_one(DType dtype) {
  return dtype == DType::kFloat16    ? 0x3c00
         : dtype == DType::kBFloat16 ? 0x3f80
         : dtype == DType::kFloat32  ? 0x3f80'0000
         : dtype == DType::kFloat64  ? 0x3ff0'0000'0000'0000
                                     : 1;
}

}  // namespace opsmith
