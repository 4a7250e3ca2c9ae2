// Attention for too few rows to fill a vector, as when a model generates a token. The time goes on
// reading the keys and values, which happens once for all the heads that share them.
#include "ops/attention/kernels/mask.h"
#include "ops/matrix/kernels/dot.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace {

// Tokens to fetch while as many others are read.
struct Upcoming {
  const char* first;
  Index step, item_bytes;

  template <int kTokens>
  OPSMITH_INLINE void fetch(Index token, Index element) const {
    const char* line = first + token * step + element * item_bytes;
    OPSMITH_UNROLL
    for (int i = 0; i < kTokens; ++i, line += step) prefetch(line);
  }
};

// The products of kRows queries with up to a vector of keys. The last key fills the spare lanes.
// It fetches nothing if `values` has no address.
template <int kRows, class T>
[[gnu::noinline]] void score_keys(const T* const* queries, StridedRows<const T> keys, Index count,
                                  Index width, StridedRows<T> scores, Upcoming next_keys,
                                  Upcoming values) {
  // A tile of a few keys leaves each row a vector, in which each key still has several lanes.
  constexpr int kW = kLanes<T>, kKeys = max(kW / 4, 1), kTiles = kW / kKeys;
  Vec<T> partial[kRows][kTiles];
  for (int tile = 0; tile < kTiles; ++tile) {
    const T* key[kKeys];
    OPSMITH_UNROLL
    for (int j = 0; j < kKeys; ++j) key[j] = keys[min(tile * kKeys + j, count - 1)];
    const auto fetch = [&](Index at) __attribute__((always_inline)) {
      next_keys.fetch<kKeys>(tile * kKeys, at);
      values.fetch<kKeys>(tile * kKeys, at);
    };
    Vec<T> sums[kRows][kKeys] = {};
    const auto step = [&](Index at, Index lanes) __attribute__((always_inline)) {
      if (values.first && at * sizeof(T) % 64 == 0) fetch(at);
      Vec<T> right[kKeys];
      OPSMITH_UNROLL
      for (int j = 0; j < kKeys; ++j) right[j] = load_up_to(key[j] + at, lanes);
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Vec<T> left = load_up_to(queries[i] + at, lanes);
        OPSMITH_UNROLL
        for (int j = 0; j < kKeys; ++j) sums[i][j] = fma(left, right[j], sums[i][j]);
      }
    };
    Index at = 0;
    for (; at + kW <= width; at += kW) step(at, kW);
    if (at < width) step(at, width - at);
    if (values.first) fetch(width - 1);
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      sum_each_vector<kKeys, kKeys>(sums[i]);
      partial[i][tile] = sums[i][0];
    }
  }
  OPSMITH_UNROLL
  for (int i = 0; i < kRows; ++i) {
    sum_each_vector<kTiles, kTiles>(partial[i]);
    store(scores[i], partial[i][0]);
  }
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
        weights_{arena.take<T>(count_ * kKeyBlock), kKeyBlock},
        key_room_(arena.take<T>(kKeyBlock * query_room_.stride)),
        value_room_(arena.take<T>(kKeyBlock * sums_.stride)),
        mask_(p.mask, count_, arena) {}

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
  static constexpr Index kW = kLanes<T>, kKeysAhead = 16;

  void add_keys(const Group& group, Range keys, Index end) {
    const Index count = size(keys);
    const Sight sight = mask_.read(group, rows_, count_, keys);
    if (sight == Sight::kNone) return;
    const bool is_biased = sight == Sight::kSome;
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
      Fetcher idle;
      return multiply_block(product, idle);
    }
    add_visible_terms(product, [&](Index row, Index key, Index) {
      return splat(scores_[row][key]) == kHidden<T>;
    });
  }

  void score(const Group& group, Range keys, Index end) {
    const Index count = size(keys);
    const auto rows = read_tokens(p_.key, group.key(keys.begin), count, p_.width, key_room_);
    for (Index at = 0; at < count; at += kW) {
      const Index first = keys.begin + at, ahead = min(first + kKeysAhead, end - 1);
      const Upcoming next_keys{group.key(ahead), p_.key.token_step, p_.key.element_step};
      Upcoming values{group.value(first), p_.value.token_step, p_.value.element_step};
      for (Index row = 0, height; row < count_; row += height, values.first = nullptr) {
        height = count_ - row == 4 ? 2 : min(count_ - row, 3);
        const auto tile = height == 3   ? score_keys<3, T>
                          : height == 2 ? score_keys<2, T>
                                        : score_keys<1, T>;
        tile(queries_ + row, {rows[at], rows.stride}, count - at, p_.width,
             {scores_[row] + at, scores_.stride}, next_keys, values);
      }
    }
  }

  // One step of a row's running softmax, in which `causal` leaves it the first `seen` keys.
  void weigh(Index row, Index count, Index seen, bool is_biased) {
    T* const scores = scores_[row];
    const V early_scale = splat<T>(p_.early_scale), before = largest_[row];
    V largest = before;
    for (Index at = 0; at < count; at += kW) {
      V score = with_bias(load(scores + at), early_scale, is_biased ? mask_.biases(row, at) : V{});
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
  const StridedRows<T> query_room_, sums_, scores_, weights_;
  T *const key_room_, *const value_room_;
  MaskBlock<T> mask_;
  Row rows_[kMostFewRows];
  const T* queries_[kMostFewRows];
  V largest_[kMostFewRows];  // The same in every lane.
  V totals_[kMostFewRows];   // Still to be summed across the lanes.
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
