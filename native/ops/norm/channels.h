// Running the kernels that have a parameter or a sum for each channel of (outer, channels, inner).
#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "ops/common/gradients.h"
#include "ops/norm/kernels/batch_norm.h"
#include "ops/norm/kernels/channel_sums.h"

namespace opsmith {

// Kernels vectorise along `inner`, or if that is 1 across the channels. Where either is short, the
// data is instead viewed as long rows in which each element counts as a channel of its own.
class LongRows {
 public:
  LongRows(Index outer, Index channels, Index inner) : channels_(channels), inner_(inner) {
    if (outer < 2 * inner || inner == 0 || inner > 16 || channels == 0) return;
    const Index period = channels * inner, repeats = period < 64 ? 16 * ceil_div(8, period) : 1;
    samples_ = outer >= 4 * repeats ? repeats : 1;
    if (period <= 1 << 16 && samples_ * inner > 1) width_ = samples_ * period;
  }

  bool are_used() const { return width_ > 0; }
  Index width() const { return width_; }
  Index samples() const { return samples_; }

  // From `count` arrays with a value per channel, as many with one per element of a row.
  template <class T>
  std::vector<T> spread(const T* values, Index count = 1) const {
    std::vector<T> rows(values ? count * width_ : 0);
    for (Index k = 0; values && k < count; ++k) {
      for_each_element([&](Index i, Index c) { rows[k * width_ + i] = values[k * channels_ + c]; });
    }
    return rows;
  }

  // Calls `visit(element, its channel)` along a row.
  template <class Visit>
  void for_each_element(Visit visit) const {
    for (Index first = 0; first < width_; first += channels_ * inner_) {
      for (Index i = 0; i < inner_; ++i) {
        for (Index c = 0; c < channels_; ++c) visit(first + c * inner_ + i, c);
      }
    }
  }

 private:
  Index channels_, inner_, samples_ = 1, width_ = 0;
};

template <class T>
bool is_below_normal(double value) {
  return std::abs(value) < std::numeric_limits<T>::min();
}

// What the kernels subtract for a mean; a shift makes up for the rest. A subnormal one would leave
// subnormal differences, which are slow, and within the data's spread 0 loses no digits.
template <class T>
T centre_for(double mean, double variance) {
  return is_below_normal<T>(mean) && mean * mean < variance ? 0 : mean;
}

template <class T>
void solve_affine(const Out& out, const ChannelAffine<T>& p, Index outer) {
  const Index count = outer * p.channels * p.inner;
  const auto run = [&](const ChannelAffine<T>& problem) {
    solve(out, problem, count, 0.1 * sizeof(T) * count, kElementsTogether);
  };
  if (count < 1024) return run(p);
  const LongRows rows(outer, p.channels, p.inner);
  if (!rows.are_used()) return run(p);
  const auto mean = rows.spread(p.mean), scale = rows.spread(p.scale), shift = rows.spread(p.shift);
  run({p.x, mean.data(), scale.data(), shift.data(), p.y, rows.width(), 1});
}

// Runs a ChannelSums, whose `sums` and `slices` it fills in.
class ChannelTotals {
 public:
  template <class T>
  ChannelTotals(const Out& out, ChannelSums<T> p)
      : channels_(p.channels), totals_(count_of(p.terms) * p.channels) {
    const LongRows rows(p.outer, p.channels, p.inner);
    if (rows.are_used()) {
      add_long_rows(out, p, rows);
      const Index done = p.outer / rows.samples() * rows.width();
      p.x += done;
      if (p.dy) p.dy += done;
      if (p.dx) p.dx += done;
      p.outer %= rows.samples();
    }
    sum(out, p, [&](const double* sums) {
      for (std::size_t i = 0; i < totals_.size(); ++i) totals_[i] += sums[i];
    });
  }

  // For each channel.
  const double* of_term(int term) const { return totals_.data() + term * channels_; }

 private:
  template <class T, class Collect>
  static void sum(const Out& out, ChannelSums<T> p, Collect collect) {
    const Index elements = p.outer * p.channels * p.inner;
    if (elements == 0) return;
    SlicedSums sums(count_of(p.terms) * p.channels,
                    p.outer * p.inner / (p.inner == 1 ? 256 : 8192));
    p.sums = sums.data();
    p.slices = sums.slices();
    // Threads that took a few columns each would share every cache line.
    const Index together = p.inner > 1 ? 1 : p.slices > 1 ? p.channels : 64;
    solve(out, p, p.slices * p.channels, (p.dy ? 0.8 : 0.5) * elements, together);
    sums.fold();
    collect(sums.data());
  }

  template <class T>
  void add_long_rows(const Out& out, ChannelSums<T> p, const LongRows& rows) {
    const auto centres = rows.spread(p.centres), scales = rows.spread(p.scales);
    p.centres = centres.data();
    p.scales = scales.data();
    p.outer /= rows.samples();
    p.channels = rows.width();
    p.inner = 1;
    sum(out, p, [&](const double* sums) {
      for (int k = 0; k < count_of(p.terms); ++k, sums += rows.width()) {
        rows.for_each_element([&](Index i, Index c) { totals_[k * channels_ + c] += sums[i]; });
      }
    });
  }

  Index channels_;
  std::vector<double> totals_;
};

}  // namespace opsmith
