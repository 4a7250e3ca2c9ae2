#include "ops/activation/kernels/leaky_relu.h"

#include "ops/activation/kernels/gelu.h"
#include "ops/common/kernels/loops.h"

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
      return apply(p, share, ExactGelu<T>{});
    case LeakyCurve::kGeluTanh:
      return apply(p, share, ApproximateGelu<T>{});
  }
}

}  // namespace

OPSMITH_KERNEL(LeakyRelu, leaky_relu);

}  // namespace opsmith
