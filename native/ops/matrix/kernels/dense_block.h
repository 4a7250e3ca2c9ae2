#pragma once

#include "ops/matrix/kernels/dense.h"
#include "ops/matrix/kernels/gemm.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

inline constexpr Index kDenseDepth = 512;

template <class T>
struct Rows {
  const T* first;
  Index stride;
};

// y = epilogue(x weight^T) for at most kDenseBlock rows, where `read(range)` gives at most
// kDenseDepth columns of x. It is computed as weight x^T, so that the weights are read in place.
// They are contiguous, or else `weight(gemm, output, k)` runs a Gemm with its A starting there.
template <class T, class Read, class Weight>
void multiply_dense_block(Index rows, Read read, Weight weight, Epilogue<T> epilogue, Index outputs,
                          Index depth, T* y, Index y_stride, Arena arena) {
  constexpr Index kMaxOutputs = 2040;
  const Index stride = padded_stride<T>(rows), step = even_block(depth, kDenseDepth);
  T* packed = arena.take<T>(step * stride);
  T* product = arena.take<T>(kMaxOutputs * stride);
  for (Index first = 0; first < outputs; first += kMaxOutputs) {
    const Index count = min(kMaxOutputs, outputs - first);
    for (Index k = 0; k < depth; k += step) {
      const Range columns{k, min(k + step, depth)};
      const Rows<T> x = read(columns);
      transpose(x.first, x.stride, rows, size(columns), packed, stride, true);
      Gemm<T> gemm{count,         round_up(rows, kLanes<T>),
                   size(columns), nullptr,
                   depth,         packed,
                   stride,        product,
                   stride,        k > 0};
      if constexpr (std::is_pointer_v<Weight>) {
        gemm.a = weight + first * depth + k;
        multiply(gemm);
      } else {
        weight(gemm, first, k);
      }
      if (cancelled()) return;
    }
    // A few rows of y at a time, each written from end to end.
    for (Index row = 0; row < rows; row += kLanes<T>) {
      finish_transposed<Along::kFilters>(from_filter(epilogue, first), 0, product + row, stride,
                                         count, min(kLanes<T>, rows - row),
                                         y + row * y_stride + first, y_stride);
    }
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
