// The operands of a plain matrix product, as they lie in the caller's memory.
#pragma once

#include "ffi/value.h"
#include "ops/matrix/kernels/epilogue.h"

namespace opsmith {

// A matrix of (count, depth), of any dtype. At least one of its steps is 1.
struct Factor {
  const char* memory;
  Index count, step, depth_step;  // The steps are in elements.
  Index item_bytes;
  DType dtype;
};

static constexpr bool runs_along_depth(const Factor& factor) { return factor.depth_step == 1; }
static constexpr bool runs_across_depth(const Factor& factor) { return factor.step == 1; }

struct BatchAxis {
  Index size, a_step, b_step;  // In elements.
};

struct BatchOffsets {
  Index a, b;
};

static constexpr BatchOffsets offsets_of(const BatchAxis* axis, Index matrix) {
  BatchOffsets offsets{0, 0};
  for (; matrix > 0; ++axis) {
    const Index outer = matrix < axis->size ? 0 : matrix / axis->size;
    offsets.a += (matrix - outer * axis->size) * axis->a_step;
    offsets.b += (matrix - outer * axis->size) * axis->b_step;
    matrix = outer;
  }
  return offsets;
}

// For each of a batch, c = epilogue(a b^T), where c is contiguous and each column is a filter.
template <class T>
struct Product {
  Factor a, b;
  Index depth;
  Epilogue<T> epilogue;
  T* c;
  Index batch = 1;
  const BatchAxis* batch_axes = nullptr;  // Innermost first. Their sizes multiply to `batch`.
};

}  // namespace opsmith
