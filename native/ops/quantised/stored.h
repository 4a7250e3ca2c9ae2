// The 8- and 4-bit formats, which kernels/layout.h describes.
#pragma once

#include "ops/common/operator.h"
#include "ops/quantised/kernels/layout.h"

namespace opsmith {

// A weight as a matrix. A row is all that one index of the first of several axes selects.
struct IntegerRows {
  IntegerFormat format;
  Index rows, depth;

  IntegerRows(IntegerFormat format, Dims shape)
      : format(format),
        rows(shape.count < 2 ? 1 : shape[0]),
        depth(shape.slice(shape.count < 2 ? 0 : 1, shape.count).product()) {}

  Index words() const { return row_words(format, depth); }  // Of each row.
  Index bytes() const;

  // `values` may have any dtype and strides.
  void encode(const Tensor& values, Word* stored, const Out& out) const;
  void decode(const Word* stored, const Tensor& values, const Out& out) const;

  // From a row whose words lie `step` apart.
  template <class T>
  void decode_row(const Word* row, Index step, T* values) const;
};

}  // namespace opsmith
