#pragma once

#include "simd/maths.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// exp(x * scale) for x <= 0 and a positive scale. It is exactly 1 at 0, and NaN passes through.
template <class T>
class ScaledExp {
 public:
  explicit ScaledExp(double scale) : scale_(splat<T>(kSplitsFloats ? scale / kLn2 : scale)) {}

  OPSMITH_INLINE Vec<T> operator()(Vec<T> x) const {
    x *= scale_;
#ifdef __AVX512DQ__
    if constexpr (kSplitsFloats) {
      // A minimax fit of 2^f for f from 0 to 1, whose relative error is 8.2e-8.
      constexpr Polynomial<6> kFit{
          {1, 0.693151312, 0.240164449, 0.0557999189, 0.0090170222, 0.0018671339}};
      // The fraction of -inf is 0, and scaling takes the floor of x by itself.
      constexpr int kDownwards = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
      return _mm512_scalef_ps(kFit(_mm512_reduce_ps(x, kDownwards)), x);
    }
#endif
    return exp_of_negative(x);
  }

 private:
  // Whether one instruction takes a number's fraction, and another applies its whole part.
#ifdef __AVX512DQ__
  static constexpr bool kSplitsFloats = kIsSingle<T>;
#else
  static constexpr bool kSplitsFloats = false;
#endif
  Vec<T> scale_;
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
