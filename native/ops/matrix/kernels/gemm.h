// The matrix product under dense layers, convolution, deconvolution and Winograd.
#pragma once

#include "ops/common/kernels/prefetch.h"
#include "ops/matrix/kernels/finish.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// The register tile: MR rows of NV vectors, with room left for a row of B and a value of A.
constexpr int kMR = 6;
constexpr int kNV = kRegisters == 32 ? 4 : 2;
template <class T>
constexpr Index kNR = kNV * kLanes<T>;

// Rows of memory that the caller needs next. A product fetches k values of each while it computes.
template <class T>
struct Upcoming {
  const T* first;
  Index stride, count;
};

// C = A B, or C += A B, with A of m x k, B of k x n and C of m x n, all row-major.
// A is read in place, a value at a time. B should fit the L2 cache; its rows are read in whole
// vectors, so they must be padded to that. Each element of C is summed in the order of k, whatever
// tile it falls in, which is why results do not depend on how the work is split.
template <class T>
struct Gemm {
  Index m, n, k;
  const T* a;
  Index a_stride;
  const T* b;
  Index b_stride;
  T* c;
  Index c_stride;
  bool accumulate = false;
  Epilogue<T> epilogue{};         // Only if C is the output, and this product completes its sums.
  Along along = Along::kFilters;  // What a row of C holds. If pixels, each row is a filter.
  Upcoming<T> upcoming{};
};

// The same with A(i, j) at a[a_rows[i] + a_columns[j]], and only along filters.
template <class T>
struct IndexedGemm : Gemm<T> {
  const Index *a_rows, *a_columns;
  const Index* c_rows = nullptr;   // Offsets that replace c_stride.
  bool has_plain_columns = false;  // Whether a_columns[j] is j, which the narrowest tile exploits.
};

template <class T>
void multiply(const Gemm<T>& gemm);
template <class T>
void multiply_indexed(const IndexedGemm<T>& gemm);

// A row length for B that is aligned, and that walks through all of the cache's sets.
template <class T>
constexpr Index padded_stride(Index n) {
  constexpr Index kLine = 64 / sizeof(T);
  return (ceil_div(n + kLanes<T>, kLine) | 1) * kLine;
}

// The same, but with no gaps if a single tile reads the rows whole.
template <class T>
constexpr Index panel_stride(Index n) {
  return n <= kNR<T> ? round_up(n, kLanes<T>)
                     : (ceil_div(n, 64 / sizeof(T)) | 1) * (64 / sizeof(T));
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
