// Normalising each sample by its own mean and variance, for layer_norm and group_norm.
// rms_norm is the same with no centring: the mean counts as zero, and there is no beta.
#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// The data is (samples, groups, channels, spatial), and gamma and beta are (groups, channels).
// Each group of a sample is a contiguous row. layer_norm on the last axis has one group.
struct GroupLayout {
  Index samples, groups, channels, spatial;
};

// The data is (outer, count, inner), and gamma and beta are (count). Rows lie side by side.
struct StripLayout {
  static constexpr Index kWidth = 128;

  Index outer, count, inner;
};

template <class T>
struct NormArrays {
  const T *x, *gamma, *beta;
  T* y;                   // It may be `x`.
  T *means, *deviations;  // One per row, or both null.
  double eps;
  bool is_centred;
};

template <class T>
struct NormGradientArrays {
  const T *x, *dy, *gamma;
  T* dx;  // Or null.
  // (slices, 2, parameters): gamma's gradient and then beta's. Zero at first, or null.
  double* sums;
  Index slices;
  double eps;
  bool is_centred;
};

// An uncentred row is extreme if its mean square plus eps is over kLimit or under the reciprocal.
// Its squares or its inverse might leave the range, so it is first divided or multiplied by kGain.
template <class T>
struct Extreme {
  static constexpr double kLimit = sizeof(T) == 4 ? 0x1p200 : 0x1p900;
  static constexpr double kGain = sizeof(T) == 4 ? 0x1p64 : 0x1p600;
};

// A unit is a row. This and its gradient use no scratch memory.
template <class T>
struct GroupNorm : GroupLayout, NormArrays<T> {};

// A unit is a group in a slice of the samples.
template <class T>
struct GroupNormGradient : GroupLayout, NormGradientArrays<T> {};

// A unit is a strip: up to kWidth rows with the same outer index.
template <class T>
struct StripNorm : StripLayout, NormArrays<T> {};

// A unit is a slice of the strips.
template <class T>
struct StripNormGradient : StripLayout, NormGradientArrays<T> {};

}  // namespace opsmith
