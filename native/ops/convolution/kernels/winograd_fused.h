// Winograd's products from weights that are not transformed: each point of a vector of filters is
// made in a register, just before a few tiles use it. That repeats the transform for every few
// tiles, but a quarter of the bytes come from memory, and none is written.
#pragma once

#include "ops/convolution/kernels/winograd_filters.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace winograd {

// The sums of a row of points for so many tiles fill the registers.
constexpr int kFusedTiles = kRegisters / 8;
// The taps of so many channels stay in the L1 cache.
constexpr Index kFusedChannels = 32;
// Their inputs are [point][tile][channel].
constexpr Index kFusedStride = kFusedTiles * kFusedChannels + kLine;

struct FusedProduct {
  const float* inputs;
  const float* weights;  // [channel][tap][filter]
  Index channels;
  float* products;  // [point][tile][filter]
  bool accumulates;
  const char* upcoming;  // Fetched meanwhile, in two steps for each channel and row of points.
  Index step;
};

// One row of points. `column(taps)` transforms a column of the kernel, whose taps lie 3 kW apart.
template <class Column>
[[gnu::noinline, gnu::flatten]] void multiply_row(FusedProduct& p, Index row, Column column) {
  V sums[kSide][kFusedTiles];
  V* const products = reinterpret_cast<V*>(p.products) + row * kSide * kFusedTiles;
  const auto each = [&](auto visit) {
    OPSMITH_UNROLL
    for (int j = 0; j < kSide; ++j) {
      OPSMITH_UNROLL
      for (int t = 0; t < kFusedTiles; ++t) visit(sums[j][t], products[j * kFusedTiles + t]);
    }
  };
  each([](V& sum, V&) { sum = V{}; });
  const float *inputs = p.inputs + row * kSide * kFusedStride, *weights = p.weights;
  const float* next_inputs = inputs + kSide * kFusedStride;
  const char* upcoming = p.upcoming;
  const Index step = p.step;
  for (const float* end = inputs + p.channels; inputs != end; ++inputs, weights += 9 * kW) {
    const auto add = [&](int point, V weight) {
      weight = in_register(weight);
      OPSMITH_UNROLL
      for (int t = 0; t < kFusedTiles; ++t) {
        const V input = splat(inputs[point * kFusedStride + t * kFusedChannels]);
        sums[point][t] = fma(input, weight, sums[point][t]);
      }
    };
    const V first = column(weights), last = column(weights + 2 * kW);
    add(0, first);
    add(5, last);
    const V even_a = add_scaled(first, kA2, last), even_b = add_scaled(first, kB2, last);
    const V middle = column(weights + kW);
    add(1, add_scaled(even_a, kA, middle));
    add(2, fma(-splat(kA), middle, even_a));
    add(3, add_scaled(even_b, kB, middle));
    add(4, fma(-splat(kB), middle, even_b));
    OPSMITH_UNROLL
    for (int i = 0; i < kFusedTiles / 2; ++i) prefetch(next_inputs += kLine);
    prefetch_far(upcoming);
    prefetch_far(upcoming + step);
    upcoming += 2 * step;
  }
  p.upcoming = upcoming;
  if (p.accumulates) each([](V& sum, V& product) { sum += product; });
  each([](V& sum, V& product) { product = sum; });
}

inline void multiply_fused(FusedProduct& p) {
  constexpr float kRoots[] = {kA, -kA, kB, -kB};
  for (Index row = 0; row < kSide; ++row) {
    if (row == 0 || row == kSide - 1) {
      multiply_row(p, row,
                   [tap = row ? 6 * kW : 0](const float* taps) { return load(taps + tap); });
    } else {
      multiply_row(p, row, [root = kRoots[row - 1]](const float* taps) {
        return add_scaled(load(taps), root,
                          add_scaled(load(taps + 3 * kW), root, load(taps + 6 * kW)));
      });
    }
  }
}

}  // namespace winograd
}  // namespace OPSMITH_ISA
}  // namespace opsmith
