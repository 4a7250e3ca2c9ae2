// Slopes come from the input: from the result, 1 - y would lose the tails.
#include "ops/activation/kernels/activation.h"
#include "ops/common/kernels/loops.h"
#include "simd/maths.h"

namespace opsmith {
namespace {

template <class V>
OPSMITH_INLINE V sigmoid(V x) {
  const V e = exp_of_negative(negative_magnitude(x));
  return blend(bits_of(x), e, splat<Lane<V>>(1)) / (1 + e);
}

template <class V>
OPSMITH_INLINE V slope_of_sigmoid(V x) {
  const V e = exp_of_negative(negative_magnitude(x));
  return e / ((1 + e) * (1 + e));
}

template <class V>
OPSMITH_INLINE V slope_of_mish(V x) {
  using T = Lane<V>;
  // As in the forward pass, tanh(softrelu(x)) = top / (top + rest).
  const V e = exp_of_negative(negative_magnitude(x));
  const V top = x < 0 ? e * (e + 2) : 1 + 2 * e, rest = x < 0 ? splat<T>(2) : 2 * e * e;
  const V inverse = 1 / (top + rest), bounded = smaller(splat<T>(1e30), larger(splat<T>(-1e30), x));
  const V inner_slope = 4 * (1 + e) * (x < 0 ? e : e * e);
  return fma(bounded * inner_slope, inverse, top) * inverse;
}

template <class T>
[[gnu::flatten]] void differentiate(const ActivationGradient<T>& p, const Share& share) {
  using V = Vec<T>;
  const T *input = p.x + share.begin, *grad = p.dy + share.begin;
  const auto apply = [&](auto f) {
    generate(p.dx + share.begin, size(share), [=](Index at, Index lanes) {
      return f(load_up_to(input + at, lanes), load_up_to(grad + at, lanes));
    });
  };
  switch (p.type) {
    case ActivationType::kRelu:
      return apply([](V x, V dy) { return x > 0 ? dy : x <= 0 ? V{} : x; });
    case ActivationType::kSigmoid:
      return apply([](V x, V dy) { return dy * slope_of_sigmoid(x); });
    case ActivationType::kTanh:
      return apply([](V x, V dy) { return dy * (4 * slope_of_sigmoid(x + x)); });
    case ActivationType::kSoftRelu:
      return apply([](V x, V dy) { return dy * sigmoid(x); });
    case ActivationType::kSoftSign:
      return apply([](V x, V dy) {
        const V inverse = 1 / (1 + magnitude(x));
        return dy * inverse * inverse;
      });
    case ActivationType::kLogSigmoid:
      return apply([](V x, V dy) { return dy * sigmoid(-x); });
    case ActivationType::kMish:
      return apply([](V x, V dy) { return dy * slope_of_mish(x); });
  }
}

}  // namespace

OPSMITH_KERNEL(ActivationGradient, differentiate);

}  // namespace opsmith
