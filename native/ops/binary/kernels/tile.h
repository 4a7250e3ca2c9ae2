// The tiled XNOR-popcount product, under dense layers, convolution and search.
//
// A panel holds the columns' bits a nibble to a byte, so that one table look-up compares a vector
// of columns with two rows. Counts are summed in nibbles for 3 steps, in bytes for 63, and then
// widened.
#pragma once

#include "ops/binary/kernels/binary.h"
#include "simd/bytes.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

constexpr int kPanelVectors = 4;
constexpr Index kPanel = kPanelVectors * kVectorBytes;
// The steps in a panel at one time: a multiple of 3, and of the 32 that a transposition makes.
constexpr Index kSegment = 2016;

// The kVectorBytes bytes as numbers of type Sum, added to or stored in `sums`.
template <class Sum>
OPSMITH_INLINE void widen(Bytes counts, Sum* sums, bool adds) {
  using Words16 = Vec<std::uint16_t>;
  const auto put = [&](Index at, auto wide) {
    store(sums + at, adds ? load(sums + at) + (Vec<Sum>)wide : (Vec<Sum>)wide);
  };
  const Words16 halves[] = {(Words16)zip<0>(counts, Bytes{}), (Words16)zip<1>(counts, Bytes{})};
  OPSMITH_UNROLL
  for (int i = 0; i < 2; ++i) {
    if constexpr (sizeof(Sum) == 2) {
      put(i * kLanes<Sum>, halves[i]);
    } else {
      put(2 * i * kLanes<Sum>, zip<0>(halves[i], Words16{}));
      put((2 * i + 1) * kLanes<Sum>, zip<1>(halves[i], Words16{}));
    }
  }
}

// Up to 63 steps of every pair of rows, over the first kVectors of the panel.
template <int kVectors, class Sum>
void count_steps(const Byte* pairs, Index stride, Index pair_count, const Byte* panel, Index steps,
                 Sum* sums, bool adds) {
  for (; pair_count > 0; --pair_count, pairs += stride, sums += 2 * kPanel) {
    // `both` wraps, and holds the first row's count plus 16 times the second's.
    Bytes both[kVectors] = {}, second[kVectors] = {};
    const Byte* nibbles = panel;
    for (const Byte* step = pairs; step != pairs + steps; step += 3, nibbles += 3 * kPanel) {
      const NibblePair a(step[0]), b(step[1]), c(step[2]);
      OPSMITH_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Byte* const at = nibbles + v * kVectorBytes;
        const Bytes counts = a.differences(load(at)) + b.differences(load(at + kPanel)) +
                             c.differences(load(at + 2 * kPanel));
        both[v] += counts;
        second[v] += high_nibbles(counts);
      }
    }
    OPSMITH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      widen(both[v] - (shift_up(second[v], 4) & 0xf0), sums + v * kVectorBytes, adds);
      widen(second[v], sums + kPanel + v * kVectorBytes, adds);
    }
  }
}

// Sets sums[row * kPanel + column] to the bits that differ, for rows of `bytes` bytes.
// `fill(Range)` puts those steps into the panel, from its start.
template <class Sum, class Fill>
bool count_panel(const Byte* pairs, Index rows, Index bytes, Index columns, Byte* panel, Sum* sums,
                 Fill fill) {
  constexpr decltype(&count_steps<1, Sum>) kByVectors[kPanelVectors] = {
      count_steps<1, Sum>, count_steps<2, Sum>, count_steps<3, Sum>, count_steps<4, Sum>};
  const auto count = kByVectors[(columns - 1) / kVectorBytes];
  if (bytes == 0) __builtin_memset(sums, 0, rows * kPanel * sizeof(Sum));
  for (Index first = 0; first < 2 * bytes; first += kSegment) {
    if (first && cancelled()) return false;
    const Index filled = min(kSegment, 2 * bytes - first), steps = round_up(filled, 3);
    fill(Range{first, first + filled});
    __builtin_memset(panel + filled * kPanel, kAbsentNibble, (steps - filled) * kPanel);
    const Index chunk = 3 * even_block(steps / 3, 21);
    for (Index at = 0; at < steps; at += chunk) {
      count(pairs + first + at, pair_stride(bytes), ceil_div(rows, 2), panel + at * kPanel,
            min(chunk, steps - at), sums, first + at > 0);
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
