// Non-maximum suppression of many sets of boxes: filter by score, sort, and drop what overlaps.
#pragma once

#include <atomic>
#include <cmath>

#include "ops/boxes/kernels/overlap.h"
#include "ops/sort/plan.h"
#include "runtime/buffer.h"

namespace opsmith {

struct SelectionRule {
  double overlap_thresh;
  std::optional<double> valid_thresh;  // A candidate's score is above it, and is never NaN.
  std::optional<Index> background_id;
  bool across_classes;
  Index topk, most;  // Limits on the candidates and on the boxes kept. Negative for none.
  BoxFormat format;

  void check() const {
    require(!std::isnan(overlap_thresh), "overlap_thresh must be a number, got NaN");
    require(!std::isnan(valid_thresh.value_or(0)), "valid_thresh must be a number, got NaN");
  }
};

template <class T>
struct BoxSet {
  const T *boxes, *scores, *classes;  // `classes` may be null.
  Index box_step, step;               // The second is that of scores and classes.
};

// One thread's memory for sets of `count` boxes.
template <class T>
class Selector {
 public:
  static Index bytes_for(Index count) {
    constexpr Index kSlack = 4096;  // A shorter row may have a few more buckets.
    const Index lists = count * (2 * sizeof(Index) + sizeof(T));
    const Index room = max(plan(count).bytes + kSlack, Suppression<T>::room_for(count) * sizeof(T));
    return round_up(lists, 64) + room;
  }

  Selector(char* memory, Index count)
      : count_(count),
        numbers_(reinterpret_cast<Index*>(memory)),
        order_(numbers_ + count),
        scores_(reinterpret_cast<T*>(order_ + count)),
        room_(reinterpret_cast<T*>(round_up(reinterpret_cast<Index>(scores_ + count), 64))) {}

  // Returns how many boxes are kept. `kept()` then has their numbers, best first.
  Index select(Isa isa, const BoxSet<T>& set, const SelectionRule& rule, char* scratch) {
    Index count = filter(set, rule), kept = 0;
    if (count == 0) return 0;
    sort(isa, count, scratch);
    if (cancelled()) return 0;  // The order may be unfinished.
    if (rule.topk >= 0) count = min(count, rule.topk);
    for (Index i = 0; i < count; ++i) order_[i] = numbers_[order_[i]];
    const Suppression<T> problem{set.boxes,
                                 rule.across_classes ? nullptr : set.classes,
                                 set.box_step,
                                 set.step,
                                 rule.format,
                                 static_cast<T>(rule.overlap_thresh),
                                 order_,
                                 count,
                                 rule.most < 0 ? count : min(count, rule.most),
                                 room_,
                                 &kept};
    run_on(isa, problem, {{0, 1}, scratch});
    return kept;
  }

  const Index* kept() const { return order_; }

 private:
  using Key = std::make_signed_t<Unsigned<sizeof(T)>>;

  static SortPlan plan(Index count) {
    return plan_sort(SortMethod::kRadix, {1, count, count, sizeof(T), false, true, false}, 1, 1);
  }

  Index filter(const BoxSet<T> set, const SelectionRule& rule) {
    // Nothing is at most NaN or equal to it, so it stands for no limit and no background.
    const T lowest = static_cast<T>(rule.valid_thresh.value_or(NAN));
    const T background = rule.background_id ? static_cast<T>(*rule.background_id) : NAN;
    Index found = 0;
    for (Index i = 0, count = count_; i < count; ++i) {
      const T score = set.scores[i * set.step];
      const bool is_background = set.classes && set.classes[i * set.step] == background;
      scores_[found] = score;
      numbers_[found] = i;
      found += !(score <= lowest) & !std::isnan(score) & !is_background;
    }
    return found;
  }

  void sort(Isa isa, Index count, char* scratch) {
    const Index step = sizeof(T);
    Rows rows;
    list_rows({scores_, {&count, 1}, &step, kFloatDType<T>}, 0, rows);
    Sort<Key> problem{};
    problem.data = reinterpret_cast<const char*>(scores_);
    problem.rows = &rows;
    problem.count = problem.wanted = count;
    problem.step = problem.item_bytes = step;
    problem.inner = 1;
    problem.code = key_code<Key>(kFloatDType<T>, false);
    problem.indices = order_;
    problem.index_dtype = DType::kInt64;
    problem.plan = plan(count);
    problem.workspace = reinterpret_cast<char*>(room_);
    run_on(isa, problem, {{0, 1}, scratch});
  }

  Index count_;
  Index *numbers_, *order_;
  T *scores_, *room_;  // The room serves the sort, and then the suppression.
};

// Calls `deliver(i, numbers, kept)` with the selection from each `set_at(i)`.
template <class T, class SetAt, class Deliver>
void select_boxes(const Out& out, Index sets, Index count, const SelectionRule& rule, SetAt set_at,
                  Deliver deliver) {
  const double cost = 1.0 * sets * count * (40 + count / 32);
  const Index threads = min(sets, threads_for(cost)), bytes = Selector<T>::bytes_for(count);
  const Buffer memory(threads * bytes, "to select boxes");
  const Isa isa = active_isa;
  // Sets differ widely in their work, so each thread takes the next one that is left.
  std::atomic<Index> next{0};
  parallel_for(out.host, threads, cost, [&](const Share& share) {
    Selector<T> selector(memory.data() + share.begin * bytes, count);
    for (Index i; (i = next++) < sets && !cancelled();) {
      deliver(i, selector.kept(), selector.select(isa, set_at(i), rule, share.scratch));
    }
  });
}

}  // namespace opsmith
