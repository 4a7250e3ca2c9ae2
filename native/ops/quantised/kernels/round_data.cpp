// Rounds data to bytes, with a scale for each block, so that a huge channel coarsens few others.
#include "ops/quantised/kernels/problems.h"
#include "ops/quantised/kernels/rounding.h"

namespace opsmith {
namespace {

constexpr int kW = kLanes<float>;
constexpr int kParts = 16 / kW;  // The vectors of 16 values.

template <int kBits>
constexpr int kBlock = kBits == 8 ? kSpan : kNibbleBlock;
template <int kBits>
constexpr int kShortParts = kBits == 8 ? kParts : 1;

template <class V>
OPSMITH_INLINE V plus_neighbour(V values) {
  return values + shuffle<Swap<1>>(values, values);
}

// Lane i of the result combines all the lanes of vector i.
template <int kCount = kW, class V, class Combine>
OPSMITH_INLINE V fold_each(const V* vectors, Combine combine) {
  if constexpr (kCount == 1) {
    return *vectors;
  } else {
    const V a = fold_each<kCount / 2>(vectors, combine);
    const V b = fold_each<kCount / 2>(vectors + kCount / 2, combine);
    return combine(every_other<0>(a, b), every_other<1>(a, b));
  }
}

// A block's values that share a 16-bit sum of PairDot are two neighbours of each 16, for 8-bit
// weights, and of each four, for 4-bit ones. Given the sums of every 16th, this gives theirs.
template <int kBits, class V>
OPSMITH_INLINE void gather_short_sums(V (&parts)[kParts]) {
  if constexpr (kBits == 4) {
    OPSMITH_UNROLL
    for (int part = 1; part < kParts; ++part) parts[0] += parts[part];
    parts[0] = across_lanes<4>(parts[0], [](V a, V b) { return a + b; });
  }
  OPSMITH_UNROLL
  for (int part = 0; part < kShortParts<kBits>; ++part) parts[part] = plus_neighbour(parts[part]);
}

// A block's levels must meet two more bounds, so that PairDot is exact on any weights. Each leaves
// room for the rounding, which adds up to a half to every level.
//   - The magnitudes of those that share a sum, times the weights' middle level, fit 16 bits.
//   - For 8-bit weights, two neighbours add up to at most 128, since 255 * 128 does not saturate.
// Level 127 must then stand for no less than any lane of the result.
template <int kBits>
OPSMITH_INLINE Singles reach_for_short_sums(const float* block) {
  constexpr int kSharing = kBits == 8 ? 8 : 16, kMost = 32767 / middle_level(kBits) - kSharing / 2;
  Singles reach{}, magnitudes[kParts];
  OPSMITH_UNROLL
  for (int i = 0; i < kBlock<kBits> / kW; ++i) {
    const Singles values = load(block + i * kW);
    if constexpr (kBits == 8) reach = larger(reach, magnitude(plus_neighbour(values)));
    magnitudes[i % kParts] =
        i < kParts ? magnitude(values) : magnitudes[i % kParts] + magnitude(values);
  }
  gather_short_sums<kBits>(magnitudes);
  OPSMITH_UNROLL
  for (int part = 0; part < kShortParts<kBits>; ++part) {
    reach = larger(reach, magnitudes[part] * (127.0f / kMost));
  }
  return reach;
}

// Of a block in each lane.
struct Scales {
  Singles scale, inverse;
};

template <int kBits>
OPSMITH_INLINE Scales choose_scales(const float* x, Index blocks) {
  Singles magnitudes[kW], reaches[kW];
  OPSMITH_UNROLL
  for (int i = 0; i < kW; ++i) magnitudes[i] = reaches[i] = Singles{};
  for (Index i = 0; i < blocks; ++i, x += kBlock<kBits>) {
    Singles most = magnitude(load(x));
    OPSMITH_UNROLL
    for (int at = kW; at < kBlock<kBits>; at += kW) most = larger(most, magnitude(load(x + at)));
    reaches[i] = reach_for_short_sums<kBits>(x);
    magnitudes[i] = most;
  }
  const auto larger_one = [](Singles a, Singles b) { return larger(a, b); };
  // The floor keeps a scale and its inverse normal numbers.
  const Singles largest = larger(fold_each(magnitudes, larger_one), splat(0x1p-118f));
  // The largest value gets a whole level, and so no error.
  const Singles most = largest / larger(largest, fold_each(reaches, larger_one)) * 127;
  const Singles top = __builtin_convertvector(__builtin_convertvector(most, Ints), Singles);
  return {largest / top, top / largest};
}

// Up to as many blocks as there are lanes, into spans that lie `step` apart.
template <int kBits>
OPSMITH_INLINE void round_blocks(const float* x, Index blocks, RoundedSpan* spans, Index step) {
  constexpr std::size_t kPerSpan = kSpan / kBlock<kBits>;
  const Scales scales = choose_scales<kBits>(x, blocks);
  Ints sums[kW];
  OPSMITH_UNROLL
  for (Ints& sum : sums) sum = Ints{};
  for (Index i = 0; i < blocks; ++i, x += kBlock<kBits>) {
    RoundedSpan& span = spans[i / kPerSpan * step];
    const float inverse = scales.inverse[i];
    Ints parts[kParts] = {}, whole{};
    OPSMITH_UNROLL
    for (int at = 0; at < kBlock<kBits>; at += kW) {
      const Ints levels = nearest(load(x + at) * inverse);
      store_as_bytes(span.levels + i % kPerSpan * kBlock<kBits> + at, levels);
      parts[at / kW % kParts] += levels;
    }
    OPSMITH_UNROLL
    for (const Ints part : parts) whole += part;
    sums[i] = whole;
    gather_short_sums<kBits>(parts);
    OPSMITH_UNROLL
    for (int part = 0; part < kShortParts<kBits>; ++part) {
      using Offsets = VectorOf<std::uint16_t, kVectorBytes / 4>::Type;
      constexpr std::uint16_t kMiddle = middle_level(kBits);
      const Offsets offsets = -(__builtin_convertvector((Words)parts[part], Offsets) * kMiddle);
      __builtin_memcpy(span.short_offsets + i % kPerSpan * 2 + part * kW / 2, &offsets,
                       kBits == 8 ? sizeof offsets : sizeof(Word));
    }
  }
  const Ints offsets = fold_each(sums, [](Ints a, Ints b) { return a + b; }) * -middle_level(kBits);
  for (Index i = 0; i < blocks; ++i) {
    spans[i / kPerSpan * step].scales[i % kPerSpan] = scales.scale[i];
    spans[i / kPerSpan * step].offsets[i % kPerSpan] = offsets[i];
  }
}

// Its spans lie `step` apart. Returns the row's factor.
template <int kBits>
float round_row(const float* x, Index depth, RoundedSpan* spans, Index step) {
  const float largest = largest_magnitude(x, depth);
  if (!(largest < kInfinity<float>)) {
    for (Index i = 0; i < ceil_div(depth, kSpan); ++i) spans[i * step] = {};
    return __builtin_nanf("");
  }
  // Keeps the scales, and sums that the weights' scale has yet to multiply, far from the limits.
  const float gain = largest > 0x1p80f ? 0x1p-40f : largest < 0x1p-70f ? 0x1p40f : 1;
  constexpr Index kAtOnce = kW * kBlock<kBits>;
  alignas(64) float copy[kAtOnce];
  for (Index first = 0; first < depth; first += kAtOnce) {
    const Index count = min(kAtOnce, depth - first), padded = round_up(count, kSpan);
    const float* values = x + first;
    if (count < padded || gain != 1) {
      for (Index k = 0; k < padded; k += kW) {
        store(copy + k, k < count ? load_up_to(values + k, count - k) * gain : Singles{});
      }
      values = copy;
    }
    round_blocks<kBits>(values, padded / kBlock<kBits>, spans + first / kSpan * step, step);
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
