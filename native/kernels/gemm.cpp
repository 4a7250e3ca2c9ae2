#include "kernels/gemm.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace {

// One register tile at (row, column). Only its last vector may be partial.
template <int kRows, int kVectors, class T>
OPSMITH_INLINE void multiply_tile(const Gemm<T>& g, Index row, Index column, Index last_lanes) {
  using V = Vec<T>;
  constexpr Index kW = kLanes<T>;
  const Index a_stride = g.a_stride, b_stride = g.b_stride, c_stride = g.c_stride;
  const T *a = g.a + row * a_stride, *b = g.b + column;
  T* c = g.c + row * c_stride + column;

  V sums[kRows][kVectors];
  OPSMITH_UNROLL
  for (int i = 0; i < kRows; ++i) {
    prefetch(c + i * c_stride + kVectors * kW - 1);
    OPSMITH_UNROLL
    for (int j = 0; j < kVectors; ++j) sums[i][j] = V{};
  }

#pragma GCC unroll 4
  for (const T* end = a + g.k; a != end; ++a, b += b_stride) {
    V right[kVectors];
    OPSMITH_UNROLL
    for (int j = 0; j < kVectors; ++j) right[j] = load(b + j * kW);
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const V left = splat(a[i * a_stride]);
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) sums[i][j] = fma(left, right[j], sums[i][j]);
    }
  }

  const auto each = [&](auto visit) {
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        visit(sums[i][j], i, c + i * c_stride + j * kW, j == kVectors - 1 ? last_lanes : kW);
      }
    }
  };
  if (g.accumulate) {
    each([](V& sum, int, T* at, Index lanes) { sum += load_up_to(at, lanes); });
  } else if (const T* bias = g.row_bias) {
    each([=](V& sum, int i, T*, Index) { sum += bias[row + i]; });
  }
  each([](V& sum, int, T* at, Index lanes) { store_up_to(at, sum, lanes); });
}

template <int kRows, int kVectors, class T>
[[gnu::noinline, gnu::flatten]] void multiply_edge(const Gemm<T>& g, Index row, Index column) {
  const Index last_lanes = g.n - column - (kVectors - 1) * kLanes<T>;
  if constexpr (kVectors > 1) {
    if (last_lanes <= 0) return multiply_edge<kRows, kVectors - 1>(g, row, column);
  }
  multiply_tile<kRows, kVectors>(g, row, column, last_lanes);
}

// These rows of A stay in the L1 cache while B passes.
template <int kRows, class T>
[[gnu::noinline, gnu::flatten]] void multiply_rows(const Gemm<T>& g, Index row, Index rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return multiply_rows<kRows - 1>(g, row, rows);
  }
  Index column = 0;
  for (; column + kNR<T> <= g.n; column += kNR<T>) {
    multiply_tile<kRows, kNV>(g, row, column, kLanes<T>);
  }
  if (column < g.n) multiply_edge<kRows, kNV>(g, row, column);
}

}  // namespace

template <class T>
void multiply(const Gemm<T>& g) {
  for (Index row = 0, rows; row < g.m; row += rows) {
    // A tile of under four rows cannot hide the latency of a multiply-add: 8 is 4 + 4, not 6 + 2.
    const Index left = g.m - row;
    rows = left > kMR && left < kMR + 4 ? (left + 1) / 2 : min(left, kMR);
    multiply_rows<kMR>(g, row, rows);
  }
}

template void multiply(const Gemm<float>&);
template void multiply(const Gemm<double>&);

}  // namespace OPSMITH_ISA
}  // namespace opsmith
