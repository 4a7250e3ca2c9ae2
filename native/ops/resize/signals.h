// A few long signals, whose table would cost more to write than they do to resample. Each output's
// taps are used as they are found.
#pragma once

#include "ops/resize/interpolation.h"

namespace opsmith {

// Data of (planes, inputs, channels).
struct Signals {
  Interpolation axis;
  Index planes, channels;

  bool are_few_and_long() const {
    // An input's gradient is one running sum, which must stay short.
    constexpr Index kMostSignals = 8, kFewestOutputs = 4096, kMostGrowth = 64;
    return planes * channels <= kMostSignals && axis.outputs() >= kFewestOutputs &&
           axis.outputs() / kMostGrowth <= axis.inputs();
  }

  template <class T>
  void resample(const T* x, T* y, Host& host) const {
    parallel_for(host, axis.outputs(), cost(), [&](const Share& share) {
      for_each_output<T>(share, [=](Index output, Index first, const auto& taps) {
        T sum = x[first + taps.sources[0]];
        if (taps.kCount > 1) sum *= taps.weights[0];  // A lone tap keeps its bits.
        for (int i = 1; i < taps.kCount; ++i) {
          sum += taps.weights[i] * x[first + taps.sources[i]];
        }
        y[output] = sum;
      });
    });
  }

  // On one thread, since neighbouring outputs add to the same inputs.
  template <class T>
  void spread(const T* grad, T* dx, Host& host) const {
    parallel_for(host, 1, cost(), [&](const Share&) {
      std::fill_n(dx, planes * axis.inputs() * channels, T{0});
      const Range all{0, axis.outputs()};
      for_each_output<T>(all, [=](Index output, Index first, const auto& taps) {
        const T each = grad[output];
        for (int i = 0; i < taps.kCount; ++i) {
          dx[first + taps.sources[i]] += taps.weights[i] * each;
        }
      });
    });
  }

 private:
  double cost() const { return (6.0 + 2 * planes * channels) * axis.outputs(); }

  // Calls `body(place in the result, place of the signal's first input, taps)`. The taps'
  // sources count elements from that input.
  template <class T, class Body>
  void for_each_output(Range outputs, Body body) const {
    constexpr Index kBlock = 256;
    axis.with_tap_count([&](auto count) {
      OutputTaps<T, decltype(count)::value> taps[kBlock];
      const Interpolation local = axis;  // No store can change a copy.
      for (Index begin = outputs.begin; begin < outputs.end && !cancelled(); begin += kBlock) {
        const Index length = min(kBlock, outputs.end - begin), step = channels;
        for (Index i = 0; i < length; ++i) {
          local.find_taps(begin + i, taps[i]);
          for (Index& source : taps[i].sources) source *= step;
        }
        for (Index signal = 0; signal < planes * step; ++signal) {
          const Index plane = signal / step, channel = signal % step;
          const Index first = plane * local.inputs() * step + channel;
          const Index output = (plane * local.outputs() + begin) * step + channel;
#pragma GCC unroll 4
          for (Index i = 0; i < length; ++i) body(output + i * step, first, taps[i]);
        }
      }
    });
  }
};

}  // namespace opsmith
