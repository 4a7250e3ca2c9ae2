// Which inputs each output position of an axis reads, and with what weights.
#pragma once

#include <numeric>
#include <vector>

#include "ops/common/operator.h"
#include "ops/resize/kernels/pass.h"

namespace opsmith {

template <class T>
struct Table {
  Table(int axis, Index inputs, Index outputs, Index expected_taps) : axis(axis), inputs(inputs) {
    starts.reserve(outputs + 1);
    sources.reserve(expected_taps);
    weights.reserve(expected_taps);
    starts.push_back(0);
  }

  [[gnu::always_inline]] void add_tap(Index source, T weight) {
    sources.push_back(source);
    weights.push_back(weight);
  }
  [[gnu::always_inline]] void end_output() { starts.push_back(tap_count()); }

  // For an empty table. `fill(output, sources, weights)` writes the `taps` of each output.
  template <class Fill>
  void fill_evenly(Index outputs, Index taps, Host& host, Fill fill) {
    starts.resize(outputs + 1);
    sources.resize(outputs * taps);
    weights.resize(outputs * taps);
    for (Index i = 0; i < outputs; ++i) {
      fill(i, &sources[i * taps], &weights[i * taps]);
      starts[i + 1] = (i + 1) * taps;
      poll(i, host);
    }
  }

  static void poll(Index output, Host& host) {
    if ((output + 1) % (1 << 18) == 0) check_interrupt(host);
  }

  Index outputs() const { return starts.size() - 1; }
  Index tap_count() const { return sources.size(); }
  Taps<T> view() const {
    return {inputs, outputs(), starts.data(), sources.data(), weights.data()};
  }

  Index most_taps() const {
    Index most = 0;
    for (Index i = 0; i < outputs(); ++i) most = max(most, starts[i + 1] - starts[i]);
    return most;
  }

  bool has_pairs() const { return tap_count() == 2 * outputs() && most_taps() == 2; }

  // For a table of picks: how many times in a row it gives every input, or 0 if it does otherwise.
  Index repeats() const {
    const Index times = outputs() / inputs;
    if (times * inputs != outputs()) return 0;
    for (Index source = 0, i = 0; source < inputs; ++source) {
      for (const Index end = i + times; i < end; ++i) {
        if (sources[i] != source) return 0;
      }
    }
    return times;
  }

  // The most inputs from an output's lowest tap to its highest.
  Index reach() const {
    Index most = 1;
    for (Index i = 0; i < outputs(); ++i) {
      if (starts[i] == starts[i + 1]) continue;
      const auto [low, high] =
          std::minmax_element(sources.data() + starts[i], sources.data() + starts[i + 1]);
      most = max(most, *high - *low + 1);
    }
    return most;
  }

  // The table of the gradient, in which each input sums the outputs that read it.
  Table transposed() const {
    Table result(axis, outputs(), inputs, tap_count());
    result.starts.resize(inputs + 1);
    result.sources.resize(tap_count());
    result.weights.resize(tap_count());
    // Each start is first the end of its taps, which are then filled in backwards.
    for (const Index source : sources) ++result.starts[source];
    std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
    for (Index i = outputs() - 1; i >= 0; --i) {
      for (Index tap = starts[i + 1] - 1; tap >= starts[i]; --tap) {
        const Index place = --result.starts[sources[tap]];
        result.sources[place] = i;
        result.weights[place] = weights[tap];
      }
    }
    return result;
  }

  int axis;
  Index inputs;
  std::vector<Index> starts, sources;  // As in Taps.
  std::vector<T> weights;
};

// In the order of their axes.
template <class T>
using Tables = std::vector<Table<T>>;

}  // namespace opsmith
