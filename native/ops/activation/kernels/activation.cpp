// No formula here takes exp of a large x, so nothing overflows and tiny results stay accurate.
#include "ops/activation/kernels/activation.h"

#include "ops/common/kernels/copy.h"
#include "simd/maths.h"

namespace opsmith {
namespace {

// Taylor's series of tanh(x) / x, in powers of x^2. It follows from tanh' = 1 - tanh^2.
template <int kCount>
constexpr Polynomial<kCount> tanh_series() {
  Polynomial<kCount> series{{1}};
  double* const c = series.coefficients;
  for (int i = 1; i < kCount; ++i) {
    for (int j = 0; j < i; ++j) c[i] -= c[j] * c[i - 1 - j] / (2 * i + 1);
  }
  return series;
}

// With x = n ln 2 / 2 + r, the first term's tanh is (2^n - 1) / (2^n + 1) and r's is a short
// series. The rule for the tanh of a sum joins them with one division.
template <class V>
OPSMITH_INLINE V hyperbolic_tangent(V x) {
  using T = Lane<V>;
  using Format = FloatFormat<T>;
  constexpr auto kSeries = tanh_series<kIsSingle<T> ? 4 : 9>();
  // Adding this rounds to an integer, and leaves 2^n's exponent in the lowest bits.
  constexpr T kRounder =
      static_cast<T>(std::int64_t{3} << (Format::kMantissaBits - 1)) + Format::kBias;
  x = smaller(splat<T>(20), larger(splat<T>(-20), x));
  const V rounded = fma(x, splat<T>(2 / kLn2), splat(kRounder));
  const V r = fma(rounded - kRounder, splat<T>(-kLn2 / 2), x), of_r = r * kSeries(r * r);
  const V power = (V)((Vec<std::make_unsigned_t<IntegerLike<T>>>)rounded << Format::kMantissaBits);
  const V sum = 1 + power, difference = 1 - power;
  return fma(of_r, sum, -difference) / fma(-of_r, difference, sum);
}

template <class T>
void activate(const Activation<T>& p, const Share& share) {
  using V = Vec<T>;
  const auto apply = [&](auto f) { map(p.x + share.begin, p.y + share.begin, size(share), f); };
  switch (p.type) {
    case ActivationType::kRelu:
      return apply([](V x) { return x <= 0 ? V{} : x; });
    case ActivationType::kSigmoid:
      return apply([](V x) {
        const V e = exp_of_negative(negative_magnitude(x));
        return (bits_of(x) < 0 ? e : splat<T>(1)) / (1 + e);
      });
    case ActivationType::kTanh:
      return apply([](V x) { return hyperbolic_tangent(x); });
    case ActivationType::kSoftRelu:
      return apply([](V x) {
        return larger(V{}, x) + log1p_of_fraction(exp_of_negative(negative_magnitude(x)));
      });
    case ActivationType::kSoftSign:
      return apply([](V x) {
        // Far out the result rounds to 1 anyway, and inf / inf is avoided.
        const V bounded = smaller(splat<T>(1e30), larger(splat<T>(-1e30), x));
        return bounded / (1 + magnitude(bounded));
      });
    case ActivationType::kLogSigmoid:
      return apply([](V x) {
        return smaller(V{}, x) - log1p_of_fraction(exp_of_negative(negative_magnitude(x)));
      });
    case ActivationType::kMish:
      return apply([](V x) {
        // With u = exp(x), tanh(log(1 + u)) = (u^2 + 2u) / (u^2 + 2u + 2).
        const V e = exp_of_negative(negative_magnitude(x));
        const V top = x < 0 ? e * (e + 2) : 1 + 2 * e, rest = x < 0 ? splat<T>(2) : 2 * e * e;
        return larger(splat<T>(-1e30), x) * (top / (top + rest));
      });
  }
}

}  // namespace

OPSMITH_KERNEL(Activation, activate);

}  // namespace opsmith
