#include "ops/attention/plan.h"

#include <cmath>

#include "ffi/promotion.h"
#include "ops/copy/contiguous.h"

namespace opsmith {
namespace {

// Axes are counted from the last, which is 1. One that is absent has size 1.
Index size_from_end(const Tensor& array, int axis) {
  return axis <= array.rank() ? array.shape[array.rank() - axis] : 1;
}

// In bytes, and 0 if the axis broadcasts.
Index step_from_end(const Tensor& array, int axis) {
  if (size_from_end(array, axis) == 1) return 0;
  const int rank = array.rank();
  if (array.byte_strides) return array.byte_strides[rank - axis];
  return array.shape.slice(rank - axis + 1, rank).product() * item_size(array.dtype);
}

Heads heads_of(const Tensor& array) {
  return {array.data<char>(), step_from_end(array, 3), step_from_end(array, 2),
          item_size(array.dtype), array.dtype};
}

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value) {
  const int rank = query.rank();
  require(rank >= 2, "query must have the axes (..., heads, tokens, width), got shape ",
          query.shape);
  const int leading = max(rank - 3, 0);
  require(key.rank() == rank && key.shape.slice(0, leading) == query.shape.slice(0, leading) &&
              key.shape[rank - 1] == query.shape[rank - 1],
          "key must differ from query of shape ", query.shape,
          " only in its heads and tokens, got shape ", key.shape);
  const Index heads = size_from_end(query, 3), key_heads = size_from_end(key, 3);
  require(key_heads ? heads % key_heads == 0 : heads == 0, "the ", key_heads,
          " heads of key of shape ", key.shape, " must divide the ", heads, " of query of shape ",
          query.shape, "; the axes are (..., heads, tokens, width)");
  require(value.rank() == rank && value.shape.slice(0, rank - 1) == key.shape.slice(0, rank - 1),
          "value must differ from key of shape ", key.shape, " only in its width, got shape ",
          value.shape);
  // Broadcast views can be of any width. This keeps the sizes of their blocks from overflowing.
  require(max(query.shape[rank - 1], value.shape[rank - 1]) < Index{1} << 40, "query of shape ",
          query.shape, " or value of shape ", value.shape, " is too wide for any memory");
}

void check_mask(const Tensor& mask, Dims rows, Index keys) {
  // Integers could as well be meant to keep where they are 1 as to be added.
  if (mask.dtype != DType::kBool && !is_float(mask.dtype) && mask.size()) {
    fail(ErrorKind::kType, "mask must hold bools or floats, got ", mask.dtype,
         "; pass a comparison that is True where a key is seen, such as mask == 1");
  }
  Shape shape;
  const Dims scores = shape.add(rows).add(keys);
  bool fits = mask.rank() <= scores.count;
  for (int axis = 1; fits && axis <= mask.rank(); ++axis) {
    const Index size = size_from_end(mask, axis);
    fits = size == 1 || size == scores[scores.count - axis];
  }
  require(fits, "mask must broadcast to (..., heads, queries, keys), which is ", scores,
          ", got shape ", mask.shape);
}

}  // namespace

AttentionPlan::AttentionPlan(const Matrix& query, const Matrix& key, const Matrix& value,
                             const std::optional<Matrix>& mask, bool causal,
                             std::optional<double> scale)
    : query_(query), key_(key), value_(value), mask_(mask ? &*mask : nullptr) {
  check_operands(query, key, value);
  AttentionInputs& p = inputs_;
  p.batch = query.shape.slice(0, max(query.rank() - 3, 0)).product();
  p.key_heads = size_from_end(key, 3);
  p.group_heads = size_from_end(query, 3) / max(p.key_heads, 1);
  p.queries = size_from_end(query, 2), p.keys = size_from_end(key, 2);
  p.width = size_from_end(query, 1), p.value_width = size_from_end(value, 1);
  p.is_causal = causal;
  if (mask) check_mask(*mask, rows(), p.keys);

  Promotion promotion;
  for (const Tensor* operand : {&query_, &key_, &value_, mask_}) {
    if (operand) promotion.include(Kind::kMatrix, operand->dtype);
  }
  promotion.settle();
  dtype_ = promotion.common();

  // The scale can wait if it keeps the scores' order, and nothing is added to them.
  const double factor = scale ? *scale : 1 / std::sqrt(max(p.width, 1));
  const bool can_wait = factor > 1e-20 && factor < 1e20 && !(mask && is_float(mask->dtype));
  p.early_scale = can_wait ? 1 : factor;
  p.late_scale = can_wait ? factor : 1;
}

void AttentionPlan::locate_operands(const Out& out) {
  Tensor arrays[] = {query_, key_, value_};
  for (int i = 0; i < 3; ++i) {
    Tensor& array = arrays[i];
    if (size_from_end(array, 1) <= 1 || step_from_end(array, 1) == item_size(array.dtype)) continue;
    copies_[i].emplace(array.size() * item_size(array.dtype), "for a contiguous copy");
    copy_contiguous(array, copies_[i]->data(), out);
    array.memory = copies_[i]->data();
    array.byte_strides = nullptr;
  }
  const auto& [query, key, value] = arrays;
  const Tensor mask = mask_ ? *mask_ : Tensor{nullptr, {nullptr, 0}, nullptr, DType::kBool};
  inputs_.query = heads_of(query), inputs_.key = heads_of(key), inputs_.value = heads_of(value);
  inputs_.mask = heads_of(mask);
  if (inputs_.keys > 1) inputs_.mask.element_step = step_from_end(mask, 1);
  for (int axis = 4; axis <= query.rank(); ++axis) {
    leading_[axis - 4] = {size_from_end(query, axis), step_from_end(query, axis),
                          step_from_end(key, axis), step_from_end(value, axis),
                          step_from_end(mask, axis)};
  }
  inputs_.leading = leading_;
}

double AttentionPlan::cost_of_products(Index item_bytes) const {
  const AttentionInputs& p = inputs_;
  const double rows = p.queries * p.group_heads;
  const double seen = p.is_causal ? p.keys - 0.5 * min(p.queries, p.keys) : p.keys;
  const double arithmetic = 0.01 * rows * seen, reading = 0.1 * (rows + p.keys);
  return (arithmetic + reading) * p.batch * p.key_heads * (p.width + p.value_width + 16) *
         item_bytes;
}

}  // namespace opsmith
