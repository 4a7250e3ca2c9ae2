// Reading a Factor. Whatever its dtype and layout, a block of it becomes rows of T.
#pragma once

#include "ops/common/kernels/copy.h"
#include "ops/copy/kernels/cast.h"
#include "ops/matrix/kernels/dense_block.h"
#include "ops/matrix/kernels/factor.h"
#include "simd/formats.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

OPSMITH_INLINE const char* address(const Factor& f, Index row, Index k) {
  return f.memory + (row * f.step + k * f.depth_step) * f.item_bytes;
}

// One matrix of a batch.
template <class T>
struct Operands {
  OPSMITH_INLINE Operands(const Product<T>& p, Index matrix)
      : a(p.a), b(p.b), c(p.c + matrix * a.count * b.count) {
    const BatchOffsets offsets = offsets_of(p.batch_axes, matrix);
    a.memory += offsets.a * a.item_bytes;
    b.memory += offsets.b * b.item_bytes;
  }

  Factor a, b;
  T* c;
};

// Calls `body` with a value of the type in which a hot loop is to load a factor. Weights' formats
// are converted in registers. For any other, it is T, and blocks are converted beforehand.
template <class T, class Body>
OPSMITH_INLINE void with_loaded_type(DType dtype, Body body) {
  if constexpr (kIsSingle<T>) {
    if (dtype == DType::kFloat16) return body(Float16{});
    if (dtype == DType::kBFloat16) return body(BFloat16{});
    if (dtype == DType::kInt8) return body(std::int8_t{});
  }
  body(T{});
}

// Both of these fill each row of the target up to a whole vector with zeros.
template <class T>
void convert_rows(const Factor& f, const char* source, Index stride, Index rows, Index width,
                  T* target, Index target_stride) {
  if (const Index partial = width % kLanes<T>) {
    for (Index i = 0; i < rows; ++i) store(target + i * target_stride + width - partial, Vec<T>{});
  }
  caster(f.dtype, kDTypeOf<T>)(source, stride, rows, width, target, target_stride);
}

template <class T>
void transpose_rows(const Factor& f, const char* source, Index stride, Index rows, Index width,
                    T* target, Index target_stride) {
  if (f.dtype == kDTypeOf<T>) {
    return transpose(reinterpret_cast<const T*>(source), stride, rows, width, target, target_stride,
                     true);
  }
  constexpr Index kW = kLanes<T>, kWidest = 256;
  alignas(64) T converted[kW * kWidest];
  const CastRows cast = caster(f.dtype, kDTypeOf<T>);
  for (Index row = 0; row < rows; row += kW) {
    for (Index at = 0; at < width; at += kWidest) {
      const Index height = min(kW, rows - row), count = min(kWidest, width - at);
      cast(source + (row * stride + at) * f.item_bytes, stride, height, count, converted, kWidest);
      transpose(converted, kWidest, height, count, target + at * target_stride + row, target_stride,
                true);
    }
  }
}

// A block as rows that run along the depth.
template <class T>
OPSMITH_INLINE void pack_along(const Factor& f, Range rows, Range depth, T* target, Index stride) {
  const char* const first = address(f, rows.begin, depth.begin);
  if (runs_along_depth(f))
    return convert_rows(f, first, f.step, size(rows), size(depth), target, stride);
  transpose_rows(f, first, f.depth_step, size(depth), size(rows), target, stride);
}

// A block with a row for each step of the depth.
template <class T>
OPSMITH_INLINE void pack_across(const Factor& f, Range rows, Range depth, T* target, Index stride) {
  pack_along(Factor{f.memory, 0, f.depth_step, f.step, f.item_bytes, f.dtype}, depth, rows, target,
             stride);
}

// As pack_along, but in place if it can be. `room` holds rows of padded_stride(size(depth)).
template <class T>
OPSMITH_INLINE Rows<T> read_along(const Factor& f, Range rows, Range depth, T* room) {
  if (f.dtype == kDTypeOf<T> && runs_along_depth(f)) {
    return {reinterpret_cast<const T*>(f.memory) + rows.begin * f.step + depth.begin, f.step};
  }
  const Index stride = padded_stride<T>(size(depth));
  pack_along(f, rows, depth, room, stride);
  return {room, stride};
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
