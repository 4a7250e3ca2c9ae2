// The tiled XNOR-popcount product, under dense layers, convolution and search.
//
// A panel holds the columns' bits a nibble to a byte, so that one table look-up compares a vector
// of columns with two rows. Counts are summed in nibbles for a run of steps, then in bytes, and
// then widened. Halved counts allow longer runs, and leave a term for each row and column to add.
#pragma once

#include "ops/binary/kernels/binary.h"
#include "simd/bytes.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

constexpr int kPanelVectors = 4;
constexpr Index kPanel = kPanelVectors * kVectorBytes;
// The steps in a panel at one time: a multiple of both kinds of run, and of the 32 that a
// transposition makes.
constexpr Index kSegment = 2016;

// The kVectorBytes bytes as numbers of type Sum, added to or stored in `sums`.
template <class Sum>
OPSMITH_INLINE void widen(Bytes counts, Sum* sums, bool adds) {
  using Words16 = Vec<std::uint16_t>;
  const auto put = [&](Index at, auto wide) {
    store(sums + at, adds ? load(sums + at) + (Vec<Sum>)wide : (Vec<Sum>)wide);
  };
  const Words16 halves[] = {(Words16)extend_half<0>(counts), (Words16)extend_half<1>(counts)};
  OPSMITH_UNROLL
  for (int i = 0; i < 2; ++i) {
    if constexpr (sizeof(Sum) == 2) {
      put(i * kLanes<Sum>, halves[i]);
    } else {
      put(2 * i * kLanes<Sum>, extend_half<0>(halves[i]));
      put((2 * i + 1) * kLanes<Sum>, extend_half<1>(halves[i]));
    }
  }
}

// The steps whose counts a nibble holds, and how many such runs are summed in bytes. Their part of
// the panel stays in L1.
template <bool kHalves>
constexpr Index kRunSteps = kHalves ? 7 : 3;
template <bool kHalves>
constexpr Index kMostRuns = kHalves ? 12 : 21;

// Some runs of every pair of rows, over the first kVectors of the panel.
template <bool kHalves, int kVectors, class Sum>
void count_steps(const Byte* pairs, Index stride, Index pair_count, const Byte* panel, Index steps,
                 Sum* sums, bool adds) {
  constexpr Index kRun = kRunSteps<kHalves>;
  for (; pair_count > 0; --pair_count, pairs += stride, sums += 2 * kPanel) {
    // Both wrap. `both` holds the first row's count plus 16 times the second's. `shifted` holds the
    // second's, plus in even bytes 16 times the first's of the next byte.
    Bytes both[kVectors] = {}, shifted[kVectors] = {};
    const Byte* nibbles = panel;
    for (const Byte* run = pairs; run != pairs + steps; run += kRun, nibbles += kRun * kPanel) {
      Bytes counts[kVectors] = {};
      OPSMITH_UNROLL
      for (int step = 0; step < kRun; ++step) {
        const NibblePair<kHalves> pair(run[step]);
        OPSMITH_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const Bytes column = load(nibbles + step * kPanel + v * kVectorBytes);
          counts[v] = summed_so_far(counts[v] + pair.differences(column));
        }
      }
      OPSMITH_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        both[v] += counts[v];
        shifted[v] += shift_down(counts[v], 4);
      }
    }
    OPSMITH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Bytes second = shifted[v] - (Bytes)((Vec<std::uint16_t>)both[v] >> 4 & 0xf0);
      widen(both[v] - (shift_up(second, 4) & 0xf0), sums + v * kVectorBytes, adds);
      widen(second, sums + kPanel + v * kVectorBytes, adds);
    }
  }
}

// Adds to each column's sum how many of its nibbles have an odd number of ones.
template <class Sum>
void count_odd_nibbles(const Byte* panel, Index steps, Index columns, Sum* sums) {
  const NibblePair<false> zeros(0);
  for (Index column = 0; column < columns; column += kVectorBytes) {
    Bytes odd{};
    for (Index i = 0; i < steps; ++i)
      odd += zeros.differences(load(panel + i * kPanel + column)) & 1;
    widen(odd, sums + column, true);
  }
}

// Sets sums[row * kPanel + column] to the bits that differ, for rows of `bytes` bytes.
// `fill(Range)` puts those steps into the panel, from its start. With kHalves, none may be absent.
template <bool kHalves, class Sum, class Fill>
bool count_panel(const Byte* pairs, Index rows, Index bytes, Index columns, Byte* panel, Sum* sums,
                 Fill fill) {
  constexpr decltype(&count_steps<kHalves, 1, Sum>) kByVectors[kPanelVectors] = {
      count_steps<kHalves, 1, Sum>, count_steps<kHalves, 2, Sum>, count_steps<kHalves, 3, Sum>,
      count_steps<kHalves, 4, Sum>};
  constexpr Index kRun = kRunSteps<kHalves>;
  const auto count = kByVectors[(columns - 1) / kVectorBytes];
  const Index stride = pair_stride(bytes);
  alignas(64) Sum odd_in_column[kHalves ? kPanel : 1] = {};
  if (bytes == 0) __builtin_memset(sums, 0, rows * kPanel * sizeof(Sum));
  for (Index first = 0; first < 2 * bytes; first += kSegment) {
    if (first && cancelled()) return false;
    const Index filled = min(kSegment, 2 * bytes - first), steps = round_up(filled, kRun);
    fill(Range{first, first + filled});
    __builtin_memset(panel + filled * kPanel, kAbsentNibble, (steps - filled) * kPanel);
    const Index chunk = kRun * even_block(steps / kRun, kMostRuns<kHalves>);
    for (Index at = 0; at < steps; at += chunk) {
      const Index length = min(chunk, steps - at);
      const Byte* const part = panel + at * kPanel;
      if constexpr (kHalves) count_odd_nibbles(part, length, columns, odd_in_column);
      count(pairs + first + at, stride, ceil_div(rows, 2), part, length, sums, first + at > 0);
    }
  }
  if constexpr (kHalves) {
    for (Index row = 0; row < rows; ++row, sums += kPanel) {
      PairEnd end;
      __builtin_memcpy(&end, pairs + row / 2 * stride + 2 * bytes, sizeof end);
      const Vec<Sum> odd_in_row = splat<Sum>(end.odd_nibbles[row % 2]);
      for (Index i = 0; i < columns; i += kLanes<Sum>) {
        store(sums + i, 2 * load(sums + i) - odd_in_row + load(odd_in_column + i));
      }
    }
  }
  return true;
}

// Calls `body` with a zero of the narrowest type that counts the bits of such a row.
template <class Body>
OPSMITH_INLINE auto with_sum_type(Index bytes, Body body) {
  return bytes < 4096 ? body(std::int16_t{}) : body(std::int32_t{});
}

// result[i] = finish(start(i) + factor * sums[i]), where `start` gives a vector at a time.
template <class Sum, class Start, class Convert>
OPSMITH_INLINE void finish_row(const Sum* sums, Index count, Start start, std::int32_t factor,
                               float* result, Convert convert) {
  constexpr int kWidth = kLanes<float>;
  using Narrow = typename VectorOf<Sum, kWidth * sizeof(Sum)>::Unaligned;
  const auto finish = [&](Index i) {
    // Unsigned, because twice a count may pass 2^31 where the result does not.
    const auto differ =
        __builtin_convertvector(*reinterpret_cast<const Narrow*>(sums + i), Vec<std::uint32_t>);
    const auto exact = (Vec<std::int32_t>)((Vec<std::uint32_t>)start(i) +
                                           static_cast<std::uint32_t>(factor) * differ);
    return convert(exact, i);
  };
  Index i = 0;
  for (; i + kWidth <= count; i += kWidth) store(result + i, finish(i));
  if (i < count) store_first(result + i, finish(i), count - i);
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
