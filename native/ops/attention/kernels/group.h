// Finding and reading a group's queries, keys, values and mask.
#pragma once

#include "ops/attention/kernels/attention.h"
#include "ops/attention/kernels/block_product.h"
#include "ops/common/kernels/copy.h"
#include "ops/copy/kernels/cast.h"
#include "simd/scaled_exp.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// The score of a key that a row does not see.
template <class T>
constexpr T kHidden = -kInfinity<T>;

// A row's largest score until it sees one. It is finite, so that hidden keys get a weight of 0.
template <class T>
constexpr T kNoScore = kIsSingle<T> ? -__FLT_MAX__ : -__DBL_MAX__;

// The weight of a score, before it is divided by its row's total.
template <class T>
class Exponential {
 public:
  explicit Exponential(const AttentionInputs& p) : exp_(p.late_scale) {}

  OPSMITH_INLINE Vec<T> operator()(Vec<T> score, Vec<T> largest) const {
    return exp_(score - largest);
  }

 private:
  ScaledExp<T> exp_;
};

struct Row {
  Index token, head;  // The head counts within its group.
};

class Group {
 public:
  OPSMITH_INLINE Group(const AttentionInputs& p, Index number)
      : p_(p), entry_(number / p.key_heads) {
    const Index key_head = number - entry_ * p.key_heads;
    first_head_ = key_head * p.group_heads;
    Index query = first_head_ * p.query.head_step, mask = first_head_ * p.mask.head_step;
    Index key = key_head * p.key.head_step, value = key_head * p.value.head_step;
    const LeadingAxis* axis = p.leading;
    for (Index rest = entry_; rest > 0; rest /= axis++->size) {
      const Index at = rest % axis->size;
      query += at * axis->query_step, key += at * axis->key_step;
      value += at * axis->value_step, mask += at * axis->mask_step;
    }
    query_ = p.query.memory + query, key_ = p.key.memory + key;
    value_ = p.value.memory + value, mask_ = p.mask.memory + mask;
  }

  void list_rows(Range range, Row* rows) const {
    Row row{range.begin / p_.group_heads, range.begin % p_.group_heads};
    for (Index i = 0; i < size(range); ++i) {
      rows[i] = row;
      if (++row.head == p_.group_heads) row = {row.token + 1, 0};
    }
  }

  // How many keys `causal` leaves a row. It may be negative.
  Index keys_seen(Row row) const {
    return p_.is_causal ? row.token + 1 + p_.keys - p_.queries : p_.keys;
  }

  const char* query(Row row) const { return query_ + offset(p_.query, row); }
  const char* mask(Row row) const { return mask_ + offset(p_.mask, row); }
  const char* key(Index token) const { return key_ + token * p_.key.token_step; }
  const char* value(Index token) const { return value_ + token * p_.value.token_step; }

  // The row's number in an array of (pieces, batch, heads, queries).
  Index number(Row row, Index piece = 0) const {
    return (first_head(piece) + first_head_ + row.head) * p_.queries + row.token;
  }

  template <class T>
  T* result(const Attention<T>& p, Row row, Index piece) const {
    return p.result + first_head(piece) * p.queries * p.value_width +
           (first_head_ + row.head) * p.result_head_step + row.token * p.result_token_step;
  }

  // Calls `body(first row, tokens)` for the first few heads among these rows.
  template <class Body>
  void for_first_heads(Range rows, Body body) const {
    const Index first = rows.begin / p_.group_heads;
    const Index tokens = ceil_div(rows.end, p_.group_heads) - first;
    for (Index head = 0; head < min(p_.group_heads, 4); ++head) body(Row{first, head}, tokens);
  }

  void fetch_queries(Row first, Index tokens, Fetcher& fetcher) const {
    fetcher.add(query(first), p_.query.token_step, tokens, p_.width * p_.query.element_step);
  }

  void fetch_keys_and_values(Range keys, Fetcher& fetcher) const {
    if (size(keys) <= 0) return;
    fetcher.add(key(keys.begin), p_.key.token_step, size(keys), p_.width * p_.key.element_step);
    fetcher.add(value(keys.begin), p_.value.token_step, size(keys),
                p_.value_width * p_.value.element_step);
  }

 private:
  static Index offset(const Heads& array, Row row) {
    return row.head * array.head_step + row.token * array.token_step;
  }

  // That of this entry of the batch.
  Index first_head(Index piece) const {
    return (piece * p_.batch + entry_) * p_.key_heads * p_.group_heads;
  }

  const AttentionInputs& p_;
  Index entry_, first_head_;
  const char *query_, *key_, *value_, *mask_;
};

// Tokens as rows of T: where they lie, or else in `room`, filled up to whole vectors with zeros.
template <class T>
OPSMITH_INLINE StridedRows<const T> read_tokens(const Heads& array, const char* first, Index tokens,
                                                Index width, T* room, bool must_copy = false) {
  if (array.dtype == kDTypeOf<T> && !must_copy) {
    return {reinterpret_cast<const T*>(first), array.token_step / Index{sizeof(T)}};
  }
  const Index stride = round_up(width, kLanes<T>);
  for (Index i = 1; stride > width && i <= tokens; ++i) {
    store(room + i * stride - kLanes<T>, Vec<T>{});
  }
  caster(array.dtype, kDTypeOf<T>)(first, array.token_step / array.element_step, tokens, width,
                                   room, stride);
  return {room, stride};
}

template <class T>
bool are_finite(StridedRows<const T> rows, Index count, Index width) {
  Bits<T> faults{};
  for (Index row = 0; row < count; ++row) {
    for (Index at = 0; at < width; at += kLanes<T>) {
      const Vec<T> values = load_up_to(rows[row] + at, width - at);
      faults |= bits_of(values - values);
    }
  }
  return !any(((Vec<T>)faults) != 0);
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
