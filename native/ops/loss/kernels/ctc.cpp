// Place i of a sequence has two states: the blank before label i, and that label. Each holds the
// logarithm of the probability of all paths that end there. At every step
//   merged[i] = blank[i] + label[i - 1]
//   blank[i]  = P(blank) merged[i]
//   label[i]  = P(label i) (label[i] + merged[i]), or blank[i] for merged[i] if label i repeats.
// Logarithms in double neither underflow nor drift, however long the sequence is.
//
// The gradient is the softmax, less the chance that a path is on that class at that step. Those
// chances flow back from the end, split as the terms of each sum above were.
#include "ops/common/kernels/copy.h"
#include "ops/common/kernels/prefetch.h"
#include "ops/loss/kernels/loss.h"
#include "ops/loss/kernels/softmax_rows.h"
#include "simd/maths.h"

namespace opsmith {
namespace {

using Wide = Vec<double>;
constexpr Index kW = kLanes<double>;
constexpr double kNever = -kInfinity<double>;

// log(exp(a) + exp(b)).
struct LogSum {
  Wide a, b, ratio;  // Of the smaller term to the larger.

  OPSMITH_INLINE LogSum(Wide a, Wide b)
      : a(a), b(b), ratio(exp_of_negative(a == b ? Wide{} : negative_magnitude(a - b))) {}

  OPSMITH_INLINE Wide value() const { return larger(a, b) + log1p_of_fraction(ratio); }
  OPSMITH_INLINE Wide share_of_a() const { return (a > b ? splat(1.0) : ratio) / (1 + ratio); }
};

class Lattice {
 public:
  Lattice(const CtcSequence& sequence, double* memory)
      : length_(sequence.length),
        stride_(ctc_row_size(length_)),
        width_(round_up(length_ + 1, kW)),
        blanks_(memory),
        labels_(memory + stride_),  // So labels_[-1] is a spare place of the blanks.
        repeats_(memory + 2 * stride_),
        emitted_(memory + 3 * stride_),
        passed_(memory + 4 * stride_),
        shares_(memory + Ctc<float>::kLatticeRows * stride_) {
    fill(memory, 4 * stride_, kNever);
    blanks_[0] = 0;
    for (Index i = 1; i < length_; ++i) {
      if (sequence.labels[i] == sequence.labels[i - 1]) repeats_[i] = 1;
    }
  }

  // Where the caller puts each label's log-probability, before a step.
  double* emitted() const { return emitted_; }

  // The shares are kept only for `retreat`.
  void advance(Index step, double emitted_blank, bool keeps_shares) const {
    double* const shares = shares_of(keeps_shares ? step : 0);
    for (Index i = 0; i < width_; i += kW) {
      const Wide blank = load(blanks_ + i);
      const LogSum merge(blank, load(labels_ + i - 1));
      const Wide merged = merge.value();
      store(blanks_ + i, merged + emitted_blank);
      store(passed_ + i, load(repeats_ + i) > 0 ? blank : merged);
      if (keeps_shares) store(shares + i, merge.share_of_a());
    }
    // Two short loops overlap their long chains of maths better than one does.
    for (Index i = 0; i < width_; i += kW) {
      const LogSum stay(load(labels_ + i), load(passed_ + i));
      store(labels_ + i, stay.value() + load(emitted_ + i));
      if (keeps_shares) store(shares + stride_ + i, stay.share_of_a());
    }
  }

  // Returns the log-probability of the whole sequence. The states then hold plain chances.
  double finish() const {
    const LogSum end(splat(blanks_[length_]), splat(labels_[length_ - 1]));
    const double on_blank = end.share_of_a()[0];
    fill(blanks_, 2 * stride_, 0.0);
    passed_[width_] = 0;
    blanks_[length_] = on_blank;
    labels_[length_ - 1] = 1 - on_blank;
    return end.value()[0];
  }

  const double* chances_of_labels() const { return labels_; }

  // Returns the chance of a blank at this step, and moves the chances to the step before.
  double retreat(Index step) const {
    const double* const shares = shares_of(step);
    Wide on_blanks{};
    for (Index i = 0; i < width_; i += kW) {
      const Wide blank = load(blanks_ + i), label = load(labels_ + i);
      const Wide stayed = label * load(shares + stride_ + i), entered = label - stayed;
      const auto repeats = load(repeats_ + i) > 0;
      const Wide merged = repeats ? blank : blank + entered, kept = merged * load(shares + i);
      store(blanks_ + i, repeats ? kept + entered : kept);
      store(labels_ + i, stayed);
      store(passed_ + i, merged - kept);
      on_blanks += blank;
    }
    for (Index i = 0; i < width_; i += kW) {
      store(labels_ + i, load(labels_ + i) + load(passed_ + i + 1));
    }
    return sum_of_lanes(on_blanks)[0];
  }

 private:
  double* shares_of(Index step) const { return shares_ + 2 * step * stride_; }

  const Index length_, stride_, width_;
  double *const blanks_, *const labels_, *const repeats_, *const emitted_;
  double* const passed_;  // What passes from one loop of a step to the other.
  double* const shares_;
};

// False if the call was cancelled.
template <class T>
bool run_sequence(const Ctc<T>& p, Index number, char* scratch, Index& unpolled) {
  const CtcSequence sequence = p.sequences[number];
  const auto offset = [&](Index step) { return (step * p.batch + number) * p.classes; };
  const auto is_cancelled = [&] {
    unpolled += p.classes + 16 * (sequence.length + kW);
    return unpolled > 1 << 20 && (unpolled = 0, cancelled());
  };
  Arena arena(scratch + kSoftmaxScratchBytes);
  T* const logarithms = arena.take<T>(p.classes);
  const Lattice lattice(sequence, arena.take<double>(0));

  for (Index step = 0; step < sequence.steps; ++step) {
    softmax_rows(p.x + offset(step), logarithms, 1, p.classes, true, scratch);
    // The steps lie a batch apart, which the CPU would not foresee.
    const Index next = offset(min(step + 1, sequence.steps - 1));
    prefetch_rows(p.x + next, 0, 1, min(p.classes, 256));
    for (Index i = 0; i < sequence.length; ++i) {
      lattice.emitted()[i] = logarithms[sequence.labels[i]];
    }
    if (p.dx) {
      const T grad = p.grad[number];
      map(logarithms, p.dx + offset(step), p.classes,
          [=](Vec<T> values) { return exp_of_negative(values) * grad; });
    }
    lattice.advance(step, logarithms[p.blank], p.dx);
    if (is_cancelled()) return false;
  }
  const double logarithm = lattice.finish();
  if (!p.dx) {
    p.losses[number] = 0 - logarithm;
    return true;
  }

  const Index used_steps = logarithm == kNever ? 0 : sequence.steps;
  const double grad = p.grad[number];
  for (Index step = p.steps - 1; step >= 0; --step) {
    T* const dx = p.dx + offset(step);
    if (step >= used_steps) {
      fill<T>(dx, p.classes, 0);
    } else {
      for (Index i = 0; i < sequence.length; ++i) {
        dx[sequence.labels[i]] -= grad * lattice.chances_of_labels()[i];
      }
      dx[p.blank] -= grad * lattice.retreat(step);
    }
    if (is_cancelled()) return false;
  }
  return true;
}

template <class T>
void ctc(const Ctc<T>& p, const Share& share) {
  for (Index number = share.begin, unpolled = 0; number < share.end; ++number) {
    if (!run_sequence(p, number, share.scratch, unpolled)) return;
  }
}

}  // namespace

OPSMITH_KERNEL(Ctc, ctc);

}  // namespace opsmith
