// exp, log and their kin as straight-line code, which the compiler vectorises as it will not
// libm's. A value gets the same operations in a vector as in a loop's tail, and so the same result.
#pragma once

#include "base.h"

namespace _os {

template <class T>
struct Format;

template <>
struct Format<float> {
  using Bits = uint32_t;
  static constexpr int kMantissaBits = 23, kBias = 127, kExpTerms = 7, kLogTerms = 4;
  // ln 2 in two parts; the first is short enough to multiply any exponent exactly.
  static constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;
  // exp is 0 below the first, and infinite above the second.
  static constexpr float kExpFloor = -105, kExpCeiling = 89, kLeastNormal = FLT_MIN;
};

template <>
struct Format<double> {
  using Bits = uint64_t;
  static constexpr int kMantissaBits = 52, kBias = 1023, kExpTerms = 13, kLogTerms = 10;
  static constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;
  static constexpr double kExpFloor = -746, kExpCeiling = 710, kLeastNormal = DBL_MIN;
};

template <class T>
OPSMITH_INLINE T multiply_add(T a, T b, T c) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  if constexpr (kSame<T, float>) return __builtin_fmaf(a, b, c);
  if constexpr (kSame<T, double>) return __builtin_fma(a, b, c);
#endif
  return a * b + c;
}

// NaN passes through.
template <class T>
OPSMITH_INLINE T clamp(T x, T low, T high) {
  x = low > x ? low : x;
  return high < x ? high : x;
}

constexpr double inverse_factorial(int n) { return n ? inverse_factorial(n - 1) / n : 1; }

// 1 / kFrom! + x / (kFrom + 1)! + ...
template <int kFrom, class T>
OPSMITH_INLINE T exp_series(T x) {
  constexpr T kCoefficient = inverse_factorial(kFrom);
  if constexpr (kFrom == Format<T>::kExpTerms) {
    return kCoefficient;
  } else {
    return multiply_add(exp_series<kFrom + 1>(x), x, kCoefficient);
  }
}

// 2 / (2 kFrom + 1) + 2 x / (2 kFrom + 3) + ...
template <int kFrom, class T>
OPSMITH_INLINE T log_series(T x) {
  constexpr T kCoefficient = 2.0 / (2 * kFrom + 1);
  if constexpr (kFrom == Format<T>::kLogTerms) {
    return kCoefficient;
  } else {
    return multiply_add(log_series<kFrom + 1>(x), x, kCoefficient);
  }
}

// x = n ln 2 + remainder, with |remainder| <= ln 2 / 2.
template <class T>
struct Reduced {
  using F = Format<T>;
  using Bits = typename F::Bits;

  T n, remainder;
  Bits biased;  // Its low bits are n + 2 kBias, which is positive.

  OPSMITH_INLINE explicit Reduced(T x) {
    // Adding this rounds to an integer, and leaves it in the lowest bits.
    constexpr T kRounder = T(Bits{3} << (F::kMantissaBits - 1)) + 2 * F::kBias;
    const T rounded = multiply_add(x, T(1.4426950408889634), kRounder);
    n = rounded - kRounder;
    remainder = multiply_add(n, -F::kLn2Low, multiply_add(n, -F::kLn2High, x));
    biased = bit_cast<Bits>(rounded);
  }

  OPSMITH_INLINE static T power(Bits field) { return bit_cast<T>(field << F::kMantissaBits); }

  OPSMITH_INLINE T expm1_of_remainder() const {
    return multiply_add(remainder * remainder, exp_series<2>(remainder), remainder);
  }
};

template <class T>
OPSMITH_INLINE T exp(T x) {
  const Reduced<T> r(clamp(x, Format<T>::kExpFloor, Format<T>::kExpCeiling));
  // 2^n comes in two factors, since the result may be finite and nonzero where 2^n is not.
  const auto half = r.biased >> 1;
  return multiply_add(exp_series<1>(r.remainder), r.remainder, T(1)) * r.power(half) *
         r.power(r.biased - half);
}

template <class T>
OPSMITH_INLINE T expm1(T x) {
  const Reduced<T> r(clamp(x, T(-40), Format<T>::kExpCeiling));
  const T small = r.expm1_of_remainder(), half_power = r.power(r.biased - Format<T>::kBias - 1);
  const T large = 2 * multiply_add(half_power, small, half_power - T(0.5));
  return x == 0 ? x : r.n == 0 ? small : large;
}

template <class T>
OPSMITH_INLINE T tanh(T x) {
  using Bits = typename Format<T>::Bits;
  const Bits sign = bit_cast<Bits>(x) & bit_cast<Bits>(T(-0.0));
  const T magnitude = bit_cast<T>(bit_cast<Bits>(x) ^ sign);
  const Reduced<T> r(2 * (20 < magnitude ? 20 : magnitude));
  const T power = r.power(r.biased - Format<T>::kBias);
  const T grown = multiply_add(power, r.expm1_of_remainder(), power - 1);
  return bit_cast<T>(bit_cast<Bits>(grown / (grown + 2)) | sign);
}

template <class T>
OPSMITH_INLINE T log(T x) {
  using F = Format<T>;
  using Bits = typename F::Bits;
  constexpr Bits kUnit = Bits{1} << F::kMantissaBits;
  constexpr T kInfinity = __builtin_inf();
  const bool tiny = x < F::kLeastNormal;
  // x = 2^n (1 + f), with 1 + f between the square roots of a half and of two.
  const Bits root = bit_cast<Bits>(T(0.7071067811865476));
  const Bits bits = bit_cast<Bits>(x * (tiny ? T(kUnit) : 1)) + (bit_cast<Bits>(T(1)) - root);
  const T f = bit_cast<T>((bits & (kUnit - 1)) + root) - 1;
  // The exponent's field, read as an integer through the mantissa of a large float.
  const T n = bit_cast<T>(bits >> F::kMantissaBits | bit_cast<Bits>(T(kUnit))) -
              (tiny ? T(kUnit + F::kBias + F::kMantissaBits) : T(kUnit + F::kBias));
  // log(1 + f) = 2 atanh(s), arranged so that the leading term, f, is exact.
  const T s = f / (2 + f), square = s * s, half_square = T(0.5) * f * f;
  const T small =
      multiply_add(s, multiply_add(square, log_series<1>(square), half_square), n * F::kLn2Low);
  T result = multiply_add(n, F::kLn2High, f - (half_square - small));
  result = x < kInfinity ? result : x;
  result = x < 0 ? T(__builtin_nan("")) : result;
  return x == 0 ? -kInfinity : result;
}

template <class T>
OPSMITH_INLINE T log1p(T x) {
  const T sum = 1 + x;
  // What the sum lost to rounding. It is NaN where the logarithm is infinite.
  const T correction = (x - (sum - 1)) / sum;
  const T result = log(sum) + (correction == correction ? correction : 0);
  return x == 0 ? x : result;
}

}  // namespace _os
