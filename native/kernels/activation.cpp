// Every formula here takes exp of -|x| only, so nothing overflows and tiny results stay accurate.
#include "kernels/activation.h"

#include "kernels/copy.h"
#include "simd/maths.h"

namespace opsmith {
namespace {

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
      return apply([](V x) {
        const V e = expm1_of_negative(negative_magnitude(x + x));
        return (V)(bits_of(magnitude(e / (2 + e))) | sign_bit(x));
      });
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
