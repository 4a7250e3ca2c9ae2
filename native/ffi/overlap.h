// Whether a result can be written straight into the caller's `out`.
#pragma once

#include "ffi/registry.h"

namespace opsmith {

inline Range byte_span(const Tensor& tensor) {
  const Index first = reinterpret_cast<Index>(tensor.memory);
  Range span{first, first + item_size(tensor.dtype)};
  if (!tensor.byte_strides) return {first, first + tensor.size() * item_size(tensor.dtype)};
  for (int i = 0; i < tensor.rank(); ++i) {
    if (tensor.shape[i] == 0) return {first, first};
    const Index reach = (tensor.shape[i] - 1) * tensor.byte_strides[i];
    (reach < 0 ? span.begin : span.end) += reach;
  }
  return span;
}

// Whether the bytes that the two span meet. Elements that only interleave count as meeting.
inline bool may_overlap(const Tensor& a, const Tensor& b) {
  const Range first = byte_span(a), second = byte_span(b);
  return max(first.begin, second.begin) < min(first.end, second.end);
}

// Whether writing `target`, the argument at `position`, leaves what the function still reads.
[[gnu::noinline]] inline bool spares_inputs(const Function& function, const Value* arguments,
                                            int position, const Tensor& target) {
  const bool in_place = function.kinds[position] == Kind::kInPlaceOut;
  for (int i = 0; i < function.arity; ++i) {
    if (arguments[i].type == Value::Type::kTensors) {
      for (const Tensor& listed : arguments[i].tensors) {
        if (may_overlap(listed, target)) return false;
      }
    }
    if (arguments[i].type != Value::Type::kTensor) continue;
    const Tensor& source = arguments[i].tensor;
    const bool is_same = source.memory == target.memory && source.dtype == target.dtype;
    if (!(in_place && i == 0 && is_same) && may_overlap(source, target)) return false;
  }
  return true;
}

}  // namespace opsmith
