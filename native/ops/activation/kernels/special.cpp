// Elementwise functions that no layer applies. A curve has `value(x)` and `slope(x)`, over vectors
// of its `Working` type.
#include "ops/activation/kernels/elementwise.h"
#include "ops/activation/kernels/gamma.h"
#include "ops/activation/kernels/smooth_l1.h"
#include "ops/common/kernels/loops.h"
#include "simd/normal.h"

namespace opsmith {
namespace {

template <class V>
OPSMITH_INLINE V with_sign_of(V x, V size) {
  return blend(bits_of(x), -size, size);
}

template <class T, class V = Vec<double>>
struct GammaCurve {
  using Working = double;
  static V value(V x) { return GammaFamily<T>::gamma(x); }
  static V slope(V x) { return value(x) * GammaFamily<T>::digamma(x); }
};

template <class T, class V = Vec<double>>
struct LogGammaCurve {
  using Working = double;
  static V value(V x) { return GammaFamily<T>::log_gamma(x); }
  static V slope(V x) { return GammaFamily<T>::digamma(x); }
};

template <class T, class V = Vec<double>>
struct DigammaCurve {
  using Working = double;
  static V value(V x) { return GammaFamily<T>::digamma(x); }
  static V slope(V x) { return GammaFamily<T>::trigamma(x); }
};

constexpr double kHalfRootPi = 0.886226925452758;

// Taylor's series of erfinv(x) / x, in powers of x^2. It follows from y'' = 2 y y'^2.
template <int kCount>
constexpr Polynomial<kCount> erfinv_series() {
  Polynomial<kCount> series{};
  double c[kCount] = {1}, power = kHalfRootPi;
  for (int k = 0; k < kCount; ++k, power *= kPi / 4) {
    for (int m = 0; m < k; ++m) c[k] += c[m] * c[k - 1 - m] / ((m + 1) * (2 * m + 1));
    series.coefficients[k] = c[k] * power / (2 * k + 1);
  }
  return series;
}

template <class T, class V = Vec<T>>
struct ErfInverseCurve {
  using Working = T;

  // erfc(y) * exp(y^2)
  OPSMITH_INLINE static V scaled_tail(V y) {
    return 2 * NormalTail<V>(y * T{1.4142135623730951}).ratio;
  }

  // For 0.5 <= x < 1. Winitzki's estimate is good to 0.2%. Halley's method then solves
  // log(erfc(y)) = log(1 - x), which is nearly a parabola.
  OPSMITH_INLINE static V of_large(V x) {
    constexpr double kShape = 0.147;
    const V log = logarithm<T>((1 - x) * (1 + x));
    const V middle = fma(log, splat<T>(0.5), splat<T>(2 / (kPi * kShape)));
    V y = square_root(square_root(middle * middle - log * T{1 / kShape}) - middle);
    for (int step = 0; step < (kIsSingle<T> ? 1 : 2); ++step) {
      const V tail = scaled_tail(y), excess = fma(-y, y, logarithm<T>(tail / (1 - x)));
      const V newton = excess * tail * T{kHalfRootPi};
      y += newton / (1 + excess * T{0.5} - newton * y);
    }
    return y;
  }

  [[gnu::noinline]] static V value(V x) {
    constexpr auto kSeries = erfinv_series<kIsSingle<T> ? 11 : 25>();
    const V size = magnitude(x);
    const V far = size == 1 ? splat(kInfinity<T>) : of_large(larger(splat<T>(0.5), size));
    const V within = size < T{0.5} ? size * kSeries(size * size) : far;
    return size > 1 ? splat<T>(__builtin_nan("")) : with_sign_of(x, within);
  }

  // exp(y^2) itself would magnify the rounding of y.
  static V slope(V x) {
    const V y = smaller(splat<T>(7), magnitude(value(x)));
    return scaled_tail(y) * T{kHalfRootPi} / (1 - magnitude(x));
  }
};

template <class T, class V = Vec<T>>
struct StraightSignCurve {
  using Working = T;
  static V value(V x) { return x > 0 ? splat<T>(1) : x < 0 ? splat<T>(-1) : magnitude(x); }
  static V slope(V) { return splat<T>(1); }
};

// A tie goes away from 0. Adding a half first would also round up the number just below a half.
template <class T, class V = Vec<T>>
struct StraightRoundCurve {
  using Working = T;
  static V value(V x) {
    const V size = magnitude(x), even = nearest_integer(size);
    return with_sign_of(x, size - even == T{0.5} ? even + 1 : even);
  }
  static V slope(V) { return splat<T>(1); }
};

template <class T, class V = Vec<T>>
struct SmoothL1Curve {
  using Working = T;
  T scale, knee;

  V value(V x) const {
    const V size = magnitude(x), scaled = x * scale;
    return size > knee ? size - knee / 2 : scaled * T{0.5} * scaled;
  }
  V slope(V x) const {
    return magnitude(x) > knee ? with_sign_of(x, splat<T>(1)) : x * scale * scale;
  }
};

template <class Curve, class T>
[[gnu::flatten]] void trace(Curve curve, const T* x, const T* dy, T* y, Range run) {
  using U = typename Curve::Working;
  in_blocks(size(run), 64 * kLanes<U>, [&](Index begin, Index end) {
    for (Index at = run.begin + begin; at < run.begin + end; at += kLanes<U>) {
      const Index lanes = run.end - at;
      const Vec<U> each = load_as<U>(x + at, lanes);
      const Vec<U> result = dy ? load_as<U>(dy + at, lanes) * curve.slope(each) : curve.value(each);
      store_as(y + at, result, lanes);
    }
  });
}

template <template <class...> class Curve, class Name, class T>
void apply(const Elementwise<Name, T>& p, const Share& share) {
  trace(Curve<T>{}, p.x, p.dy, p.y, share);
}

template <class T>
void smooth_l1(const SmoothL1<T>& p, const Share& share) {
  trace(SmoothL1Curve<T>{p.scale, p.knee}, p.x, p.dy, p.y, share);
}

}  // namespace

OPSMITH_CURVE(Gamma);
OPSMITH_CURVE(LogGamma);
OPSMITH_CURVE(Digamma);
OPSMITH_CURVE(ErfInverse);
OPSMITH_CURVE(StraightSign);
OPSMITH_CURVE(StraightRound);
OPSMITH_KERNEL(SmoothL1, smooth_l1);

}  // namespace opsmith
