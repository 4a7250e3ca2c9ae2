// A vector of the widest registers that this file is compiled for, over GCC's vector extensions.
//
// Everything lives in a namespace named after the ISA, and kernels call no inline function from
// outside it: the linker keeps one copy of such a function, and it might keep the AVX one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "runtime/index.h"
#include "runtime/isa.h"

#if defined(__x86_64__)
// GCC 12 warns about the deliberately undefined values inside its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(OPSMITH_AVX512)
#define OPSMITH_ISA avx512
#define OPSMITH_X86(name) _mm512_##name
#elif defined(OPSMITH_AVX2)
#define OPSMITH_ISA avx2
#define OPSMITH_X86(name) _mm256_##name
#else
#define OPSMITH_ISA baseline
#ifdef __x86_64__
#define OPSMITH_X86(name) _mm_##name
#endif
#endif

#define OPSMITH_INLINE [[gnu::always_inline]] inline
// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define OPSMITH_UNROLL _Pragma("GCC unroll 36")

namespace opsmith {
inline namespace OPSMITH_ISA {

#if defined(OPSMITH_AVX512)
constexpr Isa kIsa = Isa::kAvx512;
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(OPSMITH_AVX2)
constexpr Isa kIsa = Isa::kAvx2;
constexpr int kVectorBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
constexpr Isa kIsa = Isa::kBaseline;
constexpr int kVectorBytes = 16, kRegisters = 32;
#else
constexpr Isa kIsa = Isa::kBaseline;
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int kBytes = kVectorBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));
  typedef T Unaligned __attribute__((vector_size(kBytes), aligned(alignof(T))));
};

template <class T>
using Vec = typename VectorOf<T>::Type;

template <class V>
using Lane = std::remove_cv_t<std::remove_reference_t<decltype(std::declval<V>()[0])>>;

template <class T>
constexpr bool kIsSingle = std::is_same_v<T, float>;

template <int kBytes>
using SignedOfSize =
    std::conditional_t<kBytes <= 2, std::conditional_t<kBytes == 1, std::int8_t, std::int16_t>,
                       std::conditional_t<kBytes == 4, std::int32_t, std::int64_t>>;

template <class T>
using IntegerLike = SignedOfSize<sizeof(T)>;

// The bits of a vector of T, and the type of a comparison's result.
template <class T>
using Bits = Vec<IntegerLike<T>>;

template <class T>
constexpr T kInfinity = static_cast<T>(__builtin_inf());

template <class T>
OPSMITH_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};  // Unlike adding zero, this keeps -0.0 and so compiles to nothing.
}

template <class T>
OPSMITH_INLINE Vec<T> load(const T* source) {
  return *reinterpret_cast<const typename VectorOf<T>::Unaligned*>(source);
}

template <class T>
OPSMITH_INLINE void store(T* target, Vec<T> value) {
  *reinterpret_cast<typename VectorOf<T>::Unaligned*>(target) = value;
}

// True in the first `count` lanes, for a count from 0 to kLanes.
template <class T>
OPSMITH_INLINE Bits<T> first_lanes(Index count) {
  static constexpr IntegerLike<T> kMasks[32] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                                -1, -1, -1, -1, -1, -1, -1, -1};
  return load(kMasks + 16 - count);
}

// `a` where the mask, which is all ones or all zeros in each lane, is set, and `b` elsewhere.
template <class Mask, class V>
OPSMITH_INLINE V blend(Mask mask, V a, V b) {
  return mask < 0 ? a : b;  // Testing the sign needs no comparison.
}

// Reads only the first `count` lanes, from 0 to kLanes. The others are zero.
template <class T>
OPSMITH_INLINE Vec<T> load_first(const T* source, Index count) {
#if defined(OPSMITH_AVX512)
  if constexpr (kIsSingle<T>) {
    return _mm512_maskz_loadu_ps((1u << count) - 1, source);
  } else {
    return _mm512_maskz_loadu_pd((1u << count) - 1, source);
  }
#elif defined(OPSMITH_AVX2)
  if constexpr (kIsSingle<T>) {
    return _mm256_maskload_ps(source, (__m256i)first_lanes<T>(count));
  } else {
    return _mm256_maskload_pd(source, (__m256i)first_lanes<T>(count));
  }
#else
  if (count == kLanes<T>) return load(source);
  Vec<T> value{};
  OPSMITH_UNROLL
  for (int i = 0; i < kLanes<T> - 1; ++i) {
    if (i < count) value[i] = source[i];
  }
  return value;
#endif
}

template <class T>
OPSMITH_INLINE Vec<T> load_first(const T* source, Index count, T rest) {
  return blend(first_lanes<T>(count), load_first(source, count), splat(rest));
}

// Writes only the first `count` lanes, from 0 to kLanes.
template <class T>
OPSMITH_INLINE void store_first(T* target, Vec<T> value, Index count) {
#if defined(OPSMITH_AVX512)
  if constexpr (kIsSingle<T>) {
    _mm512_mask_storeu_ps(target, (1u << count) - 1, value);
  } else {
    _mm512_mask_storeu_pd(target, (1u << count) - 1, value);
  }
#else
  // In halves, because AVX2's masked store takes dozens of cycles on AMD.
  if (count == kLanes<T>) return store(target, value);
  const char* lanes = reinterpret_cast<const char*>(&value);
  OPSMITH_UNROLL
  for (int piece = kLanes<T> / 2; piece > 0; piece /= 2) {
    if (!(count & piece)) continue;
    __builtin_memcpy(target, lanes, piece * sizeof(T));
    target += piece;
    lanes += piece * sizeof(T);
  }
#endif
}

// As many lanes as remain, and at most a whole vector.
template <class T>
OPSMITH_INLINE Vec<T> load_up_to(const T* source, Index remaining) {
  return remaining >= kLanes<T> ? load(source) : load_first(source, remaining);
}

template <class T>
OPSMITH_INLINE void store_up_to(T* target, Vec<T> value, Index remaining) {
  remaining >= kLanes<T> ? store(target, value) : store_first(target, value, remaining);
}

// Up to a vector of U, which is T or wider.
template <class U, class T>
OPSMITH_INLINE Vec<U> load_as(const T* source, Index remaining) {
  if constexpr (std::is_same_v<U, T>) {
    return load_up_to(source, remaining);
  } else {
    using Half = VectorOf<T, kVectorBytes / 2>;
    typename Half::Type half;
    if (remaining >= kLanes<U>) {
      half = *reinterpret_cast<const typename Half::Unaligned*>(source);
    } else {
      const Vec<T> whole = load_first(source, remaining);
      __builtin_memcpy(&half, &whole, sizeof half);
    }
#if defined(OPSMITH_AVX512) || defined(OPSMITH_AVX2)
    return OPSMITH_X86(cvtps_pd)(half);  // GCC 12 would convert each half apart.
#else
    return __builtin_convertvector(half, Vec<U>);
#endif
  }
}

// The reverse of load_as.
template <class T, class V>
OPSMITH_INLINE void store_as(T* target, V value, Index remaining) {
  if constexpr (std::is_same_v<Lane<V>, T>) {
    store_up_to(target, value, remaining);
  } else if (remaining >= kLanes<Lane<V>>) {
    using Half = VectorOf<T, kVectorBytes / 2>;
    *reinterpret_cast<typename Half::Unaligned*>(target) =
        __builtin_convertvector(value, typename Half::Type);
  } else {
    for (Index i = 0; i < remaining; ++i) target[i] = value[i];
  }
}

#if defined(OPSMITH_AVX512) || defined(OPSMITH_AVX2) || defined(__aarch64__)
constexpr bool kFusedMultiplyAdd = true;
#else
constexpr bool kFusedMultiplyAdd = false;
#endif

// a * b + c, rounded once where the ISA can.
template <class V>
OPSMITH_INLINE V fma(V a, V b, V c) {
#if defined(OPSMITH_AVX512) || defined(OPSMITH_AVX2)
  if constexpr (kIsSingle<Lane<V>>) {
    return OPSMITH_X86(fmadd_ps)(a, b, c);
  } else {
    return OPSMITH_X86(fmadd_pd)(a, b, c);
  }
#elif defined(__aarch64__)
  if constexpr (kIsSingle<Lane<V>>) {
    return (V)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
  } else {
    return (V)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
  }
#else
  return a * b + c;
#endif
}

// The larger of the two, or `b` if either is NaN.
template <class V>
OPSMITH_INLINE V larger(V a, V b) {
#ifdef OPSMITH_X86
  if constexpr (kIsSingle<Lane<V>>) return OPSMITH_X86(max_ps)(a, b);
  if constexpr (std::is_same_v<Lane<V>, double>) return OPSMITH_X86(max_pd)(a, b);
#endif
  return a > b ? a : b;
}

// The smaller of the two, or `b` if either is NaN.
template <class V>
OPSMITH_INLINE V smaller(V a, V b) {
#ifdef OPSMITH_X86
  if constexpr (kIsSingle<Lane<V>>) return OPSMITH_X86(min_ps)(a, b);
  if constexpr (std::is_same_v<Lane<V>, double>) return OPSMITH_X86(min_pd)(a, b);
#endif
  return a < b ? a : b;
}

template <class V>
OPSMITH_INLINE V square_root(V value) {
#ifdef OPSMITH_X86
  if constexpr (kIsSingle<Lane<V>>) {
    return OPSMITH_X86(sqrt_ps)(value);
  } else {
    return OPSMITH_X86(sqrt_pd)(value);
  }
#else
  for (int i = 0; i < kLanes<Lane<V>>; ++i) value[i] = __builtin_sqrt(value[i]);
  return value;
#endif
}

template <class V>
OPSMITH_INLINE Bits<Lane<V>> bits_of(V value) {
  return (Bits<Lane<V>>)value;
}

template <class V>
OPSMITH_INLINE V magnitude(V value) {
  return (V)(bits_of(value) & ~bits_of(-V{}));
}

template <class V>
OPSMITH_INLINE V negative_magnitude(V value) {
  return (V)(bits_of(value) | bits_of(-V{}));
}

// Whether a comparison held in any lane.
template <class Mask>
OPSMITH_INLINE bool any(Mask mask) {
#if defined(OPSMITH_AVX512)
  return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#elif defined(OPSMITH_AVX2)
  return _mm256_movemask_ps((__m256)mask);
#else
  const auto words = (Vec<std::int64_t>)mask;
  std::int64_t all = 0;
  OPSMITH_UNROLL
  for (int i = 0; i < kLanes<std::int64_t>; ++i) all |= words[i];
  return all;
#endif
}

// Bit i is set if a comparison held in lane i.
template <class Mask>
OPSMITH_INLINE unsigned lane_bits(Mask mask) {
  constexpr bool kIsNarrow = sizeof(Lane<Mask>) == 4;
#if defined(OPSMITH_AVX512)
  return kIsNarrow ? _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask)
                   : _mm512_test_epi64_mask((__m512i)mask, (__m512i)mask);
#elif defined(OPSMITH_X86)
  return kIsNarrow ? OPSMITH_X86(movemask_ps)((Vec<float>)mask)
                   : OPSMITH_X86(movemask_pd)((Vec<double>)mask);
#else
  unsigned bits = 0;
  OPSMITH_UNROLL
  for (int i = 0; i < (kIsNarrow ? 4 : 2); ++i) bits |= mask[i] & 1 << i;
  return bits;
#endif
}

OPSMITH_INLINE void prefetch(const void* address) { __builtin_prefetch(address); }

}  // namespace OPSMITH_ISA
}  // namespace opsmith
