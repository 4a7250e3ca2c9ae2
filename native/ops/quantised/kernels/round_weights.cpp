// Chooses a weight's scales and levels. No sum runs across lanes and no multiply-add is fused, so
// every instruction set gives the same bytes.
#include "ops/quantised/kernels/problems.h"
#include "ops/quantised/kernels/rounding.h"

namespace opsmith {
namespace {

constexpr Index kW = kLanes<float>;

// False if a value is not finite.
bool round_to_bytes(const float* values, Index depth, Word* row) {
  const float largest = largest_magnitude(values, depth);
  if (!(largest < kInfinity<float>)) return false;
  float scale = largest / 127;
  if (scale * 127 == kInfinity<float>) scale *= 1 - 0x1p-23f;
  __builtin_memcpy(row, &scale, sizeof scale);
  const float divisor = scale == 0 ? 1 : scale;
  auto* const levels = reinterpret_cast<std::int8_t*>(row + header_words(8));
  for (Index i = 0; i < round_up(depth, kSpan); i += kW) {
    const Singles ratio = i < depth ? load_up_to(values + i, depth - i) / divisor : Singles{};
    // As a byte, this is the level plus 128.
    store_as_bytes(levels + i, nearest(limited(ratio, -127, 127)) ^ -128);
  }
  return true;
}

// The scale with the least squared error, for a block in each lane. Each trial puts the extreme
// value near an end of the levels, and then fits a scale to the levels that result. The scale's
// sign lets that value have the longer, negative side.
Singles search_scale(const Singles* block) {
  constexpr float kTrials[] = {-8, -7.75, -8.25, -7.5, -8.5, -7.25, -8.75, -7, -9, -6.75, 7, 7.4};
  Singles extreme{};
  for (Index i = 0; i < kNibbleBlock; ++i) {
    extreme = magnitude(block[i]) > magnitude(extreme) ? block[i] : extreme;
  }
  Singles ratios[kNibbleBlock];
  for (Index i = 0; i < kNibbleBlock; ++i) ratios[i] = block[i] / (extreme == 0 ? 1 : extreme);
  Singles best{}, best_gain{};
  for (const float trial : kTrials) {
    Singles products{}, squares{};
    for (const Singles ratio : ratios) {
      constexpr float kNoFraction = 0x1.8p23f;
      const Singles level = (limited(ratio * trial, -8, 7) + kNoFraction) - kNoFraction;
      products += level * ratio;
      squares += level * level;
    }
    // The margin keeps the first of the trials that only rounding tells apart.
    const Singles fit = products / larger(squares, splat(1.0f)), gain = fit * products;
    const auto is_better = gain > best_gain * (1 + 0x1p-18f);
    best = is_better ? fit : best;
    best_gain = is_better ? gain : best_gain;
  }
  constexpr float kLargest = 0x1.fep124f;  // Eight times this is finite.
  const Singles scale = limited(best * extreme, -kLargest, kLargest);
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
  Naturals words[4] = {};
  for (int i = 0; i < kNibbleBlock; ++i) {
    const Ints level = nearest(limited(block[i] / divisor, -8, 7)) + middle_level(4);
    words[i % 16 / 4] |= (Naturals)level << (i % 4 * 8 + i / 16 * 4);
  }
  for (Index i = 0; i < count; ++i) {
    Word* const span = p.stored + (first + i) * span_words(4);
    span[0] = ((Naturals)scale)[2 * i] >> 16 | ((Naturals)scale)[2 * i + 1];
    for (int j = 0; j < 8; ++j) span[1 + j] = words[j % 4][2 * i + j / 4];
  }
  return true;
}

void round_weights(const RoundWeights& p, const Share& share) {
  for (Index unit = share.begin; unit < share.end; unit += p.bits == 8 ? 1 : kW / 2) {
    const bool is_finite = p.bits == 8 ? round_to_bytes(p.values + unit * p.depth, p.depth,
                                                        p.stored + unit * row_words(8, p.depth))
                                       : round_to_nibbles(p, unit, min(kW / 2, share.end - unit));
    if (!is_finite) return __atomic_store_n(p.is_finite, false, __ATOMIC_RELAXED);
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(RoundWeights, round_weights);

}  // namespace opsmith
