// Losses on unnormalised scores. Their labels have been checked.
#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// What the softmax kernel may use at the start of the scratch memory. The losses' own follows.
inline constexpr Index kSoftmaxScratchBytes = 128 << 10;

// A unit is a block of rows. It computes either the losses or, if there is a `dx`, the gradient.
template <class T>
struct CrossEntropy {
  static constexpr Index kIgnored = -1;

  const T* x;           // (rows, classes)
  const Index* labels;  // (rows)
  Index rows, classes, block_rows;

  T* losses = nullptr;       // (rows), if they are wanted.
  double* totals = nullptr;  // (blocks)

  const T* grad = nullptr;  // That of row i's loss is grad[i * grad_step] / divisor.
  Index grad_step = 0;
  double divisor = 1;
  T* dx = nullptr;
};

struct CtcSequence {
  const Index* labels;
  Index length, steps;
};

// A unit is a sequence. It computes either its loss or, if there is a `dx`, its gradient.
template <class T>
struct Ctc {
  // Rows of the lattice are padded to this many doubles, which is whole vectors on any ISA.
  static constexpr Index kPadding = 8;
  // The rows that a thread needs. The gradient needs two more for each step.
  static constexpr Index kLatticeRows = 5;

  const T* x;  // (steps, batch, classes)
  const CtcSequence* sequences;
  Index steps, batch, classes, blank;

  T* losses = nullptr;
  const T* grad = nullptr;
  T* dx = nullptr;
};

// A place for each label and for the last blank, and a vector to spare.
static constexpr Index ctc_row_size(Index length) {
  return round_up(length + 1, Ctc<float>::kPadding) + Ctc<float>::kPadding;
}

}  // namespace opsmith
