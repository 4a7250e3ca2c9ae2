// Attention for many rows: a few panels at a time pass over the keys together.
#include "ops/attention/kernels/panel.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace {

template <class T>
struct RunningPanel : Panel<T> {
  T largest[kPanelRows<T>], total[kPanelRows<T>];
  T* sums;
};

// Consecutive units that have the same group and the same piece of its keys.
struct Pass {
  Index units, group, piece;
  Range rows, keys;
};

template <class T>
class PanelKernel {
 public:
  PanelKernel(const AttentionByPanels<T>& p, Arena arena, Index units) : p_(p), scorer_(p, arena) {
    key_room_ = take_block<T>(arena, p.width);
    value_room_ = take_block<T>(arena, p.value_width);
    spare_weights_ = take_columns<T>(arena, kKeyBlock);
    const Index count = min(units, p.units_together) * kUnitRows / kPanelRows<T>;
    panels_ = arena.take<RunningPanel<T>>(count);
    for (Index i = 0; i < count; ++i) {
      panels_[i].queries = take_columns<T>(arena, p.width);
      panels_[i].sums = take_columns<T>(arena, p.value_width);
    }
  }

  void run(Range units) {
    for (Pass pass = first_pass(units), next; pass.units > 0; pass = next) {
      units.begin += pass.units;
      next = first_pass(units);
      if (!attend(pass, next)) return;
    }
  }

 private:
  using V = Vec<T>;
  static constexpr Index kW = kLanes<T>, kRows = kPanelRows<T>;

  Pass first_pass(Range units) const {
    if (size(units) == 0) return {};
    const Index rows = p_.queries * p_.group_heads, each = ceil_div(rows, kUnitRows);
    const Index first = units.begin % each, outer = units.begin / each, piece = outer % p_.pieces;
    const Index count = even_block(min(size(units), each - first), p_.units_together);
    return {count,
            outer / p_.pieces,
            piece,
            {first * kUnitRows, min((first + count) * kUnitRows, rows)},
            {piece * p_.piece_keys, min((piece + 1) * p_.piece_keys, p_.keys)}};
  }

  // False if the call was cancelled.
  bool attend(const Pass& pass, const Pass& next) {
    const Group group(p_, pass.group);
    const Index count = ceil_div(size(pass.rows), kRows);
    for (Index i = 0; i < count; ++i) {
      const Index first = pass.rows.begin + i * kRows;
      start(panels_[i], group, {first, min(first + kRows, pass.rows.end)});
    }
    fetcher_.clear();
    const Index end = min(pass.keys.end, panels_[count - 1].most_keys);
    for (Index begin = pass.keys.begin; begin < end; begin += kKeyBlock) {
      const Range block{begin, min(begin + kKeyBlock, end)};
      group.fetch_keys_and_values({block.end, min(block.end + kKeyBlock, end)}, fetcher_);
      if (block.end + kKeyBlock >= end && (block.end < end || begin == pass.keys.begin)) {
        fetch_between(group, pass, next);
      }
      add_block(group, count, scorer_.trimmed(group, panels_[0], block));
      // A share is short enough to wait for, unless a single unit is long.
      work_ += size(pass.rows) * (p_.width + p_.value_width + 16);
      if (work_ > 1 << 21 && (work_ = 0, cancelled())) return false;
    }
    for (Index i = 0; i < count; ++i) finish(panels_[i], group, pass.piece);
    return true;
  }

  void add_block(const Group& group, Index panels, Range block) {
    if (size(block) == 0) return;
    const auto keys = read_tokens(p_.key, group.key(block.begin), size(block), p_.width, key_room_);
    // Values are read a column at a time. Rows that lie far apart, as in a fused projection, fall
    // into few sets of the L1 cache and evict each other, so a copy that many panels share pays.
    const bool gathers = panels * kRows >= 3 * kUnitRows &&
                         p_.value.token_step > 2 * p_.value_width * Index{sizeof(T)};
    const auto values = read_tokens(p_.value, group.value(block.begin), size(block), p_.value_width,
                                    value_room_, gathers);
    for (RunningPanel<T>* panel = panels_; panel < panels_ + panels; ++panel) {
      panel->for_visible_parts(block, [&](Range part, Range lanes) {
        const Index skipped = part.begin - block.begin;
        add_keys(group, *panel, part, lanes, {keys[skipped], keys.stride},
                 {values[skipped], values.stride});
      });
    }
  }

  // What the end of one pass writes, and the start of the next reads.
  void fetch_between(const Group& group, const Pass& pass, const Pass& next) {
    group.for_first_heads(pass.rows, [&](Row row, Index tokens) {
      fetcher_.add(group.result(p_, row, pass.piece), p_.result_token_step * sizeof(T), tokens,
                   p_.value_width * sizeof(T));
    });
    if (next.units == 0) return;
    const Group upcoming(p_, next.group);
    upcoming.for_first_heads(
        next.rows, [&](Row row, Index tokens) { upcoming.fetch_queries(row, tokens, fetcher_); });
    upcoming.fetch_keys_and_values(
        {next.keys.begin, min(next.keys.begin + kKeyBlock, next.keys.end)}, fetcher_);
  }

  void start(RunningPanel<T>& panel, const Group& group, Range rows) {
    panel.start(p_, group, rows, key_room_);
    fill(panel.largest, kRows, kNoScore<T>);
    fill<T>(panel.total, kRows, 0);
    fill<T>(panel.sums, round_up(p_.value_width, kW) * kRows, 0);
  }

  void add_keys(const Group& group, RunningPanel<T>& panel, Range keys, Range lanes,
                StridedRows<const T> key_rows, StridedRows<const T> value_rows) {
    const Sight sight = scorer_.score(group, panel, keys, lanes, key_rows, fetcher_);
    if (sight == Sight::kNone) return;
    const Index count = size(keys);
    const bool may_leak = sight == Sight::kSome && !are_finite(value_rows, count, p_.value_width);
    T* const scores = scorer_.scores().first;
    T* const weights = may_leak ? spare_weights_ : scores;
    T corrections[kRows];
    for (Index at = 0; at < size(lanes); at += kW) {
      const Index lane = lanes.begin + at;
      store(corrections + at,
            weigh(scores + at, count, weights + at, panel.largest + lane, panel.total + lane));
    }
    add_weighted_rows(value_rows, count, p_.value_width, weights, lanes, panel.sums, corrections,
                      may_leak ? scores : nullptr, fetcher_);
  }

  // One step of the running softmax, for a vector of rows. Returns the factor for their old sums.
  V weigh(const T* scores, Index count, T* weights, T* running_largest, T* running_total) {
    constexpr Index kChains = 8;
    const Index whole = count / kChains * kChains;
    const V before = load(running_largest);
    V chains[kChains];
    OPSMITH_UNROLL
    for (V& chain : chains) chain = before;
    for (Index key = 0; key < whole; key += kChains) {
      OPSMITH_UNROLL
      for (int i = 0; i < kChains; ++i) {
        chains[i] = larger(load(scores + (key + i) * kRows), chains[i]);
      }
    }
    for (Index key = whole; key < count; ++key) {
      chains[0] = larger(load(scores + key * kRows), chains[0]);
    }
    OPSMITH_UNROLL
    for (int i = kChains - 1; i > 0; --i)
      chains[(i - 1) / 2] = larger(chains[i], chains[(i - 1) / 2]);
    const V largest = chains[0];

    const Exponential<T> exponential(p_);
    V total{};
    const auto weigh_keys = [&](Index key, Index given) __attribute__((always_inline)) {
      OPSMITH_UNROLL
      for (int i = 0; i < kChains; ++i) {
        chains[i] = i < given ? exponential(load(scores + (key + i) * kRows), largest) : V{};
      }
      OPSMITH_UNROLL
      for (int i = 0; i < kChains; ++i) {
        if (i < given) store(weights + (key + i) * kRows, chains[i]);
      }
      OPSMITH_UNROLL
      for (int i = kChains - 1; i > 0; --i) chains[(i - 1) / 2] += chains[i];
      total += chains[0];
    };
    for (Index key = 0; key < whole; key += kChains) {
      fetcher_.fetch(256);
      weigh_keys(key, kChains);
    }
    // In the same order, so that the total is the same whether hidden keys are trimmed or not.
    if (whole < count) weigh_keys(whole, count - whole);
    const V correction = exponential(before, largest);
    store(running_largest, largest);
    store(running_total, fma(load(running_total), correction, total));
    return correction;
  }

  void finish(const RunningPanel<T>& panel, const Group& group, Index piece) const {
    T factors[kRows];
    map(panel.total, factors, panel.lanes, [](V total) { return total == 0 ? V{} : 1 / total; });
    lanes_to_rows(panel.count, p_.value_width, panel.sums, factors,
                  [&](Index i) { return group.result(p_, panel.rows[i], piece); });
    for (Index i = 0; p_.statistics && i < panel.count; ++i) {
      p_.statistics[group.number(panel.rows[i], piece)] = {panel.largest[i], panel.total[i]};
    }
  }

  const AttentionByPanels<T>& p_;
  Scorer<T> scorer_;
  T *key_room_, *value_room_, *spare_weights_;
  RunningPanel<T>* panels_;
  Fetcher fetcher_;
  Index work_ = 0;
};

template <class T>
void attend_by_panels(const AttentionByPanels<T>& p, const Share& share) {
  PanelKernel<T>(p, Arena(share.scratch), size(share)).run(share);
}

}  // namespace
}  // namespace OPSMITH_ISA

OPSMITH_KERNEL(AttentionByPanels, attend_by_panels);

}  // namespace opsmith
