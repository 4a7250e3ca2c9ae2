// Attention for too few rows to fill a vector, as when a model generates a token. The time goes on
// reading the keys and values, which happens once for all the heads that share them.
#include "ops/attention/kernels/group.h"
#include "ops/matrix/kernels/dot.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace {

// The products of a query with up to a vector of keys. The last key fills the spare lanes.
template <class T>
OPSMITH_INLINE Vec<T> score_keys(const T* query, const T* keys, Index stride, Index count,
                                 Index width) {
  constexpr int kW = kLanes<T>;
  Vec<T> sums[kW] = {};
  const auto step = [&](Index at, Index lanes) __attribute__((always_inline)) {
    const Vec<T> left = load_up_to(query + at, lanes);
    const T* key = keys + at;
    OPSMITH_UNROLL
    for (int i = 0; i < kW; ++i) {
      sums[i] = fma(left, load_up_to(key, lanes), sums[i]);
      if (i + 1 < count) key += stride;
      asm("" : "+r"(key));  // One register walks the keys.
    }
  };
  Index at = 0;
  for (; at + kW <= width; at += kW) step(at, kW);
  if (at < width) step(at, width - at);
  sum_each_vector<kW, kW>(sums);
  return sums[0];
}

template <class T>
class FewRowsKernel {
 public:
  FewRowsKernel(const AttentionOfFewRows<T>& p, Arena arena)
      : p_(p),
        count_(p.queries * p.group_heads),
        query_room_{arena.take<T>(count_ * round_up(p.width, kW)), round_up(p.width, kW)},
        sums_{arena.take<T>(count_ * round_up(p.value_width, kW)), round_up(p.value_width, kW)},
        scores_{arena.take<T>(count_ * kKeyBlock), kKeyBlock},
        biases_{arena.take<T>(count_ * kKeyBlock), kKeyBlock},
        weights_{arena.take<T>(count_ * kKeyBlock), kKeyBlock},
        key_room_(arena.take<T>(kKeyBlock * query_room_.stride)),
        value_room_(arena.take<T>(kKeyBlock * sums_.stride)) {}

  // False if the call was cancelled.
  bool attend(const Group& group, Index piece) {
    group.list_rows({0, count_}, rows_);
    for (Index i = 0; i < count_; ++i) {
      queries_[i] = read_tokens(p_.query, group.query(rows_[i]), 1, p_.width, query_room_[i]).first;
      largest_[i] = splat(kNoScore<T>), totals_[i] = V{};
    }
    fill<T>(sums_.first, count_ * sums_.stride, 0);
    const Index end = min((piece + 1) * p_.piece_keys, p_.keys);
    for (Index begin = piece * p_.piece_keys; begin < end; begin += kKeyBlock) {
      add_keys(group, {begin, min(begin + kKeyBlock, end)}, end);
      work_ += p_.width + p_.value_width + 16;
      if (work_ > 1 << 16 && (work_ = 0, cancelled())) return false;
    }
    for (Index i = 0; i < count_; ++i) {
      const T total = sum_of_lanes(totals_[i])[0], factor = total == 0 ? 0 : 1 / total;
      map(sums_[i], group.result(p_, rows_[i], piece), p_.value_width,
          [&](V sum) { return sum * factor; });
      if (p_.statistics) p_.statistics[group.number(rows_[i], piece)] = {largest_[i][0], total};
    }
    return true;
  }

 private:
  using V = Vec<T>;
  static constexpr Index kW = kLanes<T>;

  void add_keys(const Group& group, Range keys, Index end) {
    const Index count = size(keys);
    bool is_biased = false;
    if (p_.mask.memory) {
      MaskReader<T> reader(p_.mask);
      for (Index i = 0; i < count_; ++i) reader.read(group.mask(rows_[i]), keys, biases_[i]);
      if (reader.hides_all()) return;
      is_biased = reader.changes_any();
    }
    score(group, keys, end);
    for (Index i = 0; i < count_; ++i) {
      weigh(i, count, min(count, group.keys_seen(rows_[i]) - keys.begin), is_biased);
    }
    const auto values = read_tokens(p_.value, group.value(keys.begin), count, p_.value_width,
                                    value_room_, p_.value_width % kW != 0);
    const BlockProduct<T> product{count_, sums_.stride, count, weights_.first, kKeyBlock, 1,
                                  values, sums_,        true};
    const bool hides = is_biased || keys.end > group.keys_seen(rows_[0]);
    if (!hides || are_finite(values, count, p_.value_width)) {
      return multiply_block(product, fetcher_);
    }
    add_visible_terms(product, [&](Index row, Index key, Index) {
      return splat(scores_[row][key]) == kHidden<T>;
    });
  }

  void score(const Group& group, Range keys, Index end) {
    const Index count = size(keys);
    const auto rows = read_tokens(p_.key, group.key(keys.begin), count, p_.width, key_room_);
    const Index key_bytes = p_.width * p_.key.element_step;
    const Index value_bytes = p_.value_width * p_.value.element_step;
    for (Index at = 0; at < count; at += kW) {
      const Index lanes = min(kW, count - at), ahead = keys.begin + at + kKeyBlock / 2;
      if (ahead < end)
        fetcher_.add(group.key(ahead), p_.key.token_step, min(kW, end - ahead), key_bytes);
      fetcher_.add(group.value(keys.begin + at), p_.value.token_step, lanes, value_bytes);
      for (Index i = 0; i < count_; ++i) {
        fetcher_.fetch(kW * (key_bytes + value_bytes) / count_);
        store(scores_[i] + at,
              lanes == kW ? score_keys(queries_[i], rows[at], rows.stride, kW, p_.width)
                          : score_keys(queries_[i], rows[at], rows.stride, lanes, p_.width));
      }
    }
  }

  // One step of a row's running softmax, in which `causal` leaves it the first `seen` keys.
  void weigh(Index row, Index count, Index seen, bool is_biased) {
    T* const scores = scores_[row];
    const V early_scale = splat<T>(p_.early_scale), before = largest_[row];
    V largest = before;
    for (Index at = 0; at < count; at += kW) {
      V score =
          with_bias(load(scores + at), early_scale, is_biased ? load(biases_[row] + at) : V{});
      if (seen < at + kW)
        score = blend(first_lanes<T>(max(seen - at, 0)), score, splat(kHidden<T>));
      store(scores + at, score);
      largest = larger(score, largest);
    }
    const Exponential<T> exponential(p_);
    if (any(largest > before)) {
      largest_[row] = largest_lane(largest);
      const V correction = exponential(before, largest_[row]);
      totals_[row] *= correction;
      map(sums_[row], sums_[row], sums_.stride, [&](V sum) { return sum * correction; });
    }
    largest = largest_[row];
    V total{};
    for (Index at = 0; at < count; at += kW) {
      const V weight = exponential(load(scores + at), largest);
      store(weights_[row] + at, weight);
      total += weight;
    }
    totals_[row] += total;
  }

  const AttentionOfFewRows<T>& p_;
  const Index count_;
  const StridedRows<T> query_room_, sums_, scores_, biases_, weights_;
  T *const key_room_, *const value_room_;
  Row rows_[kMostFewRows];
  const T* queries_[kMostFewRows];
  V largest_[kMostFewRows];  // The same in every lane.
  V totals_[kMostFewRows];   // Still to be summed across the lanes.
  Fetcher fetcher_;
  Index work_ = 0;
};

// The heads come innermost, because a cache may hold them side by side.
template <class T>
void attend_few_rows(const AttentionOfFewRows<T>& p, const Share& share) {
  FewRowsKernel<T> kernel(p, Arena(share.scratch));
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index outer = unit / p.key_heads;
    const Group group(p, outer / p.pieces * p.key_heads + unit % p.key_heads);
    if (!kernel.attend(group, outer % p.pieces)) return;
  }
}

}  // namespace
}  // namespace OPSMITH_ISA

OPSMITH_KERNEL(AttentionOfFewRows, attend_few_rows);

}  // namespace opsmith
