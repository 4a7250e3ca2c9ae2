// Chooses a weight's scales and levels. No sum runs across lanes and no multiply-add is fused, so
// every instruction set gives the same bytes.
#include "ops/quantised/kernels/problems.h"
#include "ops/quantised/kernels/rounding.h"

namespace opsmith {
namespace {

constexpr Index kW = kLanes<float>;
constexpr float kSmallestNormal = 0x1p-126f;  // Values that are all smaller become 0.

// False if a value is not finite.
bool round_to_bytes(const float* values, Index depth, Word* row) {
  const float largest = largest_magnitude(values, depth);
  if (!(largest < kInfinity<float>)) return false;
  float scale = largest < kSmallestNormal ? 0 : largest / 127;
  if (scale * 127 == kInfinity<float>) scale *= 1 - 0x1p-23f;
  __builtin_memcpy(row, &scale, sizeof scale);
  const float divisor = scale == 0 ? 1 : scale;
  auto* const levels = reinterpret_cast<std::int8_t*>(row + header_words({8}));
  for (Index i = 0; i < round_up(depth, kSpan); i += kW) {
    const Singles ratio = i < depth ? load_up_to(values + i, depth - i) / divisor : Singles{};
    // As a byte, this is the level plus 128.
    store_as_bytes(levels + i, nearest(limited(ratio, -127, 127)) ^ -128);
  }
  return true;
}

// Finds the nearest levels to four values in each lane, and gives `table`'s entry for each in a
// byte.
OPSMITH_INLINE Naturals nearest_levels(const Singles* values, float factor, const Byte* table) {
  // Twice a value is compared with the sum of two levels, so that its fraction does not matter.
  Naturals doubled{};
  OPSMITH_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Singles twice = limited(values[i] * (2 * factor) + 2 * middle_level(4), 0, 127);
    doubled |= (Naturals) __builtin_convertvector(twice, Ints) << 8 * i;
  }
  Bytes entries = splat(table[0]);
  OPSMITH_UNROLL
  for (int i = 1; i < 16; ++i) {
    const std::int8_t bound = kNibbleLevels[i - 1] + kNibbleLevels[i];
    entries = (Vec<std::int8_t>)doubled >= bound ? splat(table[i]) : entries;
  }
  return (Naturals)entries;
}

// The scale with the least squared error, for a block in each lane. Large values count for more,
// as they tend to meet large data. Each trial puts the extreme value near an end of the levels, and
// then fits a scale to the levels that result. The last one suits blocks of only 0 and +-x.
Singles search_scale(const Singles* block) {
  constexpr float kTrials[] = {-32, -31, -33, -30, -34, -29, -35, -28, -36, -27, 28, 29.7, 9};
  Singles extreme{};
  for (Index i = 0; i < kNibbleBlock; ++i) {
    extreme = magnitude(block[i]) > magnitude(extreme) ? block[i] : extreme;
  }
  Singles ratios[kNibbleBlock], importance[kNibbleBlock];
  for (Index i = 0; i < kNibbleBlock; ++i) {
    ratios[i] = block[i] / (extreme == 0 ? 1 : extreme);
    importance[i] = magnitude(ratios[i]) + 0.1f;
  }
  Singles best{}, best_gain{};
  for (const float trial : kTrials) {
    Singles products{}, squares{};
    for (Index first = 0; first < kNibbleBlock; first += 4) {
      const Naturals levels = nearest_levels(ratios + first, trial, kNibbleLevels);
      OPSMITH_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Ints whole = (Ints)(levels >> 8 * i & 0xff) - middle_level(4);
        const Singles level = __builtin_convertvector(whole, Singles);
        products += importance[first + i] * level * ratios[first + i];
        squares += importance[first + i] * level * level;
      }
    }
    // The margin keeps the first of the trials that only rounding tells apart.
    const Singles fit = products / larger(squares, splat(1.0f)), gain = fit * products;
    const auto is_better = gain > best_gain * (1 + 0x1p-18f);
    best = is_better ? fit : best;
    best_gain = is_better ? gain : best_gain;
  }
  constexpr float kLargest = 0x1.fep122f;  // 32 times this is finite.
  const Singles scale =
      magnitude(extreme) < kSmallestNormal ? 0 : limited(best * extreme, -kLargest, kLargest);
  return (Singles)((Naturals)extend(to_bfloat16(scale)) << 16);
}

// Up to half as many spans as there are lanes. False if a value is not finite.
bool round_to_nibbles(const RoundWeights& p, Index first, Index count) {
  const Index spans = ceil_div(p.depth, kSpan);
  alignas(64) float padded[kW * kNibbleBlock];
  for (Index i = 0, row = first / spans, span = first % spans; i < kW / 2; ++i) {
    const Index length = i < count ? p.depth - span * kSpan : 0;
    for (Index k = 0; k < kSpan; k += kW) {
      store(padded + i * kSpan + k,
            k < length ? load_up_to(p.values + row * p.depth + span * kSpan + k, length - k)
                       : Singles{});
    }
    if (++span == spans) span = 0, ++row;
  }
  if (!(largest_magnitude(padded, kW * kNibbleBlock) < kInfinity<float>)) return false;
  Singles block[kNibbleBlock];
  for (Index k = 0; k < kNibbleBlock; k += kW) load_columns(padded + k, kNibbleBlock, block + k);

  const Singles scale = search_scale(block), divisor = scale == 0 ? 1 : scale;
  for (Singles& values : block) values /= divisor;
  static constexpr Byte kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  Naturals words[4] = {};
  for (int i = 0; i < 8; ++i) {
    words[i % 4] |= nearest_levels(block + 4 * i, 1, kIndices) << i / 4 * 4;
  }
  for (Index i = 0; i < count; ++i) {
    Word* const span = p.stored + (first + i) * span_words({4});
    span[0] = ((Naturals)scale)[2 * i] >> 16 | ((Naturals)scale)[2 * i + 1];
    for (int j = 0; j < 8; ++j) span[1 + j] = words[j % 4][2 * i + j / 4];
  }
  return true;
}

void round_weights(const RoundWeights& p, const Share& share) {
  for (Index unit = share.begin; unit < share.end; unit += p.bits == 8 ? 1 : kW / 2) {
    const bool is_finite = p.bits == 8 ? round_to_bytes(p.values + unit * p.depth, p.depth,
                                                        p.stored + unit * row_words({8}, p.depth))
                                       : round_to_nibbles(p, unit, min(kW / 2, share.end - unit));
    if (!is_finite) return __atomic_store_n(p.is_finite, false, __ATOMIC_RELAXED);
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(RoundWeights, round_weights);

}  // namespace opsmith
