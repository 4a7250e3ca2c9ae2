// Rounds data to bytes, with a scale for each block, so that a huge channel coarsens few others.
#include "ops/quantised/kernels/problems.h"
#include "ops/quantised/kernels/rounding.h"

namespace opsmith {
namespace {

constexpr int kW = kLanes<float>;
constexpr int kParts = 16 / kW;  // The vectors of 16 values.

template <class V>
OPSMITH_INLINE V plus_neighbour(V values) {
  return values + shuffle<Swap<1>>(values, values);
}

// A block with 8-bit weights must meet two more bounds, so that PairDot is exact on any of them.
// Each leaves room for the rounding, which adds up to a half to every level.
//   - Two neighbours add up to at most 128, since 255 * 128 does not saturate.
//   - The magnitudes of the eight that share a 16-bit sum add up to at most 255, for 128 * 255.
// Returns the value that level 127 must then stand for, at least.
OPSMITH_INLINE float reach_for_short_sums(const Singles* values, float largest) {
  Singles reach = splat(largest);
  OPSMITH_UNROLL
  for (int part = 0; part < kParts; ++part) {
    Singles magnitudes = magnitude(values[part]);
    OPSMITH_UNROLL
    for (int i = part; i < kSpan / kW; i += kParts) {
      reach = larger(reach, magnitude(plus_neighbour(values[i])));
      if (i > part) magnitudes += magnitude(values[i]);
    }
    reach = larger(reach, plus_neighbour(magnitudes) * (127.0f / 251));
  }
  return largest_lane(reach)[0];
}

template <int kBits>
OPSMITH_INLINE void round_block(const float* x, float gain, int block, RoundedSpan& span) {
  constexpr int kCount = kBits == 8 ? kSpan : kNibbleBlock, kVectors = kCount / kW;
  Singles values[kVectors], magnitudes{};
  OPSMITH_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    values[i] = load(x + block * kCount + i * kW) * gain;
    magnitudes = larger(magnitudes, magnitude(values[i]));
  }
  const float largest = largest_lane(magnitudes)[0];
  float inverse = 0, scale = 0;
  if (largest > 0x1p-118f) {
    // The largest value gets a whole level, and so no error.
    float top = 127;
    if constexpr (kBits == 8) {
      top = static_cast<int>(largest / reach_for_short_sums(values, largest) * 127);
    }
    inverse = top / largest;
    scale = largest / top;
  }
  Ints sums[kParts] = {}, total{};
  OPSMITH_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const Ints levels = nearest(values[i] * inverse);
    store_as_bytes(span.levels + block * kCount + i * kW, levels);
    sums[i % kParts] -= levels;
  }
  OPSMITH_UNROLL
  for (int part = 0; part < kParts; ++part) {
    const Ints pairs = plus_neighbour(sums[part]) * middle_level(kBits);
    total += pairs;
    if constexpr (kBits == 8) {
      const auto offsets = __builtin_convertvector(
          (Words)pairs, typename VectorOf<std::uint16_t, kVectorBytes / 4>::Type);
      __builtin_memcpy(span.short_offsets + part * kW / 2, &offsets, sizeof offsets);
    }
  }
  span.scales[block] = scale;
  span.offsets[block] = across_lanes<2>(total, [](Ints a, Ints b) { return a + b; })[0];
}

// Its spans lie `step` apart. Returns the row's factor.
template <int kBits>
float round_row(const float* x, Index depth, RoundedSpan* span, Index step) {
  const float largest = largest_magnitude(x, depth);
  if (!(largest < kInfinity<float>)) {
    for (Index i = 0; i < ceil_div(depth, kSpan); ++i) span[i * step] = {};
    return __builtin_nanf("");
  }
  // Keeps the scales, and sums that the weights' scale has yet to multiply, far from the limits.
  const float gain = largest > 0x1p80f ? 0x1p-40f : largest < 0x1p-70f ? 0x1p40f : 1;
  float padded[kSpan];
  for (Index i = 0; i * kSpan < depth; ++i) {
    const float* values = x + i * kSpan;
    if (const Index rest = depth - i * kSpan; rest < kSpan) {
      for (Index k = 0; k < kSpan; k += kW) {
        store(padded + k, k < rest ? load_up_to(values + k, rest - k) : Singles{});
      }
      values = padded;
    }
    round_block<kBits>(values, gain, 0, span[i * step]);
    if constexpr (kBits == 4) round_block<kBits>(values, gain, 1, span[i * step]);
  }
  return 1 / gain;
}

void round_data(const RoundData& p, const Share& share) {
  const RoundedRows& to = p.rounded;
  const auto round = to.bits == 8 ? round_row<8> : round_row<4>;
  for (Index tile = share.begin; tile < share.end; ++tile) {
    const Range rows = split(to.rows, to.tiles, tile);
    RoundedSpan* const first = to.memory + rows.begin * to.spans;
    for (Index row = rows.begin; row < rows.end; ++row) {
      to.factors[row] =
          round(p.x + row * p.row_step, p.depth, first + row - rows.begin, size(rows));
    }
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(RoundData, round_data);

}  // namespace opsmith
