// The gamma function, its logarithm, and the first two derivatives of that. All are computed in
// double, so that nothing overflows early; `T` is the precision that the series must reach.
//
// A small x is moved next to 2 by gamma(x + 1) = x gamma(x), where a Taylor series serves. A large
// one has Stirling's series, and a negative one is reflected.
#pragma once

#include "ops/activation/kernels/logarithm.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

constexpr double kPi = 3.141592653589793, kEuler = 0.5772156649015329;
// Bernoulli's numbers B2, B4 and so on. So many reach double precision from `kStirlingFrom` on.
constexpr Polynomial<7> kBernoulli{
    {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6}};
constexpr double kStirlingFrom = 12;

// The sum of (first + k)^-order over all k >= 0, with Euler and Maclaurin's estimate of its tail.
constexpr double hurwitz_zeta(int order, double first) {
  constexpr int kSummed = 24;
  const auto term = [=](double base) {
    double power = 1;
    for (int i = 0; i < order; ++i) power *= base;
    return 1 / power;
  };
  const double edge = first + kSummed;
  double sum = term(edge) * (edge / (order - 1) + 0.5), factor = term(edge) * order / (2 * edge);
  for (int j = 1; j <= 7; ++j) {
    sum += kBernoulli.coefficients[j - 1] * factor;
    factor *= (order + 2 * j - 1) * (order + 2 * j) / ((2 * j + 1) * (2 * j + 2) * edge * edge);
  }
  for (int k = kSummed - 1; k >= 0; --k) sum += term(first + k);
  return sum;
}

// Taylor's series of log(gamma(2 + t)) / t.
template <int kCount>
constexpr Polynomial<kCount> log_gamma_series() {
  Polynomial<kCount> series{{1 - kEuler}};
  for (int i = 1; i < kCount; ++i) {
    series.coefficients[i] = (i % 2 ? 1 : -1) * hurwitz_zeta(i + 1, 2) / (i + 1);
  }
  return series;
}

// Taylor's series of (digamma(centre + t) - digamma(centre)) / t.
template <int kCount>
constexpr Polynomial<kCount> digamma_series(double centre) {
  Polynomial<kCount> series{};
  for (int i = 0; i < kCount; ++i) {
    series.coefficients[i] = (i % 2 ? -1 : 1) * hurwitz_zeta(i + 2, centre);
  }
  return series;
}

// The terms of Stirling's series for log(gamma), or for its derivative, in powers of 1 / x^2.
constexpr Polynomial<7> stirling_series(bool is_derivative) {
  Polynomial<7> series = kBernoulli;
  for (int i = 0; i < 7; ++i) {
    series.coefficients[i] /= (2 * i + 2) * (is_derivative ? 1 : 2 * i + 1);
  }
  return series;
}

// Taylor's series of sin(pi x) / x, in powers of x^2.
template <int kCount>
constexpr Polynomial<kCount> sine_series() {
  Polynomial<kCount> series{{kPi}};
  for (int i = 1; i < kCount; ++i) {
    series.coefficients[i] = series.coefficients[i - 1] * -kPi * kPi / (2 * i * (2 * i + 1));
  }
  return series;
}

// The integer nearest to x >= 0. A tie goes to the even one.
template <class V>
OPSMITH_INLINE V nearest_integer(V x) {
  using U = Lane<V>;
  constexpr U kAllWhole = std::int64_t{1} << FloatFormat<U>::kMantissaBits;
  return x < kAllWhole ? (x + kAllWhole) - kAllWhole : x;
}

template <class T>
class GammaFamily {
  using V = Vec<double>;

 public:
  [[gnu::noinline]] static V gamma(V x) {
    // Beyond this the result is infinite, or after a reflection 0. The scale postpones that.
    constexpr double kReach = kIsSingle<T> ? 50 : 190, kScale = kIsSingle<T> ? 1 : 0x1p-256;
    constexpr auto kExpm1 = expm1_series<kIsSingle<T> ? 8 : 13>();
    const auto is_reflected = x <= -0.5;
    const V size = smaller(splat(kReach), is_reflected ? -x : x);
    const NearTwo near(size, kScale);
    const V base = fma(kExpm1(near.log_gamma), near.log_gamma, splat(1.0));
    const V scaled = base * near.above / near.below, direct = scaled / kScale;
    if (!any(is_reflected)) return direct;
    const V whole = nearest_integer(magnitude(x)), sine = sine_of_pi(-x - whole);
    const V sign = nearest_integer(whole * 0.5) == whole * 0.5 ? splat(-1.0) : splat(1.0);
    const V reflected = sign * kPi / (size * sine * scaled) * kScale;
    return is_reflected ? (sine == 0 ? splat(kNan) : reflected) : direct;
  }

  [[gnu::noinline]] static V log_gamma(V x) {
    constexpr double kLogOfRootTwoPi = 0.9189385332046728;
    constexpr auto kStirling = stirling_series(false);
    const auto is_reflected = x <= -0.5;
    const V size = is_reflected ? -x : x;
    const auto is_large = size >= kStirlingFrom;
    const NearTwo near(is_large ? splat(2.0) : size, 1);
    // At most one of the two factors is not 1.
    const V log = logarithm<T>(is_large ? size : near.above * magnitude(near.below));
    V result = near.log_gamma + (near.below == 1 ? log : -log);
    if (any(is_large)) {
      const V inverse = 1 / size;
      const V rest = fma(inverse, kStirling(inverse * inverse), splat(kLogOfRootTwoPi - 0.5));
      result = is_large ? fma(size - 0.5, log - 1, rest) : result;
    }
    if (!any(is_reflected)) return result;
    const V sine = magnitude(sine_of_pi(size - nearest_integer(size)));
    const V reflected = -logarithm<T>(size * sine * (1 / kPi)) - result;
    result = is_reflected ? (sine == 0 ? splat(kInfinity<double>) : reflected) : result;
    return x == -kInfinity<double> ? x : result;
  }

  [[gnu::noinline]] static V digamma(V x) {
    const auto is_reflected = x < 0;
    const V result = digamma_of_positive(is_reflected ? 1 - x : x);
    if (!any(is_reflected)) return result;
    const V fraction = -x - nearest_integer(magnitude(x));
    const V cotangent = sine_of_pi(0.5 - magnitude(fraction)) / sine_of_pi(fraction);
    return is_reflected ? (fraction == 0 ? splat(kNan) : result + kPi * cotangent) : result;
  }

  [[gnu::noinline]] static V trigamma(V x) {
    const auto is_reflected = x < 0;
    V z = is_reflected ? 1 - x : x, sum{};
    for (auto is_small = z < kStirlingFrom; any(is_small); is_small = z < kStirlingFrom) {
      sum = is_small ? sum + 1 / (z * z) : sum;
      z = is_small ? z + 1 : z;
    }
    const V inverse = 1 / z, square = inverse * inverse;
    sum += inverse + square * fma(inverse, kBernoulli(square), splat(0.5));
    if (!any(is_reflected)) return sum;
    const V cosecant = kPi / sine_of_pi(-x - nearest_integer(magnitude(x)));
    return is_reflected ? cosecant * cosecant - sum : sum;
  }

 private:
  static constexpr double kNan = __builtin_nan("");

  // gamma(x) * scale = exp(log_gamma) * above / below, for x > -0.5. Each factor is exact.
  struct NearTwo {
    V log_gamma, above, below;

    OPSMITH_INLINE NearTwo(V x, double scale) : above(splat(scale)) {
      constexpr auto kSeries = log_gamma_series<kIsSingle<T> ? 13 : 26>();
      const V whole = nearest_integer(larger(V{}, x)), t = x - whole;
      log_gamma = t * kSeries(t);
      below = whole == 0 ? x * (x + 1) : whole == 1 ? x : splat(1.0);
      const auto factor = [&](double k) { return whole > k ? t + k : splat(1.0); };
      // Four at a time, or a large x would wait for each product in turn.
      for (double k = 2; any(whole > k); k += 4) {
        above *= (factor(k) * factor(k + 1)) * (factor(k + 2) * factor(k + 3));
      }
    }
  };

  // For |x| <= 0.5.
  OPSMITH_INLINE static V sine_of_pi(V x) {
    constexpr auto kSeries = sine_series<kIsSingle<T> ? 8 : 11>();
    return x * kSeries(x * x);
  }

  OPSMITH_INLINE static V digamma_of_positive(V x) {
    // Its one positive root, in two parts. The distance from it is made a factor of the result.
    constexpr double kRoot = 1.4616321449683622, kRootRest = 9.549995429965697e-17;
    constexpr auto kSeries = digamma_series<kIsSingle<T> ? 13 : 26>(kRoot + 1);
    constexpr auto kStirling = stirling_series(true);
    const auto is_large = x >= kStirlingFrom;
    // digamma(x) = digamma(z) + top / bottom, with z from 1 to 2.
    V z = is_large ? splat(1.0) : x < 1 ? x + 1 : x;
    V top = x < 1 ? splat(-1.0) : V{}, bottom = x < 1 ? x : splat(1.0);
    for (auto is_high = z >= 2; any(is_high); is_high = z >= 2) {
      z = is_high ? z - 1 : z;
      top = is_high ? fma(top, z, bottom) : top;
      bottom = is_high ? bottom * z : bottom;
    }
    const V distance = (z - kRoot) - kRootRest;
    const V result = fma(distance, kSeries(distance) + (1 / kRoot) / z, top / bottom);
    if (!any(is_large)) return result;
    const V inverse = 1 / x;
    const V rest = inverse * fma(inverse, kStirling(inverse * inverse), splat(0.5));
    return is_large ? logarithm<T>(magnitude(x)) - rest : result;
  }
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
