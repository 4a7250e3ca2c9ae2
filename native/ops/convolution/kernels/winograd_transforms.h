// Winograd's F(4, 3): four outputs of a three-tap filter from six products, by evaluating at
// 0, +-3/4, +-3/2 and infinity. These points give a quarter of the error of the usual +-1, +-2,
// and their powers are exact in binary. Applied along both axes it gives F(4x4, 3x3).
#pragma once

#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace winograd {

using V = Vec<float>;

constexpr int kSide = 6, kPoints = kSide * kSide;
constexpr float kA = 0.75f, kB = 1.5f, kA2 = kA * kA, kB2 = kB * kB;

// Lagrange's denominators. They go in the output transform, which runs least often.
constexpr double kScale0 = 1.0 / (kA2 * kB2);
constexpr double kScaleA = 1.0 / (2 * kA2 * (kA2 - kB2));
constexpr double kScaleB = 1.0 / (2 * kB2 * (kB2 - kA2));

OPSMITH_INLINE V add_scaled(V sum, float scale, V value) { return fma(splat(scale), value, sum); }

OPSMITH_INLINE void transform_weights(V g0, V g1, V g2, V (&u)[kSide]) {
  const V even_a = add_scaled(g0, kA2, g2), even_b = add_scaled(g0, kB2, g2);
  // Each odd part is formed once, so that the adders share the work with the multipliers.
  const V odd_a = kA * g1, odd_b = odd_a + odd_a;
  static_assert(kB == 2 * kA);
  u[0] = g0;
  u[1] = even_a + odd_a;
  u[2] = even_a - odd_a;
  u[3] = even_b + odd_b;
  u[4] = even_b - odd_b;
  u[5] = g2;
}

OPSMITH_INLINE void transform_inputs(const V (&d)[kSide], V (&v)[kSide]) {
  const V even_a = add_scaled(d[4], -kB2, d[2]), odd_a = add_scaled(d[3], -kB2, d[1]);
  const V even_b = add_scaled(d[4], -kA2, d[2]), odd_b = add_scaled(d[3], -kA2, d[1]);
  v[0] = add_scaled(add_scaled(d[4], -(kA2 + kB2), d[2]), kA2 * kB2, d[0]);
  v[1] = add_scaled(even_a, kA, odd_a);
  v[2] = add_scaled(even_a, -kA, odd_a);
  v[3] = add_scaled(even_b, kB, odd_b);
  v[4] = add_scaled(even_b, -kB, odd_b);
  v[5] = add_scaled(add_scaled(d[5], -(kA2 + kB2), d[3]), kA2 * kB2, d[1]);
}

OPSMITH_INLINE void transform_products(const V (&m)[kSide], V (&y)[4]) {
  const V even_a = (m[1] + m[2]) * static_cast<float>(kScaleA),
          odd_a = (m[1] - m[2]) * static_cast<float>(kScaleA * kA);
  const V even_b = m[3] + m[4], odd_b = m[3] - m[4];
  y[0] = add_scaled(add_scaled(even_a, kScaleB, even_b), kScale0, m[0]);
  y[1] = add_scaled(odd_a, kScaleB * kB, odd_b);
  y[2] = add_scaled(even_a * kA2, kScaleB * kB2, even_b);
  y[3] = add_scaled(add_scaled(m[5], kA2, odd_a), kScaleB * kB2 * kB, odd_b);
}

// The size that the products' rounding errors scale with, in the outputs' units.
OPSMITH_INLINE V error_scale(const V (&m)[kSide]) {
  const V outer = larger(magnitude(m[0]), magnitude(m[5]));
  const V inner =
      larger(larger(magnitude(m[1]), magnitude(m[2])),
             larger(magnitude(m[3]), magnitude(m[4])) * static_cast<float>(kScaleB / -kScaleA));
  return larger(outer, inner);
}

}  // namespace winograd
}  // namespace OPSMITH_ISA
}  // namespace opsmith
