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

template <class T, class V = Vec<T>>
struct ErfInverseCurve {
  using Working = T;

  // erfinv(x) / x is smooth in u = -log(1 - x^2) / 4 - 1. These interpolate it at Chebyshev's
  // nodes for |u| <= 1, which is |x| < 0.9998, with errors of 3.4e-8 and 5e-17.
  OPSMITH_INLINE static V ratio_of_most(V u) {
    if constexpr (kIsSingle<T>) {
      constexpr Polynomial<12> kFit{{1.85877912, 0.913418718, -0.115537207, -0.0130525068,
                                     0.0304348672, -0.015907333, 0.00199043269, 0.00298816759,
                                     -0.00221278272, 0.000324894208, 0.000378370646,
                                     -0.000166104378}};
      return kFit(u);
    } else {
      constexpr Polynomial<27> kFit{
          {1.8587791124269735,     0.9134187413507605,     -0.11553695922940534,
           -0.013054209120128842,  0.030432714016693074,   -0.01588750457010772,
           0.0019928778434596633,  0.0029039612188692583,  -0.0021912918135418773,
           0.0004849797180143967,  0.0003051307579241805,  -0.0003009965419209512,
           8.794024806503562e-05,  3.1262900262222185e-05, -4.1276000707478254e-05,
           1.4806543076693386e-05, 2.8333286958656487e-06, -5.660451711095853e-06,
           2.465476110135882e-06,  1.9750887436602887e-07, -8.453304379965982e-07,
           3.885962377168951e-07,  6.293154931111899e-08,  -1.2292289534345906e-07,
           2.389126540665946e-08,  1.383484596007461e-08,  -5.02970832484079e-09}};
      return kFit(u);
    }
  }

  // erfc(y) * exp(y^2)
  OPSMITH_INLINE static V scaled_tail(V y) {
    return 2 * NormalTail<V>(y * T{1.4142135623730951}).ratio;
  }

  // `log` is that of 1 - x^2. Winitzki's estimate is good to 0.2%. Halley's method then solves
  // log(erfc(y)) = log(1 - x), which is nearly a parabola.
  OPSMITH_INLINE static V of_large(V x, V log) {
    constexpr double kShape = 0.147;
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
    const V size = magnitude(x), log = logarithm<T>((1 - size) * (1 + size));
    V within = size * ratio_of_most(fma(log, splat<T>(-0.25), splat<T>(-1)));
    if (const auto is_large = log < -8; any(is_large)) {
      within = size == 1 ? splat(kInfinity<T>) : is_large ? of_large(size, log) : within;
    }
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
