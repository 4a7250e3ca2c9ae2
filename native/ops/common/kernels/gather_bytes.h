// Making the bytes of each row adjacent, for masks and codes in other layouts.
#pragma once

#include "simd/bytes.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// For at least a vector of rows that lie side by side, of at least 16 bytes each.
inline void transpose_bytes(const Byte* source, Index step, Index rows, Index width, Byte* target,
                            Index target_stride) {
  for (Index next_row = 0; next_row < rows; next_row += kVectorBytes) {
    const Index row = min(next_row, rows - kVectorBytes);
    for (Index next = 0; next < width; next += 16) {
      const Index byte = min(next, width - 16);
      Bytes squares[16];
      OPSMITH_UNROLL
      for (int i = 0; i < 16; ++i) squares[i] = load(source + row + (byte + i) * step);
      transpose_sixteens(squares);
      const Byte* const turned = reinterpret_cast<const Byte*>(squares);
      for (Index r = 0; r < kVectorBytes; ++r) {
        __builtin_memcpy(target + (row + r) * target_stride + byte,
                         turned + r % 16 * kVectorBytes + r / 16 * 16, 16);
      }
    }
  }
}

// For more than 16 bytes. It reads nothing past the last that it keeps.
OPSMITH_INLINE void copy_every_other_byte(const Byte* source, Index width, Byte* target) {
  const auto copy = [=](Index at, int back) __attribute__((always_inline)) {
    VectorOf<std::uint16_t, 32>::Type pairs;
    __builtin_memcpy(&pairs, source + 2 * at - back, sizeof pairs);
    const auto kept = __builtin_convertvector(pairs >> 8 * back, VectorOf<Byte, 16>::Type);
    __builtin_memcpy(target + at, &kept, sizeof kept);
  };
  for (Index at = 0; at < width - 16; at += 16) copy(at, 0);
  copy(width - 16, 1);
}

// target[row * target_stride + i] = source[row * stride + i * step]
inline void gather_bytes(const Byte* source, Index stride, Index step, Index rows, Index width,
                         Byte* target, Index target_stride) {
  if (stride == 1 && rows >= kVectorBytes && width >= 16) {
    return transpose_bytes(source, step, rows, width, target, target_stride);
  }
  for (Index row = 0; row < rows; ++row) {
    const Byte* const from = source + row * stride;
    Byte* const to = target + row * target_stride;
    if (step == 1) {
      __builtin_memcpy(to, from, width);
    } else if (step == 2 && width > 16) {
      copy_every_other_byte(from, width, to);
    } else {
#pragma GCC unroll 4
      for (Index i = 0; i < width; ++i) to[i] = from[i * step];
    }
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
