// Three passes over each row: the maximum, the sum of exponentials, the scaling. Long rows are
// vectorised along themselves; short ones, and those on an inner axis, across their neighbours.
#include "ops/softmax/kernels/softmax.h"

#include "ops/common/kernels/copy.h"
#include "ops/softmax/kernels/rows.h"
#include "simd/maths.h"

namespace opsmith {
namespace {

constexpr Index kShortRow = 63;

template <bool kLog, class T>
constexpr T kLeftOut = kLog ? -kInfinity<T> : 0;

// Turns inputs into exponents: `rank` orders them, and `exponent` is at most 0.
template <class T>
struct Untempered {
  Vec<T> rank(Vec<T> x) const { return x; }
  Vec<T> exponent(Vec<T> x, Vec<T> top) const { return x - top; }
};

template <class T>
struct Tempered {
  // Halving keeps the difference of any two finite values finite.
  T half, scale;

  explicit Tempered(double temperature) : half(temperature < 0 ? -0.5 : 0.5) {
    constexpr double kLargest = kIsSingle<T> ? __FLT_MAX__ : __DBL_MAX__;
    const double inverse = 2 / __builtin_fabs(temperature);
    scale = temperature == 0 ? __builtin_nan("") : inverse > kLargest ? kLargest : inverse;
    if (scale == 0 && inverse > 0) scale = kIsSingle<T> ? __FLT_DENORM_MIN__ : __DBL_DENORM_MIN__;
  }

  Vec<T> rank(Vec<T> x) const { return x * half; }
  Vec<T> exponent(Vec<T> x, Vec<T> top) const { return (x * half - top) * scale; }
};

// The logarithm needs the sum of the powers less the maximum's, which is 1 and would swamp a small
// remainder. So each lane leaves out the first 1 that it meets, and counts it here instead.
template <class V>
OPSMITH_INLINE V withhold_first_one(V power, V& withheld) {
  const auto is_one = power == 1;
  const V term = is_one ? withheld : power;
  withheld = is_one ? power : withheld;
  return term;
}

template <class V>
OPSMITH_INLINE V log_of_sum(V sum, V withheld) {
  const V excess = sum + (withheld - 1);
  return excess < 1 ? log1p_of_fraction(excess) : log_from_one(1 + excess);
}

template <bool kLog, class T, class Scores, class Keep>
OPSMITH_INLINE void normalize_short_vector(const T* x, T* y, Index count, Scores scores,
                                           Keep keep) {
  using V = Vec<T>;
  const auto or_masked = [&](V value) {
    return first_lanes<T>(count) ? keep(0, count, value, -kInfinity<T>) : splat(-kInfinity<T>);
  };
  const V values = load_first(x, count);
  const V top = largest_lane(or_masked(scores.rank(values)));
  const V exponents = or_masked(scores.exponent(values, top));
  const V powers = exp_of_negative(exponents);
  V withheld{};
  const V sum = sum_of_lanes(kLog ? withhold_first_one(powers, withheld) : powers);
  const V result = kLog ? exponents - log_of_sum(sum, sum_of_lanes(withheld)) : powers / sum;
  store_first(y, keep(0, count, result, kLeftOut<kLog, T>), count);
}

template <bool kLog, class T, class Scores, class Keep>
[[gnu::noinline, gnu::flatten]] void normalize_row(const T* x, T* y, Index count, const T* next_row,
                                                   Scores scores, Keep keep) {
  using V = Vec<T>;
  constexpr Index kW = kLanes<T>, kBlock = kTermsPerSum * kW;

  const auto rank = [&](Index at) {
    return keep(at, kW, scores.rank(load(x + at)), -kInfinity<T>);
  };
  V tops[4];
  OPSMITH_UNROLL
  for (V& top : tops) top = rank(count - kW);
  const bool found = in_blocks(count, 16 * kBlock, [&](Index i, Index end) {
    for (; i + 4 * kW <= end; i += 4 * kW) {
      OPSMITH_UNROLL
      for (int j = 0; j < 4; ++j) tops[j] = larger(tops[j], rank(i + j * kW));
    }
    for (; i + kW <= end; i += kW) tops[0] = larger(tops[0], rank(i));
  });
  const V top = largest_lane(larger(larger(tops[0], tops[1]), larger(tops[2], tops[3])));

  const auto exponent = [&](Index at, Index lanes) {
    return keep(at, lanes, scores.exponent(load_up_to(x + at, lanes), top), -kInfinity<T>);
  };
  V withheld{};
  const auto term = [&](V exponents) {
    const V power = exp_of_negative(exponents);
    return kLog ? withhold_first_one(power, withheld) : power;
  };
  double total = 0;
  const bool summed = found && in_blocks(count, kBlock, [&](Index i, Index end) {
                        V sum{};
                        for (V powers[4]; i + 4 * kW <= end; i += 4 * kW) {
                          OPSMITH_UNROLL
                          for (int j = 0; j < 4; ++j) {
                            // This pass is bound by arithmetic, so the next row's first can have
                            // its data for free.
                            if (j * kVectorBytes % 64 == 0) prefetch(next_row + i + j * kW);
                            powers[j] = term(exponent(i + j * kW, kW));
                          }
                          OPSMITH_UNROLL
                          for (int j = 0; j < (kLog ? 0 : 4); ++j) store(y + i + j * kW, powers[j]);
                          sum += (powers[0] + powers[1]) + (powers[2] + powers[3]);
                        }
                        for (; i < end; i += kW) {
                          const Index lanes = min(kW, end - i);
                          const V exponents = exponent(i, lanes);
                          const V power =
                              term(first_lanes<T>(lanes) ? exponents : splat(-kInfinity<T>));
                          if (!kLog) store_first(y + i, power, lanes);
                          sum += power;
                        }
                        total += sum_of_lanes(sum)[0];
                      });
  if (!summed) return;

  const V factor = kLog ? log_of_sum(splat<T>(total), sum_of_lanes(withheld)) : splat<T>(1 / total);
  const T* source = kLog ? x : y;
  const auto scale = [=](V value) {
    return kLog ? scores.exponent(value, top) - factor : value * factor;
  };
  // Masked powers are 0 already, and stay so unless the row is empty or NaN.
  if (Keep::kIsMasked && (kLog || !(total > 0))) {
    return generate(y, count, [&](Index at, Index lanes) {
      return keep(at, lanes, scale(load_up_to(source + at, lanes)), kLeftOut<kLog, T>);
    });
  }
  in_blocks(count, 16 * kBlock,
            [&](Index i, Index end) { map(source + i, y + i, end - i, scale); });
}

template <bool kLog, class T, class Scores, class Keep>
[[gnu::noinline, gnu::flatten]] void normalize_strip(const T* x, T* y, Strip strip, Scores scores,
                                                     Keep keep) {
  using V = Vec<T>;
  constexpr Index kMaxVectors = kStripWidth / kLanes<T>;
  const Index vectors = ceil_div(strip.width, kLanes<T>);
  V top[kMaxVectors], sum[kMaxVectors], withheld[kMaxVectors], factor[kMaxVectors];
  for (Index v = 0; v < vectors; ++v) {
    top[v] = splat(-kInfinity<T>);
    if (kLog) withheld[v] = V{};
  }

  const auto find_top = [&](Index v, Index at, Index lanes, auto or_masked) {
    top[v] = larger(top[v], or_masked(scores.rank(load_up_to(x + at, lanes)), -kInfinity<T>));
  };
  const auto power_at = [&](Index v, Index at, Index lanes, auto or_masked) {
    const V exponents = scores.exponent(load_up_to(x + at, lanes), top[v]);
    const V power = exp_of_negative(or_masked(exponents, -kInfinity<T>));
    if (kLog) return withhold_first_one(power, withheld[v]);
    store_up_to(y + at, power, lanes);
    return power;
  };
  const auto scale = [&](Index v, Index at, Index lanes, auto or_masked) {
    const V value = load_up_to((kLog ? x : y) + at, lanes);
    const V result = kLog ? scores.exponent(value, top[v]) - factor[v] : value * factor[v];
    store_up_to(y + at, or_masked(result, kLeftOut<kLog, T>), lanes);
  };

  if (!sweep<T>(strip, keep, find_top, [] {})) return;
  keep.join(top, [](T a, T b) { return a > b ? a : b; });
  if (!sum_rows<T>(strip, keep, power_at, sum)) return;
  if (kLog) keep.join(withheld, [](T a, T b) { return a + b; });
  for (Index v = 0; v < vectors; ++v)
    factor[v] = kLog ? log_of_sum(sum[v], withheld[v]) : 1 / sum[v];
  sweep<T>(strip, keep, scale, [] {});
}

// Lays the flags of a run of rows side by side, as `transpose` does their data.
void gather_flags(const SoftmaxMask& mask, Index first_row, Strip strip, std::uint8_t* target) {
  constexpr Index kWordBytes = sizeof(std::uint64_t);
  MaskCursor cursor(mask, first_row);
  const Index stride = mask.stride;
  for (Index i = 0; i < strip.width; i += kWordBytes) {
    const std::uint8_t* rows[kWordBytes];
    for (Index k = 0; k < kWordBytes; ++k) rows[k] = i + k < strip.width ? cursor.next() : rows[0];
    bool is_shared = true;
    for (const std::uint8_t* row : rows) is_shared &= row == rows[0];
    for (Index j = 0; j < strip.count; ++j) {
      std::uint64_t word = 0;
      if (is_shared) {
        word = rows[0][j * stride] * 0x0101'0101'0101'0101u;
      } else {
        OPSMITH_UNROLL
        for (int k = 0; k < kWordBytes; ++k) word |= std::uint64_t{rows[k][j * stride]} << 8 * k;
      }
      __builtin_memcpy(target + j * strip.stride + i, &word, sizeof word);
    }
  }
}

// Turns runs of short rows into strips.
template <bool kLog, class T, class Scores>
[[gnu::noinline]] void normalize_short_rows(const Softmax<T>& p, const Share& share,
                                            Scores scores) {
  constexpr Index kWidth = SoftmaxRows::kTogether;
  Arena arena(share.scratch);
  T* columns = arena.take<T>(p.count * kWidth);
  std::uint8_t* flags = arena.take<std::uint8_t>(p.count * kWidth);
  for (Index row = share.begin; row < share.end; row += kWidth) {
    const Strip strip{p.count, kWidth, min(kWidth, share.end - row)};
    const auto with = [&](auto keep) {
      normalize_strip<kLog>(columns, columns, strip, scores, keep);
    };
    transpose(p.x + row * p.count, p.count, strip.width, p.count, columns, kWidth, true);
    if (p.mask) {
      gather_flags(*p.mask, row, strip, flags);
      with(MaskedStrip<T>{{}, flags, kWidth, false});
    } else {
      p.lengths ? with(StripOfLengths<T>(p.lengths + row, strip.width)) : with(WholeStrip<T>{});
    }
    transpose(columns, kWidth, p.count, strip.width, p.y + row * p.count, p.count);
  }
}

template <bool kLog, class T, class Scores>
[[gnu::noinline]] void normalize_inner_axis(const Softmax<T>& p, const Share& rows, Scores scores) {
  if (p.slabs == Slabs::kTransposed) {
    T* const columns = reinterpret_cast<T*>(rows.scratch);
    const Index slab = p.count * p.inner;
    return for_each_run_of_slabs<T>(p, rows, [&](Index offset, Index slabs, Index pitch) {
      transpose(p.x + offset, slab, slabs, slab, columns, pitch, true);
      for_each_transposed_strip(p, pitch, [&](Index at, Strip strip) {
        normalize_strip<kLog>(columns + at, columns + at, strip, scores, WholeStrip<T>{});
      });
      transpose(columns, pitch, slab, slabs, p.y + offset, slab);
    });
  }
  for_each_strip<T>(p, rows, [&](Index offset, Strip strip, auto keep) {
    normalize_strip<kLog>(p.x + offset, p.y + offset, strip, scores, keep);
  });
}

template <bool kLog, class T, class Scores>
void normalize(const Softmax<T>& p, const Share& share, Scores scores) {
  if (p.inner > 1) return normalize_inner_axis<kLog>(p, share, scores);
  if (p.count <= kShortRow && p.outer >= 2 * kLanes<T>) {
    return normalize_short_rows<kLog>(p, share, scores);
  }
  for_each_row<T>(p, share, [&](Index offset, Index length, auto keep) {
    const T* x = p.x + offset;
    T* y = p.y + offset;
    if (length <= kLanes<T>) {
      normalize_short_vector<kLog>(x, y, length, scores, keep);
    } else {
      normalize_row<kLog>(x, y, length, x + min(p.count, 4096), scores, keep);
    }
    fill<T>(y + length, p.count - length, kLeftOut<kLog, T>);
  });
}

template <class T>
void softmax(const Softmax<T>& p, const Share& share) {
  const auto with = [&](auto scores) {
    p.logarithm ? normalize<true>(p, share, scores) : normalize<false>(p, share, scores);
  };
  p.temperature == 1 ? with(Untempered<T>{}) : with(Tempered<T>(p.temperature));
}

}  // namespace

OPSMITH_KERNEL(Softmax, softmax);

}  // namespace opsmith
