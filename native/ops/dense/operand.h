// From an array to a Factor, in place if its strides allow.
#pragma once

#include "ffi/promotion.h"
#include "ops/copy/contiguous.h"
#include "ops/matrix/product.h"
#include "runtime/buffer.h"

namespace opsmith {

inline DType common_dtype(const Matrix& a, const Matrix& b) {
  Promotion promotion;
  promotion.include(Kind::kMatrix, a.dtype);
  promotion.include(Kind::kMatrix, b.dtype);
  promotion.settle();
  return promotion.common();
}

// An array whose axes from `first` on are matrices: those before `second` are their rows.
class MatrixOperand {
 public:
  [[gnu::always_inline]] MatrixOperand(const Tensor& array, int first, int second, Index rows,
                                       Index columns, const Out& out)
      : array_(array),
        memory_(array.data<char>()),
        byte_strides_(array.byte_strides),
        rows_(rows),
        columns_(columns),
        row_step_(columns) {
    if (byte_strides_) study_strides(first, second, out);
    if (rows == 1) row_step_ = 1;
  }

  // With the depth along its rows, or else down its columns.
  Factor factor(bool is_transposed = false) const {
    const Index item_bytes = item_size(array_.dtype);
    if (is_transposed)
      return {memory_, columns_, column_step_, row_step_, item_bytes, array_.dtype};
    return {memory_, rows_, row_step_, column_step_, item_bytes, array_.dtype};
  }

  // In elements.
  Index step(int axis) const {
    if (byte_strides_) return elements(byte_strides_[axis]);
    return array_.shape.slice(axis + 1, array_.rank()).product();
  }

  // Along the axis that is so many before the matrices' own. It is 0 where that is broadcast.
  Index batch_step(int back) const {
    const int axis = array_.rank() - 2 - back;
    return axis < 0 || array_.shape[axis] == 1 ? 0 : step(axis);
  }

 private:
  Index elements(Index bytes) const { return bytes >> __builtin_ctzll(item_size(array_.dtype)); }

  // The one step that walks these axes in C order, if there is one. It is 1 if none is ever taken.
  std::optional<Index> joint_step(int begin, int end) const {
    Index joint = 1, count = 1;
    for (int axis = end - 1; axis >= begin; count *= array_.shape[axis--]) {
      if (array_.shape[axis] == 1) continue;
      if (count == 1) joint = step(axis);
      if (step(axis) != joint * count) return std::nullopt;
    }
    return joint;
  }

  [[gnu::noinline]] void study_strides(int first, int second, const Out& out) {
    if (array_.size() == 0) return void(byte_strides_ = nullptr);
    const auto down = joint_step(first, second), along = joint_step(second, array_.rank());
    // A strided vector would be read as a matrix one value wide.
    if (down && along &&
        ((*down == 1 && (rows_ > 1 || columns_ == 1)) || (*along == 1 && columns_ > 1))) {
      row_step_ = *down;
      column_step_ = *along;
      return;
    }
    copy_.emplace(array_.size() * item_size(array_.dtype), "for a contiguous copy");
    copy_contiguous(array_, copy_->data(), out);
    memory_ = copy_->data();
    byte_strides_ = nullptr;
  }

  const Tensor& array_;
  const char* memory_;
  const Index* byte_strides_;  // Null if it is C-contiguous.
  const Index rows_, columns_;
  Index row_step_, column_step_ = 1;
  std::optional<Buffer> copy_;
};

}  // namespace opsmith
