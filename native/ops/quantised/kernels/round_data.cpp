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

struct EveryFourth {
  static constexpr int source(int i, int lanes) { return 4 * i % lanes; }
};

// Of a block in each lane.
struct Scales {
  Singles scale, inverse;
};

// Each block takes the largest magnitude of its 2 or 4 neighbours, if none of theirs then grows
// more than twofold. Scaling the sums after every span would take a tenth of a product's time.
OPSMITH_INLINE Singles shared_by_runs(Singles own) {
  Singles shared = own, most = own, least = own;
  const auto widen_run = [&](auto swap) __attribute__((always_inline)) {
    most = larger(most, shuffle<decltype(swap)>(most, most));
    least = smaller(least, shuffle<decltype(swap)>(least, least));
    shared = most <= 2 * least ? most : shared;
  };
  widen_run(Swap<1>{});
  widen_run(Swap<2>{});
  return shared;
}

template <int kBits, bool kHasRuns>
OPSMITH_INLINE Scales choose_scales(const float* x, Index blocks) {
  Singles magnitudes[kW], reaches[kW];
  OPSMITH_UNROLL
  for (int i = 0; i < kW; ++i) magnitudes[i] = reaches[i] = Singles{};
  for (Index i = 0; i < blocks; ++i, x += kBlock<kBits>) {
    Singles most = magnitude(load(x));
    OPSMITH_UNROLL
    for (int at = kW; at < kBlock<kBits>; at += kW) most = larger(most, magnitude(load(x + at)));
    if constexpr (!kHasRuns) reaches[i] = reach_for_short_sums<kBits>(x);
    magnitudes[i] = most;
  }
  const auto larger_one = [](Singles a, Singles b) { return larger(a, b); };
  // The floor keeps a scale and its inverse normal numbers.
  const Singles largest = larger(fold_each(magnitudes, larger_one), splat(0x1p-118f));
  if constexpr (kHasRuns) {
    const Singles shared = shared_by_runs(largest);
    return {shared / 127, 127 / shared};
  }
  // The largest value gets a whole level, and so no error.
  const Singles most = largest / larger(largest, fold_each(reaches, larger_one)) * 127;
  const Singles top = __builtin_convertvector(__builtin_convertvector(most, Ints), Singles);
  return {largest / top, top / largest};
}

OPSMITH_INLINE void join_runs(RoundedSpan* spans, Index count, Index step) {
  constexpr Index kLongest = 4;  // So that runs do not depend on the number of lanes.
  std::int32_t carried = 0;
  for (Index i = count - 1; i >= 0; --i) {
    RoundedSpan& span = spans[i * step];
    const bool joins = i % kLongest != 0 && spans[(i - 1) * step].scales[0] == span.scales[0];
    const std::int32_t offset = span.offsets[0] + carried;
    carried = offset * joins;
    span.offsets[0] = offset - carried;
    if (i > 0) spans[(i - 1) * step].run_goes_on = joins;
  }
}

// Up to as many blocks as there are lanes, into spans that lie `step` apart. Meanwhile it fetches
// as many values from `next` on. Given `rest`, which may be `x`, it stores there what is left over.
template <int kBits, bool kHasRuns>
OPSMITH_INLINE void round_blocks(const float* x, Index blocks, const Scales& scales,
                                 RoundedSpan* spans, Index step, const float* next, float* rest) {
  constexpr std::size_t kPerSpan = kSpan / kBlock<kBits>;
  Ints sums[kW];
  OPSMITH_UNROLL
  for (Ints& sum : sums) sum = Ints{};
  for (Index i = 0; i < blocks; ++i, x += kBlock<kBits>) {
    RoundedSpan& span = spans[i / kPerSpan * step];
    const float inverse = scales.inverse[i];
    Ints parts[kParts] = {}, whole{};
    OPSMITH_UNROLL
    for (int at = 0; at < kBlock<kBits>; at += kW) {
      if (at % 16 == 0) prefetch(next + i * kBlock<kBits> + at);
      const Singles values = load(x + at);
      const Ints levels = nearest(values * inverse);
      if (kBits == 4 && rest) {
        const Singles rounded = __builtin_convertvector(levels, Singles) * scales.scale[i];
        store(rest + i * kBlock<kBits> + at, values - rounded);
      }
      store_as_bytes(span.levels + i % kPerSpan * kBlock<kBits> + at, levels);
      parts[at / kW % kParts] += levels;
    }
    OPSMITH_UNROLL
    for (const Ints part : parts) whole += part;
    sums[i] = whole;
    span.run_goes_on = false;
    if constexpr (kHasRuns) continue;
    gather_short_sums<kBits>(parts);
    OPSMITH_UNROLL
    for (int part = 0; part < kShortParts<kBits>; ++part) {
      constexpr std::uint16_t kMiddle = middle_level(kBits);
      const auto halves = (UnsignedShorts)parts[part];
      const UnsignedShorts offsets = -(shuffle<EveryFourth>(halves, halves) * kMiddle);
      __builtin_memcpy(span.short_offsets + i % kPerSpan * 2 + part * kW / 2, &offsets,
                       kBits == 8 ? sizeof offsets / 4 : sizeof(Word));
    }
  }
  const Ints offsets = fold_each(sums, [](Ints a, Ints b) { return a + b; }) * -middle_level(kBits);
  for (Index i = 0; i < blocks; ++i) {
    spans[i / kPerSpan * step].scales[i % kPerSpan] = scales.scale[i];
    spans[i / kPerSpan * step].offsets[i % kPerSpan] = offsets[i];
  }
  if constexpr (kHasRuns) join_runs(spans, blocks, step);
}

// Keeps the scales, and sums that the weights' scale has yet to multiply, far from the limits. It
// is NaN for a row that is not finite.
OPSMITH_INLINE float gain_for(const float* x, Index depth) {
  const float largest = largest_magnitude(x, depth);
  if (!(largest < kInfinity<float>)) return __builtin_nanf("");
  return largest > 0x1p80f ? 0x1p-40f : largest < 0x1p-70f ? 0x1p40f : 1;
}

// Each stage is one long chain, so it is done for all rows before the next, and they overlap.
template <int kBits, bool kHasRuns>
void round_tile(const RoundData& p, Range rows, RoundedSpan* spans) {
  constexpr Index kAtOnce = kW * kBlock<kBits>, kMostRows = RoundedRows::kTileRows;
  const Index height = size(rows), terms = kBits == 4 ? p.rounded.format.terms : 1;
  const Index ahead = min(height, p.rounded.rows - rows.end) * p.row_step;
  const float* const x = p.x + rows.begin * p.row_step;
  float gains[kMostRows];
  for (Index r = 0; r < height; ++r) {
    gains[r] = gain_for(x + r * p.row_step, p.depth);
    p.rounded.factors[rows.begin + r] = 1 / gains[r];
  }
  alignas(64) float copies[kMostRows][kAtOnce];
  for (Index first = 0; first < p.depth; first += kAtOnce) {
    const Index count = min(kAtOnce, p.depth - first), padded = round_up(count, kSpan);
    const float* values[kMostRows];
    for (Index r = 0; r < height; ++r) {
      values[r] = x + r * p.row_step + first;
      if (count == padded && gains[r] == 1) continue;
      for (Index k = 0; k < padded; k += kW) {
        const bool is_value = k < count && gains[r] > 0;
        store(copies[r] + k,
              is_value ? load_up_to(values[r] + k, count - k) * gains[r] : Singles{});
      }
      values[r] = copies[r];
    }
    for (Index term = 0; term < terms; ++term) {
      const Index blocks = padded / kBlock<kBits>;
      RoundedSpan* const target = spans + (first / kSpan * terms + term) * height;
      Scales scales[kMostRows];
      for (Index r = 0; r < height; ++r)
        scales[r] = choose_scales<kBits, kHasRuns>(values[r], blocks);
      for (Index r = 0; r < height; ++r) {
        round_blocks<kBits, kHasRuns>(values[r], blocks, scales[r], target + r, terms * height,
                                      x + r * p.row_step + first + ahead,
                                      term + 1 < terms ? copies[r] : nullptr);
        values[r] = copies[r];
      }
    }
  }
}

float sum_of_row(const RoundedSpan* spans, Index count, Index step) {
  float sum = 0;
  for (Index i = 0; i < count; ++i) sum += spans[i * step].offsets[0] * spans[i * step].scales[0];
  return sum / -middle_level(8);
}

void round_data(const RoundData& p, const Share& share) {
  const RoundedRows& to = p.rounded;
  const auto round = to.format.bits == 4         ? round_tile<4, false>
                     : to.dot == ByteDot::kPairs ? round_tile<8, false>
                                                 : round_tile<8, true>;
  for (Index tile = share.begin; tile < share.end; ++tile) {
    const Range rows = split(to.rows, to.tiles, tile);
    RoundedSpan* const first = to.memory + rows.begin * to.spans;
    round(p, rows, first);
    for (Index r = 0; r < size(rows) && header_words(to.format) > 1; ++r) {
      to.sums[rows.begin + r] = sum_of_row(first + r, to.spans, size(rows));
    }
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(RoundData, round_data);

}  // namespace opsmith
