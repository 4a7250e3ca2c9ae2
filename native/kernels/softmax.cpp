// Three passes over each row: the maximum, the sum of exponentials, the scaling. Long rows are
// vectorised along themselves; short ones, and those on an inner axis, across their neighbours.
#include "kernels/softmax.h"

#include "kernels/copy.h"
#include "simd/maths.h"

namespace opsmith {
namespace {

constexpr Index kShortRow = 48;
constexpr Index kStripWidth = 256;
// Partial sums are set aside after this many vectors, so that long sums neither drift nor stall.
constexpr Index kTermsPerSum = 64;
constexpr Index kTermsPerPoll = 1 << 14;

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

// Calls `body` on blocks of [0, count). False if the call was cancelled.
template <class Body>
OPSMITH_INLINE bool in_blocks(Index count, Index block, Body body) {
  for (Index begin = 0, blocks = 1; begin < count; begin += block, ++blocks) {
    body(begin, min(begin + block, count));
    if (blocks % (kTermsPerPoll / kTermsPerSum) == 0 && cancelled()) return false;
  }
  return true;
}

template <bool kLog, class T, class Scores>
OPSMITH_INLINE void normalize_short_vector(const T* x, T* y, Index count, Scores scores) {
  using V = Vec<T>;
  const V values = load_first(x, count);
  const auto used = first_lanes<T>(count);
  const V top = largest_lane(used ? scores.rank(values) : splat(-kInfinity<T>));
  const V exponents = used ? scores.exponent(values, top) : splat(-kInfinity<T>);
  const V powers = exp_of_negative(exponents), sum = sum_of_lanes(powers);
  store_first(y, kLog ? exponents - log_from_one(sum) : powers / sum, count);
}

template <bool kLog, class T, class Scores>
void normalize_row(const T* x, T* y, Index count, const T* next_row, Scores scores) {
  using V = Vec<T>;
  constexpr Index kW = kLanes<T>, kBlock = kTermsPerSum * kW;

  V tops[4];
  for (V& top : tops) top = scores.rank(load(x + count - kW));
  const bool found = in_blocks(count, 16 * kBlock, [&](Index i, Index end) {
    for (; i + 4 * kW <= end; i += 4 * kW) {
      OPSMITH_UNROLL
      for (int j = 0; j < 4; ++j) tops[j] = larger(tops[j], scores.rank(load(x + i + j * kW)));
    }
    for (; i + kW <= end; i += kW) tops[0] = larger(tops[0], scores.rank(load(x + i)));
  });
  const V top = largest_lane(larger(larger(tops[0], tops[1]), larger(tops[2], tops[3])));

  double total = 0;
  const bool summed =
      found && in_blocks(count, kBlock, [&](Index i, Index end) {
        V sum{};
        for (V powers[4]; i + 4 * kW <= end; i += 4 * kW) {
          OPSMITH_UNROLL
          for (int j = 0; j < 4; ++j) {
            // This pass is bound by arithmetic, so the next row's first can have its data for free.
            if (j * kVectorBytes % 64 == 0) prefetch(next_row + i + j * kW);
            powers[j] = exp_of_negative(scores.exponent(load(x + i + j * kW), top));
          }
          OPSMITH_UNROLL
          for (int j = 0; j < (kLog ? 0 : 4); ++j) store(y + i + j * kW, powers[j]);
          sum += (powers[0] + powers[1]) + (powers[2] + powers[3]);
        }
        for (; i < end; i += kW) {
          const Index lanes = min(kW, end - i);
          const V exponents = scores.exponent(load_first(x + i, lanes), top);
          const V power = exp_of_negative(first_lanes<T>(lanes) ? exponents : splat(-kInfinity<T>));
          if (!kLog) store_first(y + i, power, lanes);
          sum += power;
        }
        total += sum_of_lanes(sum)[0];
      });
  if (!summed) return;

  const V factor = kLog ? log_from_one(splat<T>(total)) : splat<T>(1 / total);
  in_blocks(count, 16 * kBlock, [&](Index i, Index end) {
    map((kLog ? x : y) + i, y + i, end - i,
        [=](V value) { return kLog ? scores.exponent(value, top) - factor : value * factor; });
  });
}

// `width` rows, at most kStripWidth, that lie side by side with their elements `stride` apart.
template <bool kLog, bool kMasked, class T, class Scores>
void normalize_strip(const T* x, T* y, Index count, Index stride, Index width,
                     const std::int64_t* lengths, Scores scores) {
  using V = Vec<T>;
  constexpr Index kW = kLanes<T>, kMaxVectors = kStripWidth / kW;
  const Index vectors = ceil_div(width, kW);
  V top[kMaxVectors], sum[kMaxVectors], total[kMaxVectors], lost[kMaxVectors];
  Bits<T> remaining[kMaxVectors];
  for (Index v = 0; v < vectors; ++v) {
    top[v] = splat(-kInfinity<T>);
    sum[v] = total[v] = lost[v] = V{};
  }

  // Calls `visit(v, offset, lanes, or_masked)` on every vector, and `after_block` now and then.
  const auto sweep = [&](auto visit, auto after_block) {
    return in_blocks(count, kTermsPerSum, [&](Index begin, Index end) {
      for (Index i = 0; kMasked && i < vectors * kW; ++i) {
        remaining[i / kW][i % kW] = i < width ? clamp(lengths[i], begin, end) - begin : 0;
      }
      for (Index j = begin; j < end; ++j) {
        Index v = 0;
        const auto or_masked = [&](V value, T masked) {
          if (!kMasked) return value;
          return static_cast<IntegerLike<T>>(j - begin) < remaining[v] ? value : splat(masked);
        };
        for (; v < width / kW; ++v) visit(v, j * stride + v * kW, kW, or_masked);
        if (v < vectors) visit(v, j * stride + v * kW, width % kW, or_masked);
      }
      after_block();
    });
  };

  const auto find_top = [&](Index v, Index at, Index lanes, auto or_masked) {
    top[v] = larger(top[v], or_masked(scores.rank(load_up_to(x + at, lanes)), -kInfinity<T>));
  };
  const auto add_power = [&](Index v, Index at, Index lanes, auto or_masked) {
    const V exponents = scores.exponent(load_up_to(x + at, lanes), top[v]);
    const V power = exp_of_negative(or_masked(exponents, -kInfinity<T>));
    if (!kLog) store_up_to(y + at, power, lanes);
    sum[v] += power;
  };
  const auto add_sums_with_compensation = [&] {
    for (Index v = 0; v < vectors; ++v) {
      const V term = sum[v] + lost[v], next = total[v] + term;
      lost[v] = term - (next - total[v]);
      total[v] = next;
      sum[v] = V{};
    }
  };
  const auto scale = [&](Index v, Index at, Index lanes, auto or_masked) {
    const V value = load_up_to((kLog ? x : y) + at, lanes);
    const V result = kLog ? or_masked(scores.exponent(value, top[v]) - total[v], -kInfinity<T>)
                          : or_masked(value * total[v], 0);
    store_up_to(y + at, result, lanes);
  };

  if (!sweep(find_top, [] {}) || !sweep(add_power, add_sums_with_compensation)) return;
  for (Index v = 0; v < vectors; ++v) total[v] = kLog ? log_from_one(total[v]) : 1 / total[v];
  sweep(scale, [] {});
}

template <bool kLog, class T, class Scores>
[[gnu::noinline]] void normalize_across_rows(const Softmax<T>& p, const Share& share,
                                             Scores scores) {
  for (Index row = share.begin, width; row < share.end; row += width) {
    const auto strip = [&](const T* x, T* y, Index stride) {
      p.lengths ? normalize_strip<kLog, true>(x, y, p.count, stride, width, p.lengths + row, scores)
                : normalize_strip<kLog, false>(x, y, p.count, stride, width, nullptr, scores);
    };
    if (p.inner > 1) {
      width = min(min(kStripWidth, share.end - row), p.inner - row % p.inner);
      const Index offset = row / p.inner * p.count * p.inner + row % p.inner;
      strip(p.x + offset, p.y + offset, p.inner);
    } else {
      constexpr Index kWidth = Softmax<T>::kRowsTogether;
      width = min(kWidth, share.end - row);
      T* columns = reinterpret_cast<T*>(share.scratch);
      transpose(p.x + row * p.count, p.count, width, p.count, columns, kWidth, true);
      strip(columns, columns, kWidth);
      transpose(columns, kWidth, p.count, width, p.y + row * p.count, p.count);
    }
  }
}

template <bool kLog, class T, class Scores>
void normalize(const Softmax<T>& p, const Share& share, Scores scores) {
  if (p.inner > 1 || (p.count <= kShortRow && p.outer >= 2 * kLanes<T>)) {
    return normalize_across_rows<kLog>(p, share, scores);
  }
  for (Index row = share.begin; row < share.end; ++row) {
    const T* x = p.x + row * p.count;
    T* y = p.y + row * p.count;
    const Index length = p.lengths ? clamp(p.lengths[row], 0, p.count) : p.count;
    if (length <= kLanes<T>) {
      normalize_short_vector<kLog>(x, y, length, scores);
    } else {
      normalize_row<kLog>(x, y, length, x + min(p.count, 4096), scores);
    }
    fill<T>(y + length, p.count - length, kLog ? -kInfinity<T> : 0);
  }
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
