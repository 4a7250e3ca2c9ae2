// Moving values between lanes.
#pragma once

#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Lane i of the result is lane Pattern::source(i, lanes) of `a` followed by `b`.
template <class Pattern, class V, int... kAt>
OPSMITH_INLINE V shuffle(V a, V b, std::integer_sequence<int, kAt...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::source(kAt, sizeof...(kAt))...);
#else
  return __builtin_shuffle(a, b, Bits<Lane<V>>{Pattern::source(kAt, sizeof...(kAt))...});
#endif
}

template <class Pattern, class V>
OPSMITH_INLINE V shuffle(V a, V b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, kLanes<Lane<V>>>{});
}

template <int kHalf>
struct Zip {
  static constexpr int source(int i, int lanes) {
    return kHalf * lanes / 2 + i / 2 + i % 2 * lanes;
  }
};

template <int kFirst>
struct EveryOther {
  static constexpr int source(int i, int) { return 2 * i + kFirst; }
};

template <int kDistance>
struct Swap {
  static constexpr int source(int i, int) { return i ^ kDistance; }
};

// a0 b0 a1 b1 ..., from the lower (0) or upper (1) halves.
template <int kHalf, class V>
OPSMITH_INLINE V zip(V a, V b) {
  return shuffle<Zip<kHalf>>(a, b);
}

// The even (0) or odd (1) lanes of `a`, then those of `b`.
template <int kFirst, class V>
OPSMITH_INLINE V every_other(V a, V b) {
#if defined(OPSMITH_AVX2)
  if constexpr (kIsSingle<Lane<V>>) {
    const __m256 mixed = _mm256_shuffle_ps(a, b, kFirst ? 0xdd : 0x88);
    return (V)_mm256_permute4x64_pd((__m256d)mixed, 0xd8);
  }
#endif
  return shuffle<EveryOther<kFirst>>(a, b);
}

// Combines all lanes, and leaves the result in each.
template <int kDistance = 1, class V, class Combine>
OPSMITH_INLINE V across_lanes(V value, Combine combine) {
  if constexpr (kDistance < kLanes<Lane<V>>) {
    const V swapped = shuffle<Swap<kDistance>>(value, value);
    return across_lanes<2 * kDistance>(combine(value, swapped), combine);
  } else {
    return value;
  }
}

template <class V>
OPSMITH_INLINE V sum_of_lanes(V value) {
  return across_lanes(value, [](V a, V b) { return a + b; });
}

template <class V>
OPSMITH_INLINE V largest_lane(V value) {
  return across_lanes(value, [](V a, V b) { return larger(a, b); });
}

struct LastLane {
  static constexpr int source(int, int lanes) { return lanes - 1; }
};

template <class V>
OPSMITH_INLINE V last_lane(V value) {
  return shuffle<LastLane>(value, value);
}

// In each group of 2 * kHalf lanes, gives the upper half the last of the lower, and the lower `b`.
template <int kHalf>
struct Carry {
  static constexpr int source(int i, int lanes) {
    return i & kHalf ? i / kHalf * kHalf - 1 : lanes + i;
  }
};

// Lane i becomes the sum of lanes 0 to i.
template <int kHalf = 1, class V>
OPSMITH_INLINE V running_sum(V value) {
  if constexpr (kHalf < kLanes<Lane<V>>) {
    return running_sum<2 * kHalf>(value + shuffle<Carry<kHalf>>(value, V{}));
  } else {
    return value;
  }
}

#if defined(OPSMITH_AVX2)
// Transposes the 4x4 block in each half of four vectors.
OPSMITH_INLINE void transpose_halves(Vec<float>* v) {
  const __m256 a = _mm256_shuffle_ps(v[0], v[1], 0x44), b = _mm256_shuffle_ps(v[0], v[1], 0xee);
  const __m256 c = _mm256_shuffle_ps(v[2], v[3], 0x44), d = _mm256_shuffle_ps(v[2], v[3], 0xee);
  v[0] = _mm256_shuffle_ps(a, c, 0x88);
  v[1] = _mm256_shuffle_ps(a, c, 0xdd);
  v[2] = _mm256_shuffle_ps(b, d, 0x88);
  v[3] = _mm256_shuffle_ps(b, d, 0xdd);
}

// The same for the 2x2 blocks of two vectors.
OPSMITH_INLINE void transpose_halves(Vec<double>* v) {
  const __m256d low = _mm256_unpacklo_pd(v[0], v[1]);
  v[1] = _mm256_unpackhi_pd(v[0], v[1]);
  v[0] = low;
}
#endif

// Transposes a square of kLanes vectors.
template <class V>
OPSMITH_INLINE void transpose_square(V* v) {
  constexpr int kCount = kLanes<Lane<V>>, kHalf = kCount / 2;
#if defined(OPSMITH_AVX2)
  OPSMITH_UNROLL
  for (int i = 0; i < kHalf; ++i) {
    const __m256 top = (__m256)v[i], bottom = (__m256)v[i + kHalf];
    v[i] = (V)_mm256_permute2f128_ps(top, bottom, 0x20);
    v[i + kHalf] = (V)_mm256_permute2f128_ps(top, bottom, 0x31);
  }
  transpose_halves(v);
  transpose_halves(v + kHalf);
#else
  OPSMITH_UNROLL
  for (int round = 1; round < kCount; round *= 2) {
    V zipped[kCount];
    OPSMITH_UNROLL
    for (int i = 0; i < kHalf; ++i) {
      zipped[2 * i] = zip<0>(v[i], v[i + kHalf]);
      zipped[2 * i + 1] = zip<1>(v[i], v[i + kHalf]);
    }
    OPSMITH_UNROLL
    for (int i = 0; i < kCount; ++i) v[i] = zipped[i];
  }
#endif
}

// Reads a square whose rows are `stride` apart, and gives its columns.
template <class T>
OPSMITH_INLINE void load_columns(const T* source, Index stride, Vec<T>* columns) {
#if defined(OPSMITH_AVX2)
  // Loading in halves does the costly crossing between them for free.
  constexpr int kHalf = kLanes<T> / 2;
  OPSMITH_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) {
    const T* top = source + i % kHalf * stride + i / kHalf * kHalf;
    columns[i] = (Vec<T>)_mm256_loadu2_m128(reinterpret_cast<const float*>(top + kHalf * stride),
                                            reinterpret_cast<const float*>(top));
  }
  transpose_halves(columns);
  transpose_halves(columns + kHalf);
#else
  OPSMITH_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) columns[i] = load(source + i * stride);
  transpose_square(columns);
#endif
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
