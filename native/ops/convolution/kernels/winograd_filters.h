// Winograd's weights: how they are read and transformed, and what the guard needs to know of them.
#pragma once

#include "ops/convolution/kernels/winograd_guard.h"
#include "ops/convolution/kernels/winograd_transforms.h"
#include "ops/matrix/kernels/gemm.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace winograd {

constexpr Index kW = kLanes<float>, kPanel = kNR<float>;
constexpr Index kLine = 16;  // Floats. Added to strides, so that the 36 points fall in 36 sets.

// Stores wait for their cache lines one after another, so this fetches that of the next round.
OPSMITH_INLINE void store_before(float* target, V value, Index next) {
  store(target, value);
  if constexpr (kVectorBytes == 64) prefetch(target + next);
}

// Of a vector of filters.
struct Bounds {
  V gains;              // One more than their magnitudes.
  Bits<float> is_live;  // Which are not all zeros.
  Bits<float> is_wide;  // Which have taps that differ too much.
};

struct Energies {
  V of_taps[9] = {};  // The sums of their squares.
  Bits<float> bits{};

  Bounds bounds() const {
    V least = of_taps[0], most = least;
    for (const V& energy : of_taps) {
      least = smaller(least, energy);
      most = larger(most, energy);
    }
    return {1 + square_root(most), (bits & INT32_MAX) != 0, most > kTapRange * kTapRange * least};
  }
};

// A prepared weight's form: the bounds of each vector of filters, and then the weights.
// Transformed, those are [group][panel][point][slice][channel][filter], and otherwise
// [group][vector][slice][channel][tap][filter].
struct KeptFilters {
  Bounds* bounds;
  float* weights;

  // From this filter on.
  KeptFilters(const ConvolutionShape& s, WinogradForm form, Index group, Index filter) {
    const Index vectors = ceil_div(s.filters, kW), vector = group * vectors + filter / kW;
    Bounds* const first = static_cast<Bounds*>(const_cast<void*>(form.memory));
    bounds = first + vector;
    weights = reinterpret_cast<float*>(first) + winograd_bounds_size(s) +
              vector * kW * s.window.d.kernel * s.channels * (form.is_transformed ? kPoints : 9);
  }
};

// Reads up to kW filters and channels, and adds them to `energies`. It writes each channel's points
// `stride` apart, or without `kTransforms` its taps, and the next channel's `pitch` further on.
// `columns` is room for 9 * kW vectors in each slice.
template <bool kTransforms>
[[gnu::noinline]] void read_filters(const Convolution<float>& p, Index group, Range filters,
                                    Index slice, Range channels, float* target, Index stride,
                                    Index pitch, V* columns, Energies& energies) {
  const Index taps = 9 * p.window.d.kernel, depth = taps * p.channels;
  const float* weight = p.weight + (group * p.filters + filters.begin) * depth;
  float* const room = reinterpret_cast<float*>(columns);
  const Steps steps(kW, taps, p.channels_last);
  const Index first = channels.begin, count = size(channels);
  if (p.channels_last) {
    for (Index tap = 9 * slice; tap < 9 * slice + 9; ++tap) {
      transpose(weight + tap * p.channels + first, depth, size(filters), count,
                room + tap * kW * kW, kW, true);
    }
  } else {
    transpose(weight + taps * first, depth, size(filters), taps * count, room, kW, true);
  }
  Bits<float> seen = energies.bits;
  for (Index c = 0; c < count; ++c, target += pitch) {
    // Filter c's next weights, which are too short a run for the hardware to foresee.
    const float* next =
        weight + c * depth +
        (p.channels_last ? 9 * slice * p.channels + first + kLine : taps * (first + kW));
    const Index lines = p.channels_last ? 9 : 9 * kW / kLine + 1;
    for (Index i = 0; i < lines; ++i) prefetch(next + i * (p.channels_last ? p.channels : kLine));
    const V* const square = columns + steps.at(0, c, 9 * slice);
    const auto g = [&](int tap) { return square[tap * steps.pixel]; };
    OPSMITH_UNROLL
    for (int tap = 0; tap < 9; ++tap) {
      energies.of_taps[tap] = fma(g(tap), g(tap), energies.of_taps[tap]);
      seen |= bits_of(g(tap));
      if (!kTransforms) store(target + tap * stride, g(tap));
    }
    if (!kTransforms) continue;
    V half[3][kSide];
    OPSMITH_UNROLL
    for (int j = 0; j < 3; ++j) transform_weights(g(j), g(3 + j), g(6 + j), half[j]);
    float* point = target;
    OPSMITH_UNROLL
    for (int i = 0; i < kSide; ++i) {
      V points[kSide];
      transform_weights(half[0][i], half[1][i], half[2][i], points);
      OPSMITH_UNROLL
      for (int j = 0; j < kSide; ++j, point += stride) {
        store_before(point, points[j], pitch);
        asm("" : "+r"(point));  // One running pointer, not 36 spilled ones.
      }
    }
  }
  energies.bits = seen;
}

}  // namespace winograd
}  // namespace OPSMITH_ISA
}  // namespace opsmith
