// The standard normal distribution, with its relative accuracy kept far into the tail.
#pragma once

#include "simd/maths.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Past this, the tail and the density are 0 in either precision.
constexpr double kNormalReach = 40;

// For 0 <= x <= kNormalReach: the chance of more than x is `bell * ratio`, and the density is
// `bell * kPeak`.
template <class V>
struct NormalTail {
  using T = Lane<V>;
  static constexpr T kPeak = 0.3989422804014327;

  V bell, ratio;

  OPSMITH_INLINE explicit NormalTail(V x) : bell(exp_of_negative(x * x * T{-0.5})) {
    // (x + c) * ratio is smooth in u = (x - c) / (x + c). These interpolate it at Chebyshev's
    // nodes, up to where the bell underflows, with relative errors of 1.3e-7 and 3.6e-17.
    constexpr T kCentre = kIsSingle<T> ? 3 : 5;
    const V inverse = 1 / (x + kCentre), u = (x - kCentre) * inverse;
    if constexpr (kIsSingle<T>) {
      constexpr Polynomial<9> kFit{{0.729083659, -0.509331913, 0.230019818, -0.0472621548,
                                    -0.0104846479, 0.00694834415, 0.00109480195, -0.000931665,
                                    -0.000291022107}};
      ratio = kFit(u) * inverse;
    } else {
      constexpr Polynomial<22> kFit{
          {0.769193049750063,      -0.6653825028900567,     0.49530561596997413,
           -0.3135331566712971,    0.1650203661705007,      -0.06911863870647982,
           0.020795066797569855,   -0.002993376769094473,   -0.0007978693748911934,
           0.000544899062695852,   -5.937586616736071e-05,  -4.9762853165030135e-05,
           1.668170360977268e-05,  3.981182741532577e-06,   -2.7703209441469523e-06,
           -3.374965203524631e-07, 4.3443907263764586e-07,  4.375841598285567e-08,
           -6.667529339227576e-08, -1.0618274174239352e-08, 7.630410417873214e-09,
           2.2249387677164518e-09}};
      ratio = kFit(u) * inverse;
    }
  }
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
