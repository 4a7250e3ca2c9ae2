// The shape to which a chain's operands broadcast, and the order in which its axes are laid out.
#pragma once

#include "ops/chain/program.h"

namespace opsmith {

struct Frame {
  // Axes are counted from the last, as broadcasting aligns them.
  int rank = 0;
  Index sizes[kMaxRank];
  int order[kMaxRank];  // Innermost first.
  bool is_permuted = false;
  BitSet long_axes = 0;  // Those of a size above 1.
  BitSet varies_along[kMaxChainOperands];

  Frame(const Tensor* const* operands, int count) {
    int largest = 0;
    Index most = 0;
    for (int i = 0; i < count; ++i) {
      varies_along[i] = include(*operands[i]);
      const Index bytes = elements(varies_along[i]) * item_size(operands[i]->dtype);
      if (bytes > most) largest = i, most = bytes;
    }
    if (count) follow(*operands[largest], varies_along[largest]);
  }

  Index elements(BitSet axes) const {
    Index product = 1;
    for (; axes; axes &= axes - 1) product *= sizes[lowest(axes)];
    return product;
  }

  static Index byte_stride(const Tensor& operand, int axis) {
    const int rank = operand.rank();
    if (operand.byte_strides) return operand.byte_strides[rank - 1 - axis];
    return operand.shape.slice(rank - axis, rank).product() * item_size(operand.dtype);
  }

 private:
  BitSet include(const Tensor& operand) {
    for (; rank < operand.rank(); ++rank) sizes[rank] = 1, order[rank] = rank;
    BitSet varying = 0;
    for (int axis = 0; axis < operand.rank(); ++axis) {
      const Index size = operand.shape[operand.rank() - 1 - axis];
      if (size == 1) continue;
      require(sizes[axis] == 1 || sizes[axis] == size, "an operand of shape ", operand.shape,
              " cannot be broadcast with another, whose size along axis ", -1 - axis, " is ",
              sizes[axis]);
      sizes[axis] = size;
      if (size == 0) continue;
      long_axes |= only(axis);
      if (byte_stride(operand, axis)) varying |= only(axis);
    }
    return varying;
  }

  // Sorts the axes along which the operand varies. Its other strides mean nothing.
  void follow(const Tensor& operand, BitSet axes) {
    const auto reach = [&](int place) { return std::abs(byte_stride(operand, order[place])); };
    for (; axes; axes &= axes - 1) {
      for (BitSet later = axes & (axes - 1); later; later &= later - 1) {
        if (reach(lowest(later)) >= reach(lowest(axes))) continue;
        std::swap(order[lowest(later)], order[lowest(axes)]);
        is_permuted = true;
      }
    }
  }
};

}  // namespace opsmith
