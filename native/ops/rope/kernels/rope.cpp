// Angles are found and reduced in double: in float, one of 100,000 radians is off by 0.004.
#include "ops/rope/kernels/rope.h"

#include "ops/common/kernels/loops.h"
#include "simd/maths.h"

namespace opsmith {
namespace {

using Wide = Vec<double>;

constexpr double kQuarterTurn = 1.5707963267948966;
// A column has one frequency. It is a pair of elements, or with neighbours for pairs, one element.
constexpr Index kColumnsTogether = 256;

// Taylor's series of cos(x) from the power 0, or of sin(x) / x from 1, in powers of x^2.
template <int kCount>
constexpr Polynomial<kCount> wave_series(int power) {
  Polynomial<kCount> series{{1}};
  for (int i = 1; i < kCount; ++i, power += 2) {
    series.coefficients[i] = -series.coefficients[i - 1] / ((power + 1) * (power + 2));
  }
  return series;
}

// To the precision of T, for angles that are counted in quarter turns.
template <class T>
struct Wave {
  Wide sine, cosine;

  OPSMITH_INLINE explicit Wave(Wide quarters) {
    constexpr int kTerms = kIsSingle<T> ? 6 : 9;
    constexpr auto kCosine = wave_series<kTerms>(0), kSine = wave_series<kTerms>(1);
    // Adding this rounds to an integer, and leaves the quadrant in the lowest bits.
    constexpr double kRounder = 0x3p51;
    const Wide rounded = quarters + kRounder;
    // An angle too large for that has no digits within a turn. It must still give a rotation.
    const Wide whole = magnitude(quarters) < 0x1p51 ? rounded - kRounder : quarters;
    const Wide rest = (quarters - whole) * kQuarterTurn, square = rest * rest;
    const Wide across = kSine(square) * rest, along = kCosine(square);
    const auto quadrant = (Vec<std::uint64_t>)rounded;
    const auto is_odd = (Bits<double>)(quadrant << 63);
    sine = negated_in_second_half(blend(is_odd, along, across), quadrant);
    cosine = negated_in_second_half(blend(is_odd, across, along), quadrant + 1);
  }

 private:
  OPSMITH_INLINE static Wide negated_in_second_half(Wide value, Vec<std::uint64_t> quadrant) {
    return (Wide)((Vec<std::uint64_t>)value ^ quadrant >> 1 << 63);
  }
};

// In quarter turns for each step of position. Of two neighbours, the first has it negated, so that
// each element is its own value times the cosine, plus its neighbour's times the sine.
template <class T>
void find_frequencies(const Rope<T>& p, Range columns, double* frequencies) {
  // Powers would be most of a decoder's call. A few products lose nothing that a float can see.
  constexpr Index kPairsPerPower = kIsSingle<T> ? 32 : 1;
  const auto power = [&](Index pair) {
    return pair ? __builtin_pow(p.base, -2.0 * pair / p.width) : 1;
  };
  const double ratio = power(1), unit = (p.is_backwards ? -1 : 1) / kQuarterTurn;
  const int shift = p.is_interleaved;
  double frequency = 0;
  for (Index pair = columns.begin >> shift; pair < columns.end >> shift; ++pair) {
    frequency = pair % kPairsPerPower ? frequency * ratio : power(pair) * unit;
    if (p.is_interleaved) *frequencies++ = -frequency;
    *frequencies++ = frequency;
  }
}

template <class T>
double position_at(const Rope<T>& p, Index at) {
  const void* values = p.position_values;
  if (p.position_dtype == DType::kInt64) return static_cast<const std::int64_t*>(values)[at];
  if (p.position_dtype == DType::kUInt64) return static_cast<const std::uint64_t*>(values)[at];
  return static_cast<const double*>(values)[at];
}

// In elements.
template <class T>
Index offset_of(const Rows& rows, Index row) {
  return (rows.rank == 1 ? row * rows.strides[0] : row_offset(rows, row)) / Index{sizeof(T)};
}

// What all heads share at one position.
template <class T>
struct Turn {
  T *sines, *cosines;
  const T* x;
  T* y;

  void find_waves(double position, const double* frequencies, Index columns) const {
    for_each_vector<double>(columns, [&](Index at, Index lanes) {
      const Wave<T> wave(load_up_to(frequencies + at, lanes) * position);
      store_as(sines + at, wave.sine, kLanes<double>);
      store_as(cosines + at, wave.cosine, kLanes<double>);
    });
  }

  void rotate_neighbours(Index from, Index to, Index columns) const {
    for_each_vector<T>(columns, [turn = *this, from, to](Index at, Index lanes) {
      const Vec<T> own = load_up_to(turn.x + from + at, lanes);
      const Vec<T> crossed = shuffle<Swap<1>>(own, own) * load_up_to(turn.sines + at, lanes);
      store_up_to(turn.y + to + at, fma(own, load_up_to(turn.cosines + at, lanes), crossed), lanes);
    });
  }

  void rotate_halves(Index from, Index to, Index columns, Index half) const {
    for_each_vector<T>(columns, [turn = *this, from, to, half](Index at, Index lanes) {
      const Vec<T> first = load_up_to(turn.x + from + at, lanes);
      const Vec<T> second = load_up_to(turn.x + from + half + at, lanes);
      const Vec<T> sine = load_up_to(turn.sines + at, lanes);
      const Vec<T> cosine = load_up_to(turn.cosines + at, lanes);
      store_up_to(turn.y + to + at, fma(first, cosine, -(second * sine)), lanes);
      store_up_to(turn.y + to + half + at, fma(second, cosine, first * sine), lanes);
    });
  }
};

template <class T>
void rotate_block(const Rope<T>& p, Index block, Range heads, Range columns,
                  const double* frequencies, T* waves) {
  constexpr Index kTogether = Rope<T>::kPositionsTogether;
  const Index first = block * kTogether, count = min(kTogether, p.positions.count - first);
  const Index room = round_up(size(columns), kLanes<T>);
  Turn<T> turns[kTogether];
  for (Index i = 0; i < count; ++i, waves += 2 * room) {
    turns[i] = {waves, waves + room,
                p.x + columns.begin + offset_of<T>(p.positions.in_data, first + i),
                p.y + columns.begin + offset_of<T>(p.positions.in_result, first + i)};
    turns[i].find_waves(position_at(p, first + i), frequencies, size(columns));
  }
  in_blocks(size(heads), 1, [&](Index head, Index) {
    const Index from = offset_of<T>(p.heads.in_data, heads.begin + head);
    const Index to = offset_of<T>(p.heads.in_result, heads.begin + head);
    for (Index i = 0; i < count; ++i) {
      p.is_interleaved ? turns[i].rotate_neighbours(from, to, size(columns))
                       : turns[i].rotate_halves(from, to, size(columns), p.width / 2);
    }
  });
}

template <class T>
[[gnu::flatten]] void rope(const Rope<T>& p, const Share& share) {
  const Index heads = p.heads.count, first_block = share.begin ? share.begin / heads : 0;
  const Index blocks = ceil_div(share.end, heads) - first_block;
  in_blocks(p.is_interleaved ? p.width : p.width / 2, kColumnsTogether, [&](Index left, Index end) {
    double frequencies[kColumnsTogether];
    find_frequencies(p, {left, end}, frequencies);
    in_blocks(blocks, 1, [&](Index i, Index) {
      const Index block = first_block + i, start = block * heads;
      rotate_block(p, block, {max(share.begin - start, 0), min(share.end - start, heads)},
                   {left, end}, frequencies, reinterpret_cast<T*>(share.scratch));
    });
  });
}

}  // namespace

OPSMITH_KERNEL(Rope, rope);

}  // namespace opsmith
