#include "ops/activation/kernels/leaky_relu.h"

#include "ops/common/kernels/loops.h"
#include "simd/normal.h"

namespace opsmith {
namespace {

template <class T>
struct Linear {
  using V = Vec<T>;
  V slope;

  V value(V x) const { return x > 0 ? x : x * slope; }
  V derivative(V x) const { return x > 0 ? splat<T>(1) : x <= 0 ? slope : x; }
};

template <class T>
struct Exponential {
  using V = Vec<T>;
  V slope, gain;

  V value(V x) const { return x > 0 ? gain * x : slope * expm1_of_negative(smaller(V{}, x)); }
  V derivative(V x) const { return x > 0 ? gain : slope * exp_of_negative(smaller(V{}, x)); }
};

// Each GELU is max(x, 0) - |x| * tail(|x|). Bounding |x| keeps inf * 0 out of that.
template <class V>
OPSMITH_INLINE V bounded_magnitude(V x) {
  return smaller(splat<Lane<V>>(kNormalReach), magnitude(x));
}

template <class T>
struct GeluErf {
  using V = Vec<T>;

  V value(V x) const {
    const V size = bounded_magnitude(x);
    const NormalTail<V> tail(size);
    return fma(-size * tail.ratio, tail.bell, larger(V{}, x));
  }
  V derivative(V x) const {
    const V size = bounded_magnitude(x);
    const NormalTail<V> tail(size);
    const V on_the_left = tail.bell * fma(size, splat(-tail.kPeak), tail.ratio);
    return blend(bits_of(x), on_the_left, 1 - on_the_left);
  }
};

// (1 + tanh(z)) / 2 is sigmoid(2z), which does not cancel for negative z.
template <class T>
struct GeluTanh {
  using V = Vec<T>;
  static constexpr T kLinear = 1.5957691216057308, kCubic = 0.044715 * 1.5957691216057308;

  template <int kLift = 0>
  static V odds(V size) {
    return exp_of_negative<kLift>(size * fma(size * size, splat(-kCubic), splat(-kLinear)));
  }
  V value(V x) const {
    const V size = bounded_magnitude(x), e = odds<6>(size);
    return larger(V{}, x) - size * e / (64 + e);
  }
  V derivative(V x) const {
    const V size = bounded_magnitude(x), e = odds(size), inverse = 1 / (1 + e);
    const V rate = size * fma(size * size, splat(-3 * kCubic), splat(-kLinear));
    const V on_the_left = e * inverse * fma(rate, inverse, splat<T>(1));
    return blend(bits_of(x), on_the_left, 1 - on_the_left);
  }
};

// `curve(at, lanes)` gives the curve for each vector of the run.
template <class T, class CurveAt>
OPSMITH_INLINE void apply_each(const LeakyRelu<T>& p, Range run, CurveAt curve) {
  const T* x = p.x + run.begin;
  if (!p.dy) {
    return generate(p.target + run.begin, size(run), [=](Index at, Index lanes) {
      return curve(at, lanes).value(load_up_to(x + at, lanes));
    });
  }
  const T* dy = p.dy + run.begin;
  generate(p.target + run.begin, size(run), [=](Index at, Index lanes) {
    return load_up_to(dy + at, lanes) * curve(at, lanes).derivative(load_up_to(x + at, lanes));
  });
}

template <class T, class Curve>
[[gnu::noinline, gnu::flatten]] void apply(const LeakyRelu<T>& p, Range run, Curve curve) {
  apply_each(p, run, [=](Index, Index) { return curve; });
}

template <class T>
[[gnu::noinline, gnu::flatten]] void apply_slopes(const LeakyRelu<T>& p, Range share) {
  const Rows& offsets = *p.slope_offsets;
  for (Index begin = share.begin, end; begin < share.end; begin = end) {
    end = min(share.end, begin + offsets.sizes[0] - begin % offsets.sizes[0]);
    const T* slopes = p.slopes + row_offset(offsets, begin);
    if (offsets.strides[0] == 0) {
      apply(p, {begin, end}, Linear<T>{splat(*slopes)});
    } else {
      apply_each(p, {begin, end},
                 [=](Index at, Index lanes) { return Linear<T>{load_up_to(slopes + at, lanes)}; });
    }
  }
}

template <class T>
void leaky_relu(const LeakyRelu<T>& p, const Share& share) {
  switch (p.curve) {
    case LeakyCurve::kLinear:
      return p.slopes ? apply_slopes(p, share) : apply(p, share, Linear<T>{splat(p.slope)});
    case LeakyCurve::kExponential:
      return apply(p, share, Exponential<T>{splat(p.slope), splat(p.gain)});
    case LeakyCurve::kGeluErf:
      return apply(p, share, GeluErf<T>{});
    case LeakyCurve::kGeluTanh:
      return apply(p, share, GeluTanh<T>{});
  }
}

}  // namespace

OPSMITH_KERNEL(LeakyRelu, leaky_relu);

}  // namespace opsmith
