// The tables that give the results of PyTorch's `interpolate` on the CPU, roundings included.
#pragma once

#include <cmath>

#include "ops/resize/table.h"

namespace opsmith {

enum class ResizeMode { kNearest, kLinear, kCubic };

constexpr Choices<3> choices(ResizeMode) { return {"nearest", "linear", "cubic"}; }

struct ResizeFilter {
  ResizeMode mode;
  bool align_corners, antialias;
};

template <class T, int kTaps>
struct OutputTaps {
  static constexpr int kCount = kTaps;

  Index sources[kTaps];
  T weights[kTaps];
};

// How one axis is resized.
class Interpolation {
 public:
  // `scale` is 0 if only the size was given.
  Interpolation(ResizeFilter filter, Index inputs, Index outputs, double scale, bool in_single)
      : filter_(filter),
        inputs_(inputs),
        outputs_(outputs),
        is_countable_(max(inputs, outputs) <= 1 << 24),
        in_single_(in_single && is_countable_),
        step_(rounded(filter.align_corners ? (inputs - 1.0) / max(outputs - 1, 1) * (outputs > 1)
                      : scale              ? 1 / scale
                                           : 1.0 * inputs / outputs)) {}

  Index inputs() const { return inputs_; }
  Index outputs() const { return outputs_; }

  // A scale that is too near 1 to change the size still moves the positions, in these two modes.
  bool changes_nothing() const {
    const bool follows_scale = filter_.mode != ResizeMode::kLinear && !filter_.antialias;
    return inputs_ == outputs_ && (step_ == 1 || inputs_ == 1 || !follows_scale);
  }

  template <class T>
  Table<T> table(int axis, Host& host) const {
    const Index taps = filter_.mode == ResizeMode::kNearest ? 1 : 2 * radius();
    Table<T> table(axis, inputs_, outputs_,
                   taps * (filter_.antialias ? max(inputs_, outputs_) : outputs_));
    if (filter_.mode == ResizeMode::kNearest) {
      table.fill_evenly(outputs_, 1, host, [*this](Index i, Index* source, T* weight) {
        *source = nearest(i);
        *weight = 1;
      });
    } else if (filter_.antialias) {
      for (Index i = 0; i < outputs_; table.poll(i++, host)) add_widened(i, table);
    } else {
      table.fill_evenly(outputs_, taps, host, [*this](Index i, Index* sources, T* weights) {
        find_neighbours(i, filter_.mode == ResizeMode::kLinear, sources, weights);
      });
    }
    return table;
  }

  // Without antialiasing, every output has as many taps. `body` gets their number as a type.
  template <class Body>
  void with_tap_count(Body body) const {
    if (filter_.mode == ResizeMode::kNearest) return body(std::integral_constant<int, 1>{});
    if (filter_.mode == ResizeMode::kLinear) return body(std::integral_constant<int, 2>{});
    body(std::integral_constant<int, 4>{});
  }

  template <class T, int kCount>
  [[gnu::always_inline]] void find_taps(Index i, OutputTaps<T, kCount>& taps) const {
    if constexpr (kCount == 1) {
      taps = {{nearest(i)}, {1}};
    } else {
      find_neighbours(i, kCount == 2, taps.sources, taps.weights);
    }
  }

 private:
  double rounded(double value) const { return in_single_ ? static_cast<float>(value) : value; }
  int radius() const { return filter_.mode == ResizeMode::kLinear ? 1 : 2; }

  // The position is rounded to float32 whatever the dtype.
  Index nearest(Index i) const {
    const double position = is_countable_ ? static_cast<float>(i * step_) : i * step_;
    return min(static_cast<Index>(position), inputs_ - 1);
  }

  // A triangle, or Keys' cubic. With antialiasing its parameter is Pillow's, and else OpenCV's.
  double weight_at(double offset) const {
    const double x = std::abs(offset), a = filter_.antialias ? -0.5 : -0.75;
    if (x >= radius()) return 0;
    if (filter_.mode == ResizeMode::kLinear) return 1 - x;
    return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4);
  }

  // Taps past an edge repeat it.
  template <class T>
  [[gnu::always_inline]] void find_neighbours(Index i, bool is_linear, Index* sources,
                                              T* weights) const {
    const double position = rounded(filter_.align_corners ? step_ * i : step_ * (i + 0.5) - 0.5);
    if (is_linear) {
      const Index below = static_cast<Index>(position);
      const double fraction = std::max(position, 0.0) - below;
      sources[0] = min(below, inputs_ - 1);
      sources[1] = min(below + 1, inputs_ - 1);
      weights[0] = 1 - fraction;
      weights[1] = fraction;
      return;
    }
    const Index first = position < 0 ? -2 : static_cast<Index>(position) - 1;
    for (Index tap = 0; tap < 4; ++tap) {
      sources[tap] = clamp(first + tap, 0, inputs_ - 1);
      weights[tap] = weight_at(first + tap - position);
    }
  }

  // The filter widens as the axis shrinks. Taps past an edge are dropped, and the rest sum to 1.
  template <class T>
  void add_widened(Index i, Table<T>& table) const {
    const double width = std::max(step_, 1.0), centre = rounded(step_ * (i + 0.5));
    const Index begin = max(static_cast<Index>(centre - radius() * width + 0.5), 0);
    const Index end = min(static_cast<Index>(centre + radius() * width + 0.5), inputs_);
    const auto weight = [&](Index tap) { return weight_at((tap + 0.5 - centre) / width); };
    double total = 0;
    for (Index tap = begin; tap < end; ++tap) total += weight(tap);
    for (Index tap = begin; tap < end; ++tap) table.add_tap(tap, total ? weight(tap) / total : 0);
    table.end_output();
  }

  const ResizeFilter filter_;
  const Index inputs_, outputs_;
  const bool is_countable_;  // Whether float32 can tell all of the positions apart.
  const bool in_single_;
  const double step_;  // From one output to the next, in inputs.
};

}  // namespace opsmith
