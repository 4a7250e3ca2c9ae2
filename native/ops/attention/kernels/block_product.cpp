#include "ops/attention/kernels/block_product.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace {

constexpr int kTileRows = 6;

// Register tiles from `row` down. Only their last vector may be partial.
template <int kRows, int kVectors, class T>
[[gnu::noinline]] void multiply_tiles(const BlockProduct<T>& p, Index row, Index tiles,
                                      Index column, Fetcher& fetcher) {
  using V = Vec<T>;
  constexpr Index kW = kLanes<T>;
  for (; tiles > 0; --tiles, row += kRows) {
    fetcher.fetch(512);
    const T* a[kRows];
    V sums[kRows][kVectors];
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      a[i] = i ? a[i - 1] + p.a_step : p.a + row * p.a_step;
      asm("" : "+r"(a[i]));
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) sums[i][j] = V{};
    }
    const Index a_depth_step = p.a_depth_step, b_stride = p.b.stride;
    const T* b = p.b.first + column;
#pragma GCC unroll 2
    for (Index k = p.depth, at = 0; k > 0; --k, at += a_depth_step, b += b_stride) {
      V right[kVectors];
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) right[j] = load(b + j * kW);
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const V left = splat(a[i][at]);
        OPSMITH_UNROLL
        for (int j = 0; j < kVectors; ++j) sums[i][j] = fma(left, right[j], sums[i][j]);
      }
    }

    const Index last_lanes = p.columns - column - (kVectors - 1) * kW, c_stride = p.c.stride;
    const auto each = [&](auto visit) __attribute__((always_inline)) {
      T* c = p.c[row] + column;
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i, c += c_stride) {
        asm volatile("" : "+r"(c));  // Computed anew each time, so as to take no registers.
        OPSMITH_UNROLL
        for (int j = 0; j < kVectors; ++j) {
          const Index lanes = j == kVectors - 1 ? last_lanes : kW;
          store_up_to(c + j * kW, visit(sums[i][j], j, c + j * kW, lanes), lanes);
        }
      }
    };
    if (!p.adds) {
      each([](V sum, int, T*, Index) { return sum; });
      continue;
    }
    V factors[kVectors];
    OPSMITH_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      factors[j] = p.factors ? load(p.factors + column + j * kW) : splat<T>(1);
    }
    each([&](V sum, int j, T* at, Index lanes) {
      return fma(load_up_to(at, lanes), factors[j], sum);
    });
  }
}

template <int kVectors, class T>
void multiply_columns(const BlockProduct<T>& p, Index column, Fetcher& fetcher) {
  if constexpr (kVectors > 1) {
    if (p.columns - column <= (kVectors - 1) * kLanes<T>) {
      return multiply_columns<kVectors - 1>(p, column, fetcher);
    }
  }
  // A low tile cannot hide the latency of a multiply-add: 8 is 4 + 4, not 6 + 2.
  Index tall = p.rows / kTileRows;
  if (tall > 0 && (p.rows % kTileRows == 1 || p.rows % kTileRows == 2)) --tall;
  if (tall > 0) multiply_tiles<kTileRows, kVectors>(p, 0, tall, column, fetcher);
  Index row = tall * kTileRows;
  if (const Index tiles = (p.rows - row) / 4) {
    multiply_tiles<4, kVectors>(p, row, tiles, column, fetcher);
    row += 4 * tiles;
  }
  if (p.rows - row == 3) return multiply_tiles<3, kVectors>(p, row, 1, column, fetcher);
  if (row < p.rows) multiply_tiles<1, kVectors>(p, row, p.rows - row, column, fetcher);
}

}  // namespace

template <class T>
void multiply_block(const BlockProduct<T>& p, Fetcher& fetcher) {
  for (Index column = 0; column < p.columns; column += kTileVectors * kLanes<T>) {
    multiply_columns<kTileVectors>(p, column, fetcher);
  }
}

template void multiply_block(const BlockProduct<float>&, Fetcher&);
template void multiply_block(const BlockProduct<double>&, Fetcher&);

}  // namespace OPSMITH_ISA
}  // namespace opsmith
