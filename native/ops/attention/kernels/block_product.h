// The products inside attention. Unlike those of ops/matrix, they are only a few dozen steps deep,
// read A in either direction, and correct the running sums as they add to them.
#pragma once

#include "ops/attention/kernels/fetcher.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// The widest register tile.
constexpr int kTileVectors = kRegisters == 32 ? 4 : 2;

template <class T>
struct StridedRows {
  T* first;
  Index stride;

  T* operator[](Index row) const { return first + row * stride; }
};

// C = A B, with A(i, k) at a[i * a_step + k * a_depth_step]. B's rows are read in whole vectors.
template <class T>
struct BlockProduct {
  Index rows, columns, depth;
  const T* a;
  Index a_step, a_depth_step;
  StridedRows<const T> b;
  StridedRows<T> c;
  bool adds = false;           // C = C + A B.
  const T* factors = nullptr;  // If it adds, each column of C is first multiplied by one of these.
};

template <class T>
void multiply_block(const BlockProduct<T>& product, Fetcher& fetcher);

// Slowly adds the same sums, without the terms in whose lanes `is_hidden(row, k, column)` is set.
// Their weight is 0, which is not enough to cancel an inf or a NaN.
template <class T, class IsHidden>
void add_visible_terms(const BlockProduct<T>& p, IsHidden is_hidden) {
  for (Index row = 0; row < p.rows; ++row) {
    for (Index column = 0; column < p.columns; column += kLanes<T>) {
      Vec<T> sum{};
      for (Index k = 0; k < p.depth; ++k) {
        const Vec<T> left = splat(p.a[row * p.a_step + k * p.a_depth_step]);
        sum = is_hidden(row, k, column) ? sum : fma(left, load(p.b[k] + column), sum);
      }
      const Vec<T> old = load_up_to(p.c[row] + column, p.columns - column);
      sum = p.factors ? fma(old, load(p.factors + column), sum) : old + sum;
      store_up_to(p.c[row] + column, sum, p.columns - column);
    }
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
