// Resampling by weighted sums. Lanes and pixels add an output's taps in the same order.
#include "ops/common/kernels/loops.h"
#include "ops/resize/kernels/rows.h"

namespace opsmith {
namespace {

// Rows or pixels that lie `stride` apart. In a ring, `mask` wraps their numbers around.
template <class T>
struct Lines {
  const T* first;
  Index stride, mask = -1;
  Index ahead = 0;  // How far beyond what is read to prefetch, if at all.

  OPSMITH_INLINE const T* operator[](Index number) const {
    return first + (number & mask) * stride;
  }
};

// Sums kVectors of `lanes` each, from `at` in each line.
template <int kVectors, class T>
OPSMITH_INLINE void sum_vectors(const Taps<T>& taps, Range used, Lines<T> lines, Index at,
                                Index lanes, T* target) {
  constexpr Index kW = kLanes<T>;
  // Long sums go in parts, so that they neither drift nor stall.
  constexpr Index kPart = 64 * LaneTaps<T>::kMostTaps;
  Vec<T> totals[kVectors] = {};
  Index tap = used.begin;
  do {
    Vec<T> sums[kVectors] = {};
    for (const Index end = min(tap + kPart, used.end); tap < end; ++tap) {
      const T* const line = lines[taps.sources[tap]] + at;
      const Vec<T> weight = splat(taps.weights[tap]);
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        if (kVectors > 1 && lines.ahead) prefetch(line + j * kW + lines.ahead);
        sums[j] = fma(weight, load_up_to(line + j * kW, lanes), sums[j]);
      }
    }
    OPSMITH_UNROLL
    for (int j = 0; j < kVectors; ++j) totals[j] += sums[j];
  } while (__builtin_expect(tap < used.end, false));
  OPSMITH_UNROLL
  for (int j = 0; j < kVectors; ++j) store_up_to(target + at + j * kW, totals[j], lanes);
}

template <class T>
OPSMITH_INLINE void sum_lines(const Taps<T>& taps, Index output, Lines<T> lines, Index length,
                              T* target) {
  constexpr Index kW = kLanes<T>;
  const Range used{taps.starts[output], taps.starts[output + 1]};
  Index at = 0;
  for (; at + 4 * kW <= length; at += 4 * kW) sum_vectors<4>(taps, used, lines, at, kW, target);
  for (; at + kW <= length; at += kW) sum_vectors<1>(taps, used, lines, at, kW, target);
  if (at < length) sum_vectors<1>(taps, used, lines, at, length - at, target);
}

template <class T>
OPSMITH_INLINE T sum_one(const Taps<T>& taps, Index output, const T* row) {
  Vec<T> sum{};  // Vectors, for the same rounding as on the other paths.
  for (Index tap = taps.starts[output]; tap < taps.starts[output + 1]; ++tap) {
    sum = fma(splat(taps.weights[tap]), splat(row[taps.sources[tap]]), sum);
  }
  return sum[0];
}

// With a kTaps of 0, their number is not a constant.
template <int kTaps, class T>
OPSMITH_INLINE void sum_lanes(const LaneTaps<T>& lanes, const LaneReader<T>& reader, Range elements,
                              T* target) {
  constexpr Index kW = kLanes<T>;
  const Index taps = kTaps ? kTaps : lanes.taps;
  const T* const weights = lanes.weights;
  Index entry = elements.begin / kW * taps;
  for (Index at = elements.begin; at < elements.end; at += kW, entry += taps) {
    Vec<T> sum{};
#pragma GCC unroll 2
    for (Index tap = 0; tap < taps; ++tap) {
      sum = fma(load(weights + (entry + tap) * kW), reader.read_or_zero(entry + tap), sum);
    }
    store_up_to(target + at, sum, elements.end - at);
  }
}

template <class T>
[[gnu::noinline]] void sum_across(const Pass<T>& p, const T* row, Range pixels, T* target) {
  const Index channels = p.channels;
  if (p.lanes.taps == 0) {
    const Taps<T> taps = p.across;
    for (Index i = pixels.begin; i < pixels.end; ++i) {
      if (channels == 1 && taps.starts[i + 1] - taps.starts[i] <= LaneTaps<T>::kMostTaps) {
        target[i] = sum_one(taps, i, row);
        continue;
      }
      sum_lines<T>(taps, i, {row, channels}, channels, target + i * channels);
    }
    return;
  }
  alignas(kVectorBytes) T spare[2 * kLanes<T>];
  const LaneReader<T> reader(p.lanes, row, p.across.inputs * channels, spare);
  const Range elements{pixels.begin * channels, pixels.end * channels};
  p.lanes.taps == 2 ? sum_lanes<2>(p.lanes, reader, elements, target)
                    : sum_lanes<0>(p.lanes, reader, elements, target);
}

template <class T>
void sum(const Pass<T>& p, const Share& share) {
  const Taps<T> down = p.down;
  const Index x_row = p.across.inputs * p.channels, y_row = p.across.outputs * p.channels;
  const Index ring_row = round_up(y_row, kLanes<T>), mask = p.ring - 1;
  // The hardware cannot follow several short rows in one page, so later outputs' are asked for.
  const Index row_bytes = x_row * sizeof(T), skipped = ceil_div(down.inputs, down.outputs);
  const Index ahead = row_bytes > 4096 ? 256 : skipped * x_row * (row_bytes < 2048 ? 4 : 1);
  T* const scratch = reinterpret_cast<T*>(share.scratch);
  const T* kept[Pass<T>::kLargestRing] = {};  // The row of x that each of the ring's came from.
  for_each_unit(p, share, [&](Index plane, Index row, Range pixels) {
    const T* const x = static_cast<const T*>(p.x) + plane * down.inputs * x_row;
    T* const y = static_cast<T*>(p.y) + (plane * down.outputs + row) * y_row;
    if (!down.starts) return sum_across(p, x, pixels, y);
    if (p.ring == 0) {
      sum_lines<T>(down, row, {x, x_row, -1, ahead}, x_row, scratch);
      return sum_across<T>(p, scratch, pixels, y);
    }
    for (Index tap = down.starts[row]; tap < down.starts[row + 1]; ++tap) {
      const Index slot = down.sources[tap] & mask;
      const T* const source = x + down.sources[tap] * x_row;
      if (kept[slot] != source) sum_across(p, source, pixels, scratch + slot * ring_row);
      kept[slot] = source;
    }
    sum_lines<T>(down, row, {scratch, ring_row, mask}, y_row, y);
  });
}

template <class T>
void sum_corners(const CornerPass<T>& p, const Share& share) {
  const Index channels = p.channels, x_row = p.across.inputs * channels;
  const Taps<T> down = p.down, across = p.across;
  for_each_unit<T>(p, share, [&](Index plane, Index row, Range pixels) {
    const T* const x = static_cast<const T*>(p.x) + plane * down.inputs * x_row;
    T* y = static_cast<T*>(p.y) + (plane * down.outputs + row) * across.outputs * channels;
    for (Index i = 0; i < pixels.end; ++i, y += channels) {
      const T* corners[4];
      Vec<T> weights[4];
      OPSMITH_UNROLL
      for (int k = 0; k < 4; ++k) {
        const Index above = 2 * row + k / 2, beside = 2 * i + k % 2;
        corners[k] = x + down.sources[above] * x_row + across.sources[beside] * channels;
        weights[k] = splat(down.weights[above] * across.weights[beside]);
      }
      for_each_vector<T>(channels, [&](Index at, Index lanes) __attribute__((always_inline)) {
        Vec<T> sum{};
        OPSMITH_UNROLL
        for (int k = 0; k < 4; ++k) sum = fma(weights[k], load_up_to(corners[k] + at, lanes), sum);
        prefetch(y + at + 2048 / sizeof(T));  // Stores wait for their lines one after another.
        store_up_to(y + at, sum, lanes);
      });
    }
  });
}

}  // namespace

OPSMITH_KERNEL(Pass, sum);
OPSMITH_KERNEL(CornerPass, sum_corners);

}  // namespace opsmith
