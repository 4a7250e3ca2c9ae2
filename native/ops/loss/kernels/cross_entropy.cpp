// A row's loss is -log_softmax(x)[label], and its gradient is softmax(x) less 1 at the label.
#include "ops/common/kernels/copy.h"
#include "ops/loss/kernels/loss.h"
#include "ops/loss/kernels/softmax_rows.h"

namespace opsmith {
namespace {

template <class T>
double sum_losses(const CrossEntropy<T>& p, Range rows, char* scratch) {
  T* logarithms = reinterpret_cast<T*>(scratch + kSoftmaxScratchBytes);
  softmax_rows(p.x + rows.begin * p.classes, logarithms, size(rows), p.classes, true, scratch);
  double total = 0;
  for (Index row = rows.begin; row < rows.end; ++row, logarithms += p.classes) {
    const Index label = p.labels[row];
    const T loss = label == p.kIgnored ? 0 : 0 - logarithms[label];
    if (p.losses) p.losses[row] = loss;
    total += loss;
  }
  return total;
}

template <class T>
void differentiate(const CrossEntropy<T>& p, Range rows, char* scratch) {
  T* dx = p.dx + rows.begin * p.classes;
  softmax_rows(p.x + rows.begin * p.classes, dx, size(rows), p.classes, false, scratch);
  // A loop of its own, because a vector cannot be read until a store into it has finished.
  for (Index i = 0; i < size(rows); ++i) {
    const Index label = p.labels[rows.begin + i];
    label == p.kIgnored ? fill<T>(dx + i * p.classes, p.classes, 0)
                        : void(dx[i * p.classes + label] -= 1);
  }
  // Neighbours with the same factor are scaled as one run.
  for (Index row = rows.begin, end; row < rows.end; row = end) {
    end = row + 1;
    if (p.labels[row] == p.kIgnored) continue;
    while (p.grad_step == 0 && end < rows.end && p.labels[end] != p.kIgnored) ++end;
    const T factor = p.grad[row * p.grad_step] / p.divisor;
    T* const run = p.dx + row * p.classes;
    map(run, run, (end - row) * p.classes, [=](Vec<T> slopes) { return slopes * factor; });
  }
}

template <class T>
void cross_entropy(const CrossEntropy<T>& p, const Share& share) {
  for (Index block = share.begin; block < share.end; ++block) {
    const Range rows{block * p.block_rows, min((block + 1) * p.block_rows, p.rows)};
    if (p.dx) {
      differentiate(p, rows, share.scratch);
    } else {
      p.totals[block] = sum_losses(p, rows, share.scratch);
    }
    if (block % 64 == 63 && cancelled()) return;
  }
}

}  // namespace

OPSMITH_KERNEL(CrossEntropy, cross_entropy);

}  // namespace opsmith
