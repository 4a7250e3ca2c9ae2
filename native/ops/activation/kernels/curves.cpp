// Elementwise functions and their gradients. A curve has `value(x)`, and `pull(x, dy)`, which is
// dy * f'(x). Slopes come from the input: from the result, 1 - y would lose the tails.
// No formula here takes exp of a large x, so nothing overflows and tiny results stay accurate.
#include "ops/activation/kernels/activate.h"
#include "ops/activation/kernels/elementwise.h"
#include "ops/activation/kernels/gelu.h"
#include "ops/activation/kernels/sigmoid.h"
#include "ops/common/kernels/copy.h"
#include "ops/common/kernels/loops.h"
#include "simd/normal.h"

namespace opsmith {
namespace {

// Far out a ratio rounds to its limit anyway, and inf / inf is avoided.
template <class V>
OPSMITH_INLINE V bounded(V x) {
  return smaller(splat<Lane<V>>(1e30), larger(splat<Lane<V>>(-1e30), x));
}

template <class T, class V = Vec<T>>
struct ReluCurve {
  static V value(V x) { return x <= 0 ? V{} : x; }
  static V pull(V x, V dy) { return x > 0 ? dy : x <= 0 ? V{} : x; }
};

template <class T, class V = Vec<T>>
struct SigmoidCurve {
  static V value(V x) { return sigmoid(x); }
  static V slope(V x) {
    const V e = decay(x);
    return e / ((1 + e) * (1 + e));
  }
  static V pull(V x, V dy) { return dy * slope(x); }
};

template <class T, class V = Vec<T>>
struct TanhCurve {
  static V value(V x) { return hyperbolic_tangent(x); }
  static V pull(V x, V dy) { return dy * (4 * SigmoidCurve<T>::slope(x + x)); }
};

template <class T, class V = Vec<T>>
struct SoftReluCurve {
  static V value(V x) { return larger(V{}, x) + log1p_of_fraction(decay(x)); }
  static V pull(V x, V dy) { return dy * SigmoidCurve<T>::value(x); }
};

template <class T, class V = Vec<T>>
struct SoftSignCurve {
  static V value(V x) { return bounded(x) / (1 + magnitude(bounded(x))); }
  static V pull(V x, V dy) {
    const V inverse = 1 / (1 + magnitude(x));
    return dy * inverse * inverse;
  }
};

template <class T, class V = Vec<T>>
struct LogSigmoidCurve {
  static V value(V x) { return smaller(V{}, x) - log1p_of_fraction(decay(x)); }
  static V pull(V x, V dy) { return dy * SigmoidCurve<T>::value(-x); }
};

// With u = exp(x), tanh(log(1 + u)) = (u^2 + 2u) / (u^2 + 2u + 2) = top / (top + rest).
template <class T, class V = Vec<T>>
struct MishCurve {
  static V top(V x, V e) { return x < 0 ? e * (e + 2) : 1 + 2 * e; }
  static V rest(V x, V e) { return x < 0 ? splat<T>(2) : 2 * e * e; }

  static V value(V x) {
    const V lifted = exp_of_negative<10>(negative_magnitude(x)), e = lifted * T{0x1p-10};
    const V above = x < 0 ? lifted * (e + 2) : top(x, e);
    const V below = x < 0 ? splat<T>(0x1p11) : rest(x, e);
    return larger(splat<T>(-1e30), x) * above / (above + below);
  }
  static V pull(V x, V dy) {
    const V e = decay(x), inverse = 1 / (top(x, e) + rest(x, e));
    const V inner_slope = 4 * (1 + e) * (x < 0 ? e : e * e);
    return dy * (fma(bounded(x) * inner_slope, inverse, top(x, e)) * inverse);
  }
};

template <class T, class V = Vec<T>>
struct GeluCurve : ExactGelu<T> {
  static V pull(V x, V dy) { return dy * ExactGelu<T>::derivative(x); }
};

template <class T, class V = Vec<T>>
struct GeluTanhCurve : ApproximateGelu<T> {
  static V pull(V x, V dy) { return dy * ApproximateGelu<T>::derivative(x); }
};

// The exponential is lifted, as mish's is, because the result is normal where it no longer is.
template <class T, class V = Vec<T>>
struct SiluCurve {
  static V value(V x) {
    const V lifted = exp_of_negative<10>(negative_magnitude(x));
    const V sum = fma(lifted, splat<T>(0x1p-10), splat<T>(1));
    return blend(bits_of(x), larger(splat<T>(-1e30), x) * lifted * T{0x1p-10}, x) / sum;
  }
  static V pull(V x, V dy) {
    return dy * fma(bounded(x), SigmoidCurve<T>::slope(x), SigmoidCurve<T>::value(x));
  }
};

template <class T, class V = Vec<T>>
struct Relu6Curve {
  static V value(V x) { return smaller(splat<T>(6), ReluCurve<T>::value(x)); }
  static V pull(V x, V dy) { return x >= 6 ? V{} : ReluCurve<T>::pull(x, dy); }
};

template <class T, class V = Vec<T>>
struct HardSigmoidCurve {
  static V value(V x) { return Relu6Curve<T>::value(x + 3) * (T{1} / 6); }
  static V pull(V x, V dy) { return magnitude(x) < 3 ? dy * (T{1} / 6) : x == x ? V{} : x; }
};

template <class T, class V = Vec<T>>
struct HardSwishCurve {
  static V value(V x) { return hard_swish(x); }
  static V pull(V x, V dy) { return x <= -3 ? V{} : x >= 3 ? dy : dy * ((x + T{1.5}) / 3); }
};

// Taylor's series of erf(x) / x, in powers of x^2.
template <int kCount>
constexpr Polynomial<kCount> erf_series(double first) {
  Polynomial<kCount> series{};
  for (int i = 0; i < kCount; first /= -++i) series.coefficients[i] = first / (2 * i + 1);
  return series;
}

// Near 0, one minus the tails would cancel.
template <class T, class V = Vec<T>>
struct ErfCurve {
  static constexpr double kSlopeAtZero = 1.1283791670955126, kRootTwo = 1.4142135623730951;

  static V value(V x) {
    constexpr auto kSeries = erf_series<kIsSingle<T> ? 6 : 12>(kSlopeAtZero);
    const V size = smaller(splat<T>(7), magnitude(x));
    const NormalTail<V> tail(size * T{kRootTwo});
    const V far = fma(-2 * tail.bell, tail.ratio, splat<T>(1));
    return size < T{0.5} ? x * kSeries(size * size) : blend(bits_of(x), -far, far);
  }
  static V pull(V x, V dy) { return dy * (T{kSlopeAtZero} * exp_of_negative(-x * x)); }
};

template <template <class...> class Curve, class Name, class T>
[[gnu::flatten]] void apply(const Elementwise<Name, T>& p, const Share& share) {
  const T* x = p.x + share.begin;
  T* y = p.y + share.begin;
  if (!p.dy) return map(x, y, size(share), [](Vec<T> each) { return Curve<T>::value(each); });
  const T* dy = p.dy + share.begin;
  generate(y, size(share), [=](Index at, Index lanes) {
    return Curve<T>::pull(load_up_to(x + at, lanes), load_up_to(dy + at, lanes));
  });
}

// Calls `body` with the curve of that type.
template <class T, class Body>
OPSMITH_INLINE auto with_curve(ActivationType type, Body body) {
  switch (type) {
    case ActivationType::kSigmoid:
      return body(SigmoidCurve<T>{});
    case ActivationType::kTanh:
      return body(TanhCurve<T>{});
    case ActivationType::kSoftRelu:
      return body(SoftReluCurve<T>{});
    case ActivationType::kSoftSign:
      return body(SoftSignCurve<T>{});
    case ActivationType::kLogSigmoid:
      return body(LogSigmoidCurve<T>{});
    case ActivationType::kMish:
      return body(MishCurve<T>{});
    case ActivationType::kGelu:
      return body(GeluCurve<T>{});
    case ActivationType::kGeluTanh:
      return body(GeluTanhCurve<T>{});
    case ActivationType::kSilu:
      return body(SiluCurve<T>{});
    case ActivationType::kRelu6:
      return body(Relu6Curve<T>{});
    case ActivationType::kHardSigmoid:
      return body(HardSigmoidCurve<T>{});
    case ActivationType::kHardSwish:
      return body(HardSwishCurve<T>{});
    default:
      return body(ReluCurve<T>{});
  }
}

}  // namespace

inline namespace OPSMITH_ISA {

template <class T>
[[gnu::flatten]] Vec<T> activate(ActivationType type, Vec<T> x) {
  return with_curve<T>(type, [=](auto curve) { return flushed(curve.value(x)); });
}

template <class T>
[[gnu::flatten]] void activate_rows(ActivationType type, T* y, Index stride, Index rows,
                                    Index count) {
  with_curve<T>(type, [=](auto curve) {
    for (Index row = 0; row < rows; ++row) {
      T* const at = y + row * stride;
      generate(at, count, [=](Index i, Index lanes) {
        return flushed(curve.value(load_up_to(at + i, lanes)));
      });
    }
  });
}

template Vec<float> activate<float>(ActivationType, Vec<float>);
template Vec<double> activate<double>(ActivationType, Vec<double>);
template void activate_rows(ActivationType, float*, Index, Index, Index);
template void activate_rows(ActivationType, double*, Index, Index, Index);

}  // namespace OPSMITH_ISA

OPSMITH_CURVE(Relu);
OPSMITH_CURVE(Sigmoid);
OPSMITH_CURVE(Tanh);
OPSMITH_CURVE(SoftRelu);
OPSMITH_CURVE(SoftSign);
OPSMITH_CURVE(LogSigmoid);
OPSMITH_CURVE(Mish);
OPSMITH_CURVE(Gelu);
OPSMITH_CURVE(GeluTanh);
OPSMITH_CURVE(Silu);
OPSMITH_CURVE(Relu6);
OPSMITH_CURVE(HardSigmoid);
OPSMITH_CURVE(HardSwish);
OPSMITH_CURVE(Erf);

}  // namespace opsmith
