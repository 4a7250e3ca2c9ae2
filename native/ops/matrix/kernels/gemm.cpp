#include "ops/matrix/kernels/gemm.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace {

template <template <class> class Kind, class T>
[[gnu::noinline]] void activate_stored(const Kind<T>& g, Index row, Index rows, Index column,
                                       Index columns) {
  rows = min(rows, g.m - row), columns = min(columns, g.n - column);
  const ActivationType type = g.epilogue.activation;
  if constexpr (std::is_same_v<Kind<T>, IndexedGemm<T>>) {
    for (Index i = row; g.c_rows && i < row + rows; ++i) {
      activate_rows(type, g.c + g.c_rows[i] + column, 0, 1, columns);
    }
    if (g.c_rows) return;
  }
  activate_rows(type, g.c + row * g.c_stride + column, g.c_stride, rows, columns);
}

// One register tile at (row, column). Only its last vector may be partial. Meanwhile it fetches
// k values from each of kMR rows that lie `fetch_stride` apart, unless `fetch` is null.
template <int kRows, int kVectors, template <class> class Kind, class T>
OPSMITH_INLINE void multiply_tile(const Kind<T>& g, Index row, Index column, const T* fetch,
                                  Index fetch_stride) {
  using V = Vec<T>;
  constexpr bool kIsIndexed = std::is_same_v<Kind<T>, IndexedGemm<T>>;
  constexpr Index kW = kLanes<T>, kLine = 64 / sizeof(T);
  // Calls `visit(i, row i of the tile in C)`. An indexed tile that overhangs repeats the last row.
  const auto each_row = [&](auto visit) {
    const Index stride = g.c_stride;
    T* c = g.c + row * stride + column;
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      if constexpr (kIsIndexed) {
        if (g.c_rows) c = g.c + g.c_rows[min(row + i, g.m - 1)] + column;
      }
      asm volatile("" : "+r"(c));  // Computed anew each time, so as to take no registers meanwhile.
      visit(i, c);
      if (!kIsIndexed || row + i + 1 < g.m) c += stride;
    }
  };
  const T* a[kRows];
  V sums[kRows][kVectors];
  each_row([&](int i, T* c) {
    if constexpr (kIsIndexed) {
      a[i] = g.a + g.a_rows[min(row + i, g.m - 1)];
    } else {
      a[i] = i ? a[i - 1] + g.a_stride : g.a + row * g.a_stride;
    }
    OPSMITH_UNROLL
    for (Index j = kVectors * kW - 1; j >= 0; j -= kLine) prefetch(c + j);
    OPSMITH_UNROLL
    for (int j = 0; j < kVectors; ++j) sums[i][j] = V{};
  });

  const Index b_stride = g.b_stride, depth = g.k;
  const T* b = g.b + column;
  const auto step_at = [&](Index k) {
    V right[kVectors];
    OPSMITH_UNROLL
    for (int j = 0; j < kVectors; ++j) right[j] = load(b + j * kW);
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const V left = splat(a[i][k]);
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) sums[i][j] = fma(left, right[j], sums[i][j]);
    }
    b += b_stride;
  };
  const auto step = [&](Index k) {
    if constexpr (kIsIndexed) k = g.a_columns[k];
    step_at(k);
  };
  Index k = 0;
  if constexpr (kIsIndexed && kVectors == 1 && kRows > kMR) {
    // Each value of A feeds one multiply-add, so reading it is the work. At a constant offset that
    // takes no instruction of its own, and the next tile's rows are fetched meanwhile.
    if (g.has_plain_columns && g.m >= kRows) {
      const Index* const next_rows = g.a_rows + min(row + kRows, g.m - kRows);
      for (; k + kLine <= depth; k += kLine) {
        OPSMITH_UNROLL
        for (int i = 0; i < kRows; ++i) prefetch(g.a + k + next_rows[i]);
        OPSMITH_UNROLL
        for (Index i = 0; i < kLine; ++i) step_at(i);
        OPSMITH_UNROLL
        for (int i = 0; i < kRows; ++i) {
          a[i] += kLine;
          asm("" : "+r"(a[i]));
        }
      }
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i) a[i] -= k;
    }
  }
  for (; fetch && k + kLine <= depth; k += kLine) {
    const T* line = fetch + k;
    OPSMITH_UNROLL
    for (int i = 0; i < kMR; ++i, line += fetch_stride) {
      asm("" : "+r"(line));
      prefetch_far(line);
    }
#pragma GCC unroll 4
    for (Index i = 0; i < kLine; ++i) step(k + i);
  }
#pragma GCC unroll 4
  for (; k < depth; ++k) step(k);

  const Index last_lanes = g.n - column - (kVectors - 1) * kW;
  const auto each = [&](auto visit) {
    each_row([&](int i, T* c) {
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        visit(sums[i][j], i, j * kW, c + j * kW, j == kVectors - 1 ? last_lanes : kW);
      }
    });
  };
  if (g.accumulate) {
    each([](V& sum, int, Index, T* at, Index lanes) { sum += load_up_to(at, lanes); });
  }
  // Finisher's steps, each over the whole tile: a call or a branch for each vector would push the
  // sums out of their registers for the length of the product.
  if (const T* const bias = g.epilogue.bias) {
    if (kIsIndexed || g.along == Along::kFilters) {
      each([=](V& sum, int, Index j, T*, Index lanes) {
        sum += load_up_to(bias + column + j, lanes);
      });
    } else {
      each([=](V& sum, int i, Index, T*, Index) { sum += splat(bias[row + i]); });
    }
  }
  if (const Index offset = g.epilogue.residual_offset) {
    each([=](V& sum, int, Index, T* at, Index lanes) {
      sum += load_up_to(reinterpret_cast<const T*>(reinterpret_cast<Index>(at) + offset), lanes);
    });
  }
  const ActivationType activation = g.epilogue.activation;
  if (activation == ActivationType::kRelu || activation == ActivationType::kRelu6) {
    const T top = activation == ActivationType::kRelu6 ? 6 : kInfinity<T>;
    each([=](V& sum, int, Index, T*, Index) { sum = rectified(smaller(splat(top), sum)); });
  }
  each([](V& sum, int, Index, T* at, Index lanes) { store_up_to(at, sum, lanes); });
  if (is_curved(activation)) activate_stored(g, row, kRows, column, kVectors * kW);
}

// The tiles of these rows, whose part of A stays in the L1 cache while B passes.
template <int kRows, int kVectors, template <class> class Kind, class T>
[[gnu::noinline, gnu::flatten]] void multiply_rows(const Kind<T>& g, Index row, Index rows,
                                                   Index column, Upcoming<T>& upcoming) {
  constexpr bool kIsIndexed = std::is_same_v<Kind<T>, IndexedGemm<T>>;
  if constexpr (kRows > 1 && kVectors == kNV && !kIsIndexed) {
    if (rows < kRows) return multiply_rows<kRows - 1, kNV>(g, row, rows, column, upcoming);
  }
  for (; g.n - column > (kVectors - 1) * kLanes<T>; column += kVectors * kLanes<T>) {
    // A lone vector cannot keep the multipliers busy: 5 is 3 + 2, not 4 + 1.
    if (kVectors == 4 && ceil_div(g.n - column, kLanes<T>) == 5) break;
    // With nothing else to fetch, the first tile fetches the next rows of A.
    const T* fetch = nullptr;
    Index stride = 0;
    if (upcoming.count > 0) {
      fetch = upcoming.first, stride = upcoming.stride;
      upcoming = {fetch + kMR * stride, stride, upcoming.count - kMR};
    } else if (!kIsIndexed && column == 0 && row + kRows < g.m) {
      fetch = g.a + (row + kRows) * g.a_stride, stride = g.a_stride;
    }
    multiply_tile<kRows, kVectors>(g, row, column, fetch, stride);
  }
  if constexpr (kVectors > 1) {
    if (column < g.n) multiply_rows<kRows, kVectors - 1>(g, row, rows, column, upcoming);
  }
}

}  // namespace

template <class T>
void multiply(const Gemm<T>& g) {
  Upcoming<T> upcoming = g.upcoming;
  for (Index row = 0, rows; row < g.m; row += rows) {
    // A tile of under four rows cannot hide the latency of a multiply-add: 8 is 4 + 4, not 6 + 2.
    const Index left = g.m - row;
    rows = left > kMR && left < kMR + 4 ? (left + 1) / 2 : min(left, kMR);
    multiply_rows<kMR, kNV>(g, row, rows, 0, upcoming);
  }
}

template <class T>
void multiply_indexed(const IndexedGemm<T>& g) {
  Upcoming<T> upcoming = g.upcoming;
  if (g.n <= kNR<T> / 2) {
    // A narrow tile leaves registers for more rows, which hide more of each step's latency.
    for (Index row = 0; row < g.m; row += 8) multiply_rows<8, kNV / 2>(g, row, 8, 0, upcoming);
  } else {
    for (Index row = 0; row < g.m; row += kMR) multiply_rows<kMR, kNV>(g, row, kMR, 0, upcoming);
  }
}

template void multiply(const Gemm<float>&);
template void multiply(const Gemm<double>&);
template void multiply_indexed(const IndexedGemm<float>&);
template void multiply_indexed(const IndexedGemm<double>&);

}  // namespace OPSMITH_ISA
}  // namespace opsmith
