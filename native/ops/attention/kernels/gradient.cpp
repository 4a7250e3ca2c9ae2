// With weights P = softmax(S) and a result R = P V, the gradient G of R gives
//   dV = P' G,   dS = P (G V' - sum(G R)),   dQ = scale dS K,   dK = scale dS' Q.
#include "ops/attention/kernels/gradient.h"

#include "ops/attention/kernels/panel.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace {

template <class T>
class GradientKernel {
 public:
  GradientKernel(const AttentionGradient<T>& p, Arena arena)
      : p_(p),
        scorer_(p, arena),
        query_rows_{take_columns<T>(arena, p.width), round_up(p.width, kW)},
        grad_rows_{take_columns<T>(arena, p.value_width), round_up(p.value_width, kW)},
        grads_(take_columns<T>(arena, p.value_width)),
        dqueries_(take_columns<T>(arena, p.width)),
        spare_weights_(take_columns<T>(arena, kKeyBlock)),
        dscores_(take_columns<T>(arena, kKeyBlock)),
        key_room_(take_block<T>(arena, p.width)),
        value_room_(take_block<T>(arena, p.value_width)) {
    panel_.queries = take_columns<T>(arena, p.width);
  }

  // False if the call was cancelled.
  bool run(Index number, Range rows, Range keys, bool is_last) {
    const Group group(p_, number);
    if (p_.dkey) dkeys_ = cleared(p_.dkey, number, keys, p_.width);
    if (p_.dvalue) dvalues_ = cleared(p_.dvalue, number, keys, p_.value_width);
    for (Index first = rows.begin; first < rows.end; first += kRows) {
      start(group, {first, min(first + kRows, rows.end)});
      fetcher_.clear();
      if (first + kRows < rows.end) {
        fetch_rows(group, {first + kRows, min(first + 2 * kRows, rows.end)});
        const Index next = max(keys.begin, panel_.most_keys);
        group.fetch_keys_and_values({next, min(next + kKeyBlock, keys.end)}, fetcher_);
      } else if (!is_last && number + 1 < p_.batch * p_.key_heads) {
        const Group next(p_, number + 1);
        fetch_rows(next, {0, min(kRows, size(rows))});
        next.fetch_keys_and_values({0, min(kKeyBlock, p_.keys)}, fetcher_);
      }
      for (Index begin = keys.begin; begin < min(keys.end, panel_.most_keys); begin += kKeyBlock) {
        panel_.for_visible_parts({begin, min(begin + kKeyBlock, keys.end)},
                                 [&](Range part, Range lanes) { add_keys(group, part, lanes); });
        work_ += p_.width + p_.value_width + 16;
        if (work_ > 1 << 14 && (work_ = 0, cancelled())) return false;
      }
      if (p_.dquery) finish_queries(group);
    }
    return true;
  }

 private:
  using V = Vec<T>;
  static constexpr Index kW = kLanes<T>, kRows = kPanelRows<T>;

  StridedRows<T> cleared(T* all, Index group, Range keys, Index width) const {
    const StridedRows<T> rows{all + group * p_.keys * width, width};
    fill<T>(rows[keys.begin], size(keys) * width, 0);
    return rows;
  }

  void fetch_rows(const Group& group, Range rows) {
    const Index bytes = p_.value_width * sizeof(T);
    group.for_first_heads(rows, [&](Row row, Index tokens) {
      group.fetch_queries(row, tokens, fetcher_);
      fetcher_.add(p_.grad + group.number(row) * p_.value_width, bytes, tokens, bytes);
      fetcher_.add(p_.result + group.number(row) * p_.value_width, bytes, tokens, bytes);
    });
  }

  void start(const Group& group, Range rows) {
    panel_.start(p_, group, rows, key_room_);
    for (Index i = 0; i < panel_.count; ++i) {
      const Index number = group.number(panel_.rows[i]);
      const T* const grad = p_.grad + number * p_.value_width;
      for (Index at = 0; at < p_.value_width; at += kW) {
        store(grad_rows_[i] + at, load_up_to(grad + at, p_.value_width - at));
      }
      largest_[i] = p_.statistics[number].largest, inverses_[i] = p_.statistics[number].total;
      if (p_.dmask) dmask_rows_[i] = p_.dmask + row_offset(*p_.dmask_rows, number);
      if (!p_.dkey) continue;
      read_tokens(p_.query, group.query(panel_.rows[i]), 1, p_.width, query_rows_[i], true);
    }
    for (Index i = panel_.count; i < panel_.lanes; ++i) largest_[i] = inverses_[i] = 0;
    map(inverses_, inverses_, panel_.lanes, [](V total) { return total == 0 ? V{} : 1 / total; });
    rows_to_lanes(panel_.count, p_.value_width, grads_, [&](Index i) { return grad_rows_[i]; });
    find_means(group);
    if (p_.dquery) fill<T>(dqueries_, round_up(p_.width, kW) * kRows, 0);
    has_finite_rows_ =
        !(p_.is_causal || p_.mask.memory) ||
        (are_finite<T>({grad_rows_.first, grad_rows_.stride}, panel_.count, p_.value_width) &&
         (!p_.dkey ||
          are_finite<T>({query_rows_.first, query_rows_.stride}, panel_.count, p_.width)));
  }

  // Summed as G V' is, so that the two cancel exactly in a row that gives one key all its weight.
  void find_means(const Group& group) {
    T* const results = value_room_;
    rows_to_lanes(panel_.count, p_.value_width, results, [&](Index i) {
      return p_.result + group.number(panel_.rows[i]) * p_.value_width;
    });
    for (Index lane = 0; lane < panel_.lanes; lane += kW) {
      V sum{};
      for (Index at = lane; at < p_.value_width * kRows; at += kRows) {
        sum = fma(load(results + at), load(grads_ + at), sum);
      }
      store(means_ + lane, sum);
    }
  }

  void add_keys(const Group& group, Range keys, Range lanes) {
    const Index count = size(keys);
    const auto key_rows = read_tokens(p_.key, group.key(keys.begin), count, p_.width, key_room_);
    const Sight sight = scorer_.score(group, panel_, keys, lanes, key_rows, fetcher_);
    if (sight == Sight::kNone) return;
    const bool may_leak =
        sight == Sight::kSome &&
        !(has_finite_rows_ && (!p_.dquery || are_finite(key_rows, count, p_.width)));
    const T* const kept_scores = may_leak ? scorer_.scores().first : nullptr;
    T* const weights = may_leak ? spare_weights_ : scorer_.scores().first;

    if (p_.dquery || p_.dkey || p_.dmask) {
      const auto values =
          read_tokens(p_.value, group.value(keys.begin), count, p_.value_width, value_room_);
      multiply_block<T>({count,
                         size(lanes),
                         p_.value_width,
                         values.first,
                         values.stride,
                         1,
                         {grads_ + lanes.begin, kRows},
                         {dscores_, kRows}},
                        fetcher_);
    } else {
      fill<T>(dscores_, count * kRows, 0);
    }
    differentiate_softmax(count, lanes, weights);

    if (p_.dvalue) add_to_keys(dvalues_, keys, lanes, weights, grad_rows_, kept_scores);
    if (p_.dkey) add_to_keys(dkeys_, keys, lanes, dscores_, query_rows_, kept_scores);
    if (p_.dquery) {
      add_weighted_rows<T>(key_rows, count, p_.width, dscores_, lanes, dqueries_, nullptr,
                           kept_scores, fetcher_);
    }
    if (p_.dmask) add_to_mask(keys, lanes);
  }

  // Turns the scores into weights, and the weights' gradients into those of the scores.
  void differentiate_softmax(Index count, Range lanes, T* weights) {
    const Exponential<T> exponential(p_);
    const V scale = splat<T>(p_.dmask ? 1 : p_.early_scale * p_.late_scale);
    const T* const scores = scorer_.scores().first;
    T* const dscores = dscores_;
    for (Index lane = lanes.begin; lane < lanes.end; lane += kW) {
      const V largest = load(largest_ + lane), inverse = load(inverses_ + lane);
      const V mean = load(means_ + lane);
      fetcher_.fetch(512);
#pragma GCC unroll 2
      for (Index key = 0, at = lane - lanes.begin; key < count; ++key, at += kRows) {
        const V score = load(scores + at), weight = exponential(score, largest) * inverse;
        const V dscore = weight * (load(dscores + at) - mean) * scale;
        store(weights + at, score != kHidden<T> ? weight : V{});
        store(dscores + at, score != kHidden<T> ? dscore : V{});
      }
    }
  }

  // Adds to each key's sums the panel's rows, weighted. Those that `scores` hide are left out.
  void add_to_keys(StridedRows<T> sums, Range keys, Range lanes, const T* weights,
                   StridedRows<T> rows, const T* scores) {
    const BlockProduct<T> product{
        size(keys), sums.stride, panel_.count - lanes.begin,       weights,
        kRows,      1,           {rows[lanes.begin], rows.stride}, {sums[keys.begin], sums.stride},
        true};
    if (!scores) return multiply_block(product, fetcher_);
    add_visible_terms(product, [&](Index key, Index row, Index) {
      return splat(scores[key * kRows + row]) == kHidden<T>;
    });
  }

  void add_to_mask(Range keys, Range lanes) {
    const Index count = size(keys), rows = panel_.count - lanes.begin;
    const StridedRows<T> by_row{spare_weights_, kKeyBlock};
    transpose(dscores_, kRows, count, rows, by_row.first, by_row.stride, true);
    for (Index i = 0; i < rows; ++i) {
      T* const sums = dmask_rows_[lanes.begin + i] + keys.begin;
      for (Index at = 0; at < count; at += kW) {
        store_up_to(sums + at, load_up_to(sums + at, count - at) + load(by_row[i] + at),
                    count - at);
      }
    }
  }

  void finish_queries(const Group& group) const {
    T ones[kRows];
    fill<T>(ones, kRows, 1);
    lanes_to_rows(panel_.count, p_.width, dqueries_, ones,
                  [&](Index i) { return p_.dquery + group.number(panel_.rows[i]) * p_.width; });
  }

  const AttentionGradient<T>& p_;
  Scorer<T> scorer_;
  // The panel's queries and gradients, a row each. The arrays after them have a lane for each.
  const StridedRows<T> query_rows_, grad_rows_;
  T *const grads_, *const dqueries_, *const spare_weights_, *const dscores_;
  T *const key_room_, *const value_room_;
  StridedRows<T> dkeys_{}, dvalues_{};
  Panel<T> panel_;
  T largest_[kRows], inverses_[kRows];
  T means_[kRows];  // Of the weights' gradients, under the weights: sum(G R).
  T* dmask_rows_[kRows];
  bool has_finite_rows_ = true;
  Fetcher fetcher_;
  Index work_ = 0;
};

template <class T>
void differentiate(const AttentionGradient<T>& p, const Share& share) {
  GradientKernel<T> kernel(p, Arena(share.scratch));
  const Index parts = p.row_parts * p.key_parts;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Range rows = split(p.queries * p.group_heads, p.row_parts, unit % p.row_parts, kUnitRows);
    const Range keys = split(p.keys, p.key_parts, unit % p.key_parts, kKeyBlock);
    const Range groups =
        p.dmask ? Range{0, p.batch * p.key_heads} : Range{unit / parts, unit / parts + 1};
    for (Index group = groups.begin; group < groups.end; ++group) {
      if (!kernel.run(group, rows, keys, parts > 1 || unit + 1 == share.end)) return;
    }
  }
}

}  // namespace
}  // namespace OPSMITH_ISA

OPSMITH_KERNEL(AttentionGradient, differentiate);

}  // namespace opsmith
