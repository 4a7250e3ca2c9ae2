// What attention and its gradient share: the checks, and how the operands are found.
#pragma once

#include "ops/attention/kernels/attention.h"
#include "ops/common/operator.h"
#include "ops/common/room.h"

namespace opsmith {

class AttentionPlan {
 public:
  // Checks the call, and reads no element.
  AttentionPlan(const Matrix& query, const Matrix& key, const Matrix& value,
                const std::optional<Matrix>& mask, bool causal, std::optional<double> scale);

  DType dtype() const { return dtype_; }

  // One for each query: (..., heads, tokens).
  Dims rows() const { return query_.shape.slice(0, query_.rank() - 1); }

  // The sizes are there from the start, and the operands after `locate_operands`.
  const AttentionInputs& inputs() const { return inputs_; }

  // Copies those whose last axis is strided, other than the mask.
  void locate_operands(const Out& out);

  // In cycles, for the two products of the forward pass.
  double cost_of_products(Index item_bytes) const;

 private:
  const Tensor &query_, &key_, &value_;
  const Tensor* const mask_;
  DType dtype_;
  AttentionInputs inputs_;
  LeadingAxis leading_[kMaxRank];
  std::optional<Buffer> copies_[3];
};

template <class T>
void clear(const Out& out, T* values, Index count) {
  parallel_for(out.host, count, 0.1 * count * sizeof(T),
               [&](const Share& share) { std::fill_n(values + share.begin, size(share), T{}); });
}

// Small weights give subnormal products in either dtype.
inline FlushToZero flush_for_attention(double cost) {
  return FlushToZero::for_product<float>(cost);
}

}  // namespace opsmith
