#include "ops/convolution/kernels/pixel_lanes.h"

#include "ops/convolution/kernels/patch.h"
#include "ops/matrix/kernels/gemm.h"

namespace opsmith {
namespace {

// The offsets of one product's factors, from a position's cell and from a filter's first weight.
struct Term {
  Index cell, weight;
};

// Some channels' part in one phase of the output.
template <class T>
struct Sum {
  const T *cells, *weights;
  T* sums;
  const Term *terms, *terms_end;
  const Index *vectors,
      *vectors_end;             // Each one's first position. The last is repeated after them.
  Index weight_step, sum_step;  // From one filter to the next.
  bool accumulate;
};

constexpr int kMostVectors = 4;

template <int kFilters, class T>
[[gnu::noinline]] void sum_filters(const Sum<T>& s, Index first, Index count) {
  if constexpr (kFilters > 1) {
    if (count < kFilters) return sum_filters<kFilters - 1>(s, first, count);
  }
  constexpr int kVectors = kFilters <= 2 ? kMostVectors : kNV;
  for (const Index* at = s.vectors; at < s.vectors_end; at += kVectors) {
    Vec<T> totals[kFilters][kVectors] = {};
    const T *cells[kVectors], *weights[kFilters];
    OPSMITH_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      cells[j] = s.cells + at[j];
      asm("" : "+r"(cells[j]));  // A pointer each, not a sum of offsets in every step.
    }
    OPSMITH_UNROLL
    for (int i = 0; i < kFilters; ++i) {
      weights[i] = s.weights + (first + i) * s.weight_step;
      asm("" : "+r"(weights[i]));
    }
    for (const Term* term = s.terms; term != s.terms_end; ++term) {
      Vec<T> values[kVectors];
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) values[j] = in_register(load(cells[j] + term->cell));
      OPSMITH_UNROLL
      for (int i = 0; i < kFilters; ++i) {
        const Vec<T> weight = splat(weights[i][term->weight]);
        OPSMITH_UNROLL
        for (int j = 0; j < kVectors; ++j) totals[i][j] = fma(weight, values[j], totals[i][j]);
      }
    }
    T* sums = s.sums + first * s.sum_step + (at - s.vectors) * kLanes<T>;
    OPSMITH_UNROLL
    for (int i = 0; i < kFilters; ++i, sums += s.sum_step) {
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        T* const sum = sums + j * kLanes<T>;
        store(sum, s.accumulate ? load(sum) + totals[i][j] : totals[i][j]);
      }
    }
  }
}

// Values that are a stride apart in the input or the output, and side by side in the scratch
// memory.
struct Run {
  Index outside, inside, count;
};

// One axis of a box.
struct Axis : PhasedAxis {
  WindowAxis window;
  Range box, under;
  Index pitch;

  Axis(const WindowAxis& a, bool transposed, Range box)
      : PhasedAxis(phased(a, transposed)),
        window(a),
        box(box),
        under(cells_under(*this, box)),
        pitch(pitch_of(*this, box)) {}

  Index quotient(Index tap) const { return floor_div(position(window, 0, tap), window.stride); }
  Index remainder(Index tap) const {
    return position(window, 0, tap) - quotient(tap) * window.stride;
  }
};

template <class T>
class Block {
 public:
  Block(const PixelLanes<T>& p, const Box& box, Arena arena)
      : p_(p),
        images_(box.n),
        d_(p.window.d, p.transposed, box.d),
        h_(p.window.h, p.transposed, box.h),
        w_(p.window.w, p.transposed, box.w),
        in_(grid_of(p.transposed ? all_windows(p.batch, p.window) : all_pixels(p.batch, p.window),
                    p.groups * p.channels, p.channels_last)),
        out_(grid_of(p.transposed ? all_pixels(p.batch, p.window) : all_windows(p.batch, p.window),
                     p.groups * p.filters, p.channels_last)),
        groups_(groups_together(p)),
        together_(channels_together(p)),
        taps_(tap_count(p.window)),
        input_phases_(d_.input_phases * h_.input_phases * w_.input_phases),
        output_phases_(d_.output_phases * h_.output_phases * w_.output_phases),
        plane_(padded_stride<T>(
            cell(size(box.n) - 1, size(d_.under) - 1, size(h_.under) - 1, size(w_.under)))),
        channel_step_(input_phases_ * plane_),
        weight_(p.transposed ? p.filters : p.channels, taps_, p.channels_last) {
    const Index rows = volume(box) / size(box.w);
    Index* const row_sums = arena.take<Index>(rows);
    vectors_ = arena.take<Index>(rows * ceil_div(size(box.w), kW) + kMostVectors);
    place_vectors(row_sums);
    sum_step_ = padded_stride<T>(round_up(vector_count_, kMostVectors) * kW);
    phase_ends_ = arena.take<Index>(output_phases_ + 1);
    terms_ = arena.take<Term>(together_ * taps_);
    list_terms();
    reads_ = arena.take<Run>(0);
    list_reads();
    arena.take<Run>(reads_end_ - reads_);
    writes_ = arena.take<Run>(rows * output_phases_);
    list_writes(row_sums);
    sums_ = arena.take<T>(output_phases_ * groups_ * p.filters * sum_step_);
    cells_ = arena.take<T>(groups_ * together_ * channel_step_);
    // The padding stays as it is from one copy to the next.
    fill<T>(cells_, groups_ * together_ * channel_step_, 0);
  }

  bool run(Range groups) const {
    for (Index c = 0; c < p_.channels; c += together_) {
      const Range channels{c, min(c + together_, p_.channels)};
      // If there are several groups, these are all of their channels.
      read(p_.x + (groups.begin * p_.channels + c) * in_.channel, size(groups) * size(channels));
      for (Index i = 0; i < size(groups); ++i) add_group(groups.begin + i, i, channels);
      if (c && cancelled()) return false;
    }
    const Index first = groups.begin * p_.filters;
    write(from_filter(p_.epilogue, first), p_.y + first * out_.channel, size(groups) * p_.filters);
    return true;
  }

 private:
  static constexpr Index kW = kLanes<T>;
  // With fewer channels than this, single values move quicker than transposed squares.
  static constexpr Index kWorthTransposing = kW / 4 + 1;

  // `place` is the group's among those that were copied together.
  void add_group(Index group, Index place, Range channels) const {
    const T* const weights = p_.weight + group * p_.channels * p_.filters * taps_;
    for (Index phase = 0; phase < output_phases_; ++phase) {
      const Term* const terms = terms_ + phase_ends_[phase] * together_;
      const Index count = (phase_ends_[phase + 1] - phase_ends_[phase]) * size(channels);
      if (channels.begin && !count) continue;
      const Sum<T> sum{cells_ + place * together_ * channel_step_,
                       weights + channels.begin * weight_of_channel(),
                       sums_ + (phase * groups_ + place) * p_.filters * sum_step_,
                       terms,
                       terms + count,
                       vectors_,
                       vectors_ + vector_count_,
                       p_.transposed ? weight_.channel : weight_.image,
                       sum_step_,
                       channels.begin > 0};
      const Index tiles = ceil_div(p_.filters, kMR);
      for (Index tile = 0, first = 0; tile < tiles; ++tile) {
        const int filters = ceil_div(p_.filters - first, tiles - tile);
        sum_filters<kMR>(sum, first, filters);
        first += filters;
      }
    }
  }

  Index cell(Index n, Index d, Index h, Index w) const {
    return ((n * d_.pitch + d) * h_.pitch + h) * w_.pitch + w;
  }
  Index weight_of_channel() const { return p_.transposed ? weight_.image : weight_.channel; }
  Index input_stride(const Axis& a) const { return p_.transposed ? 1 : a.window.stride; }

  // Covers the positions with vectors, which run on from one row into the next.
  void place_vectors(Index* row_sums) {
    Index count = 0, covered = 0;
    const Box box{{0, size(images_)}, {0, size(d_.box)}, {0, size(h_.box)}, {0, size(w_.box)}};
    for_each_row(box, [&](Index n, Point row) {
      const Index first = cell(n, row.d, row.h, 0);
      covered = max(covered, first);
      *row_sums++ = count * kW - (covered - first);
      for (; covered < first + size(box.w); covered += kW) vectors_[count++] = covered;
    });
    vector_count_ = count;
    for (int i = 0; i < kMostVectors; ++i) vectors_[count + i] = vectors_[count - 1];
  }

  // Fills terms_, which is [phase of the output][channel][the phase's taps].
  void list_terms() {
    const auto phase_of = [&](Point tap) {
      if (!p_.transposed) return Index{0};
      return (d_.remainder(tap.d) * h_.output_phases + h_.remainder(tap.h)) * w_.output_phases +
             w_.remainder(tap.w);
    };
    const auto shift = [&](const Axis& a, Index tap) {
      return (p_.transposed ? -a.quotient(tap) : a.quotient(tap)) - a.least_shift;
    };
    // A counting sort, after which each phase's start has moved on to its end.
    Index* const starts = phase_ends_ + 1;
    for (Index i = 0; i <= output_phases_; ++i) phase_ends_[i] = 0;
    Point tap{};
    for (Index t = 0; t < taps_; ++t, next_tap(p_.window, tap)) ++starts[phase_of(tap)];
    for (Index i = 0, total = 0; i < output_phases_; ++i) {
      const Index count = starts[i];
      starts[i] = total;
      total += count;
    }
    for (Index t = 0; t < taps_; ++t, next_tap(p_.window, tap)) {
      const Index plane =
          (tap.d % d_.input_phases * h_.input_phases + tap.h % h_.input_phases) * w_.input_phases +
          tap.w % w_.input_phases;
      terms_[starts[phase_of(tap)]++] = {
          plane * plane_ + cell(0, shift(d_, tap.d), shift(h_, tap.h), shift(w_, tap.w)),
          t * weight_.pixel};
    }
    // Spreads them out in place, and so from the end.
    for (Index phase = output_phases_; phase-- > 0;) {
      const Index first = phase_ends_[phase], count = phase_ends_[phase + 1] - first;
      for (Index c = together_; c-- > 0;) {
        for (Index i = count; i-- > 0;) {
          const Term term = terms_[first + i];
          terms_[first * together_ + c * count + i] = {term.cell + c * channel_step_,
                                                       term.weight + c * weight_of_channel()};
        }
      }
    }
  }

  // The cells of a phase that the input has, and the pixel of the box's first cell.
  struct Source {
    Range cells;
    Index first;
  };

  Source source(const Axis& a, Index phase, Range pixels) const {
    const Index first = a.under.begin * input_stride(a) + (p_.transposed ? 0 : a.remainder(phase));
    return {inside(first, input_stride(a), pixels.end, size(a.under)), first};
  }

  void list_reads() {
    Run* run = reads_;
    for (Index phase = 0; phase < input_phases_; ++phase) {
      const Index row = phase / w_.input_phases;
      const Source d = source(d_, row / h_.input_phases, in_.box.d),
                   h = source(h_, row % h_.input_phases, in_.box.h),
                   w = source(w_, phase % w_.input_phases, in_.box.w);
      for_each_row({images_, d.cells, h.cells, w.cells}, [&](Index n, Point at) {
        const Point pixel{d.first + at.d * input_stride(d_), h.first + at.h * input_stride(h_),
                          w.first + at.w * input_stride(w_)};
        *run++ = {offset(in_, n, pixel), phase * plane_ + cell(n - images_.begin, at.d, at.h, at.w),
                  size(w.cells)};
      });
    }
    reads_end_ = run;
  }

  void list_writes(const Index* row_sums) {
    Run* run = writes_;
    const Index phases = w_.output_phases;
    for_each_row({images_, d_.box, h_.box, w_.box}, [&](Index n, Point at) {
      const Index first_sum = *row_sums++;
      Index sums = first_sum;
      for (Index d = at.d * d_.output_phases; d < (at.d + 1) * d_.output_phases; ++d) {
        for (Index h = at.h * h_.output_phases; h < (at.h + 1) * h_.output_phases; ++h) {
          for (Index w = at.w * phases; w < (at.w + 1) * phases;
               ++w, sums += groups_ * p_.filters * sum_step_) {
            if (d >= out_.box.d.end || h >= out_.box.h.end || w >= out_.box.w.end) continue;
            const bool is_cut = w + (size(w_.box) - 1) * phases >= out_.box.w.end;
            *run++ = {offset(out_, n, {d, h, w}), sums, size(w_.box) - is_cut};
          }
        }
      }
    });
    writes_end_ = run;
  }

  [[gnu::noinline]] void read(const T* x, Index channels) const {
    const Index step = input_stride(w_) * in_.w;
    if (p_.channels_last && channels >= kWorthTransposing) {
      for (const Run* run = reads_; run != reads_end_; ++run) {
        // The next channels, or those of the next group.
        for (Index i = 0; i < run->count; ++i)
          prefetch_far(x + run->outside + i * step + 2 * channels - 1);
        transpose(x + run->outside, step, run->count, channels, cells_ + run->inside,
                  channel_step_);
      }
      return;
    }
    const auto copy_runs = [&](auto copy_run) {
      for (Index c = 0; c < channels; ++c, x += in_.channel) {
        T* const cells = cells_ + c * channel_step_;
        const Index next = p_.channels_last ? 0 : in_.channel;
        for (const Run *run = reads_, *end = reads_end_; run != end; ++run) {
          copy_run(x + run->outside, run->count, cells + run->inside, next);
        }
      }
    };
    if (step == 1) return copy_runs(copy_strided<1>);
    if (step == 2) return copy_runs(copy_strided<2>);
    if (step == 3) return copy_runs(copy_strided<3>);
    if (step == 4) return copy_runs(copy_strided<4>);
    copy_runs([step](const T* from, Index count, T* to, Index) {
      for (Index i = 0; i < count; ++i) to[i] = from[i * step];
    });
  }

  // Of three vectors: every third lane of the first two, and then of the last.
  template <int kPart>
  struct EveryThird {
    static constexpr int source(int i, int lanes) {
      return kPart == 0 ? 3 * i % (2 * lanes) : 3 * i < 2 * lanes ? i : 3 * i - lanes;
    }
  };

  // It fetches the same run of the `next` plane meanwhile.
  template <int kStep>
  static constexpr auto copy_strided = [](const T* from, Index count, T* to, Index next) {
    for (; count > 0; count -= kW, from += kStep * kW, to += kW) {
      Vec<T> v[kStep];
      OPSMITH_UNROLL
      for (int i = 0; i < kStep; ++i) {
        prefetch_far(from + i * kW + next);
        v[i] = count > kW
                   ? load(from + i * kW)
                   : load_first(from + i * kW, clamp((count - 1) * kStep + 1 - i * kW, 0, kW));
      }
      if constexpr (kStep == 3)
        v[0] = shuffle<EveryThird<1>>(shuffle<EveryThird<0>>(v[0], v[1]), v[2]);
      if constexpr (kStep % 2 == 0) v[0] = every_other<0>(v[0], v[1]);
      if constexpr (kStep == 4) v[0] = every_other<0>(v[0], every_other<0>(v[2], v[3]));
      store_up_to(to, v[0], count);
    }
  };

  [[gnu::noinline]] void write(Epilogue<T> epilogue, T* y, Index filters) const {
    const Index step = w_.output_phases * out_.w;
    if (p_.channels_last && filters >= kWorthTransposing) {
      for (const Run* run = writes_; run != writes_end_; ++run) {
        finish_transposed<Along::kFilters>(epilogue, 0, sums_ + run->inside, sum_step_, filters,
                                           run->count, y + run->outside, step);
      }
      return;
    }
    for (Index f = 0; f < filters; ++f, y += out_.channel) {
      for (const Run *run = writes_, *end = writes_end_; run != end; ++run) {
        T* const sums = sums_ + f * sum_step_ + run->inside;
        T* const target = y + run->outside;
        if (step == 1) {
          finish_run<Along::kPixels>(epilogue, f, sums, run->count, target);
          continue;
        }
        const Index count = run->count;
        if (!epilogue.residual_offset) {
          finish_run<Along::kPixels>(epilogue, f, sums, count, sums);
          for (Index i = 0; i < count; ++i) target[i * step] = sums[i];
          continue;
        }
        const Finisher<T> finisher(epilogue, Along::kPixels, f);
        for (Index i = 0; i < count; ++i) {
          target[i * step] = finisher(splat(sums[i]), target + i * step, 1)[0];
        }
      }
    }
  }

  const PixelLanes<T>& p_;
  const Range images_;
  const Axis d_, h_, w_;
  const Grid in_, out_;
  const Index groups_, together_, taps_, input_phases_, output_phases_;
  const Index plane_, channel_step_;  // In cells_, from one phase and one channel to the next.
  const Steps weight_;
  Index vector_count_, sum_step_;
  Index *vectors_, *phase_ends_;
  Term* terms_;
  Run *reads_, *reads_end_, *writes_, *writes_end_;
  T* cells_;  // [group][channel][phase][cell]
  T* sums_;   // [phase][group][filter][vector]
};

template <class T>
void pixel_lanes(const PixelLanes<T>& p, const Share& share) {
  const Index together = groups_together(p), runs = ceil_div(p.groups, together);
  for (Index unit = share.begin; unit < share.end;) {
    const Index box = unit / runs;
    const Block<T> block(p, nth_box(p.boxes, box), Arena(share.scratch));
    for (; unit < min(share.end, (box + 1) * runs); ++unit) {
      const Index first = unit % runs * together;
      if (!block.run({first, min(first + together, p.groups)})) return;
    }
  }
}

}  // namespace

OPSMITH_KERNEL(PixelLanes, pixel_lanes);

}  // namespace opsmith
