// Numbers that are stored otherwise than they are computed: to vectors of floats, and back.
#pragma once

#include "simd/shuffle.h"

// The 16-bit conversions are written in assembly, so that no other code is built for F16C.
#if defined(OPSMITH_AVX2) || defined(__AVX512F__)
#define OPSMITH_CONVERTS_FORMATS
#endif

namespace opsmith {
inline namespace OPSMITH_ISA {

enum class Float16 : std::uint16_t {};
enum class BFloat16 : std::uint16_t {};
enum class Flag : std::uint8_t {};  // Any byte but zero is true, which a bool may not hold.

// As many integers as a vector has floats, and as many of S as one has of T.
using Ints = Vec<std::int32_t>;
using Naturals = Vec<std::uint32_t>;
template <class S, class T>
using AsMany = typename VectorOf<S, kLanes<T> * sizeof(S)>::Type;

// The first `count` of a V's values, and zeros for the rest.
template <class V, class S>
OPSMITH_INLINE V load_part(const S* source, Index count) {
  constexpr Index kCount = sizeof(V) / sizeof(S);
  V values{};
  if (count >= kCount) {
    __builtin_memcpy(&values, source, sizeof values);
    return values;
  }
#ifdef __AVX512F__
  if constexpr (sizeof(V) == 32) {
    return (V)_mm256_maskz_loadu_epi8((1u << count * sizeof(S)) - 1, source);
  } else if constexpr (sizeof(V) == 16) {
    return (V)_mm_maskz_loadu_epi8((1u << count * sizeof(S)) - 1, source);
  }
#endif
  OPSMITH_UNROLL
  for (Index piece = kCount / 2; piece > 0; piece /= 2) {
    const Index at = count & -2 * piece;
    if (count & piece)
      __builtin_memcpy((char*)&values + at * sizeof(S), source + at, piece * sizeof(S));
  }
  return values;
}

template <class S, class V>
OPSMITH_INLINE void store_part(S* target, V values, Index count) {
  constexpr Index kCount = sizeof(V) / sizeof(S);
  if (count >= kCount) return void(__builtin_memcpy(target, &values, sizeof values));
  OPSMITH_UNROLL
  for (Index piece = kCount / 2; piece > 0; piece /= 2) {
    const Index at = count & -2 * piece;
    if (count & piece)
      __builtin_memcpy(target + at, (char*)&values + at * sizeof(S), piece * sizeof(S));
  }
}

// Integers of 8 or 16 bits to 32. GCC 12 would extend them in halves, or one by one.
template <class V>
OPSMITH_INLINE Ints extend(V values) {
  constexpr bool kIsSigned = std::is_signed_v<Lane<V>>, kIsByte = sizeof(Lane<V>) == 1;
#ifdef OPSMITH_CONVERTS_FORMATS
  if constexpr (kIsByte) {
    __m128i bytes;
    if constexpr (sizeof values == 8) {
      bytes = _mm_cvtsi64_si128((long long)values);
    } else {
      bytes = (__m128i)values;
    }
    return (Ints)(kIsSigned ? OPSMITH_X86(cvtepi8_epi32)(bytes)
                            : OPSMITH_X86(cvtepu8_epi32)(bytes));
  } else {
    const auto words = (typename VectorOf<long long, sizeof values>::Type)values;
    return (Ints)(kIsSigned ? OPSMITH_X86(cvtepi16_epi32)(words)
                            : OPSMITH_X86(cvtepu16_epi32)(words));
  }
#else
  if constexpr (kVectorBytes == 16) {
    // Each value is repeated to fill its lane, and then shifted down.
    using Whole = SignedOfSize<sizeof values>;
    auto spread = (Vec<Lane<V>>)Vec<Whole>{(Whole)values};
    if constexpr (kIsByte) spread = zip<0>(spread, spread);
    const auto words = (Vec<std::int16_t>)spread;
    const auto lanes = (std::conditional_t<kIsSigned, Ints, Naturals>)zip<0>(words, words);
    return (Ints)(lanes >> (kIsByte ? 24 : 16));
  } else {
    return __builtin_convertvector(values, Ints);
  }
#endif
}

using Halves = AsMany<std::uint16_t, float>;

// Unlike the instruction, this keeps a signalling NaN's bits, as NumPy does.
OPSMITH_INLINE Vec<float> from_float16_bitwise(Halves halves) {
  constexpr int kRebias = (127 - 15) << 23;
  const Ints bits = extend(halves), size = bits & 0x7fff;
  const Ints normal = (size << 13) + kRebias + ((size > 0x7bff) & kRebias);
  const Ints subnormal = bits_of(__builtin_convertvector(size, Vec<float>) * 0x1p-24f);
  return (Vec<float>)((size < 0x400 ? subnormal : normal) | (Ints)((Naturals)(bits ^ size) << 16));
}

OPSMITH_INLINE Vec<float> from_float16(Halves halves) {
#ifdef OPSMITH_CONVERTS_FORMATS
  Vec<float> values;
  asm("vcvtph2ps %1, %0" : "=v"(values) : "vm"(halves));
  return values;
#else
  return from_float16_bitwise(halves);
#endif
}

// To the nearest, and ties to even. A NaN keeps what it can of its bits, as in NumPy.
OPSMITH_INLINE Halves to_float16(Vec<float> values) {
#ifdef OPSMITH_CONVERTS_FORMATS
  if (!any(values != values)) {
    Halves halves;
    asm("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(values));
    return halves;
  }
#endif
  const Ints size = bits_of(magnitude(values)), payload = size >> 13 & 0x3ff;
  const Ints normal = (size - ((127 - 15) << 23) + 0xfff + (payload & 1)) >> 13;
  // Beside a half, a float's last bit is worth the smallest float16.
  const Ints subnormal = bits_of(magnitude(values) + 0.5f) - bits_of(splat(0.5f));
  const Ints special = 0x7c00 | ((size > 0x7f800000) & (payload - (payload == 0)));
  const Ints bits = size < 0x38800000 ? subnormal : size < 0x47800000 ? normal : special;
  return __builtin_convertvector(bits | (bits_of(values) >> 16 & 0x8000), Halves);
}

// To the nearest, and ties to even. A NaN keeps only its sign, as in ml_dtypes.
OPSMITH_INLINE Halves to_bfloat16(Vec<float> values) {
  const Naturals bits = (Naturals)values, upper = bits >> 16;
  const Naturals rounded = (bits + 0x7fff + (upper & 1)) >> 16;
  return __builtin_convertvector(values != values ? (upper & 0x8000) | 0x7fc0 : rounded, Halves);
}

// Up to a vector of T, float or double, from values of any stored type. The other lanes are zero.
template <class T, class S>
OPSMITH_INLINE Vec<T> load_converted(const S* source, Index remaining) {
  if constexpr (std::is_floating_point_v<S> && sizeof(S) <= sizeof(T)) {
    return load_as<T>(source, remaining);
  } else if constexpr (sizeof(S) >= 4) {
    AsMany<S, T> values{};
    if (remaining >= kLanes<T>) {
      __builtin_memcpy(&values, source, sizeof values);
    } else {
      for (Index i = 0; i < remaining; ++i) values[i] = source[i];
    }
    return __builtin_convertvector(values, Vec<T>);
  } else if constexpr (!kIsSingle<T>) {
    float singles[kLanes<float>];
    store(singles, load_converted<float>(source, min(remaining, kLanes<T>)));
    return load_as<T>(singles, kLanes<T>);
  } else if constexpr (std::is_same_v<S, Float16>) {
    return from_float16(load_part<Halves>(source, remaining));
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    return (Vec<T>)((Naturals)extend(load_part<Halves>(source, remaining)) << 16);
  } else if constexpr (std::is_same_v<S, Flag>) {
    const Ints bytes = extend(load_part<AsMany<std::uint8_t, T>>(source, remaining));
    return (Vec<T>)((bytes != 0) & bits_of(splat(1.0f)));
  } else {
    return __builtin_convertvector(extend(load_part<AsMany<S, T>>(source, remaining)), Vec<T>);
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
