#include "ops/indexing/kernels/embedding.h"

#include "ops/common/kernels/loops.h"

namespace opsmith {
namespace {

// Longer sums are taken in double, so that a common token's does not stall.
constexpr Index kShortSum = 32;
// Columns at a time: their sums stay in L1.
constexpr Index kColumns = 2048;

// Adds `width` columns of each used row to `sums`.
template <class Sum, class T>
void add_rows(const EmbeddingGradient<T>& p, Range uses, Index column, Index width, Sum* sums) {
  for (Index use = uses.begin; use < uses.end; ++use) {
    const T* row = p.grad + p.uses[use] * p.width + column;
    if (use + 2 < uses.end) prefetch(p.grad + p.uses[use + 2] * p.width + column);
    for_each_vector<Sum>(width, [=](Index i, Index lanes) __attribute__((always_inline)) {
      store_up_to(sums + i, load_up_to(sums + i, lanes) + load_as<Sum>(row + i, lanes), lanes);
    });
  }
}

template <class T>
void sum_uses(const EmbeddingGradient<T>& p, const Share& share) {
  double* const sums = reinterpret_cast<double*>(share.scratch);
  for (Index row = share.begin; row < share.end;) {
    T* const target = p.table + row * p.width;
    const Range uses{p.starts[row], p.starts[row + 1]};
    const Index first = row++;
    if (size(uses) == 0) {
      while (row < share.end && p.starts[row + 1] == uses.end) ++row;
      __builtin_memset(target, 0, (row - first) * p.width * sizeof(T));
    } else if (size(uses) <= kShortSum) {
      __builtin_memcpy(target, p.grad + p.uses[uses.begin] * p.width, p.width * sizeof(T));
      add_rows(p, {uses.begin + 1, uses.end}, 0, p.width, target);
    } else {
      for (Index column = 0; column < p.width; column += kColumns) {
        const Index width = min(kColumns, p.width - column);
        __builtin_memset(sums, 0, width * sizeof(double));
        add_rows(p, uses, column, width, sums);
        for (Index i = 0; i < width; i += kLanes<double>) {
          store_as(target + column + i, load_up_to(sums + i, width - i), width - i);
        }
      }
    }
  }
}

}  // namespace

OPSMITH_KERNEL(EmbeddingGradient, sum_uses);

}  // namespace opsmith
