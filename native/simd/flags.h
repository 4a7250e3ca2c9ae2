// Reading an array of bools as a mask of lanes.
#pragma once

#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Set in the lanes whose byte is zero. Reads a byte for each lane.
template <class T>
OPSMITH_INLINE Bits<T> false_lanes(const std::uint8_t* flags) {
#if defined(OPSMITH_AVX512)
  const __m128i bytes = kIsSingle<T> ? _mm_loadu_si128(reinterpret_cast<const __m128i*>(flags))
                                     : _mm_loadu_si64(flags);
  return (Bits<T>)(kIsSingle<T> ? _mm512_cvtepu8_epi32(bytes) : _mm512_cvtepu8_epi64(bytes)) == 0;
#elif defined(OPSMITH_AVX2)
  if constexpr (kIsSingle<T>) {
    return (Bits<T>)_mm256_cvtepu8_epi32(_mm_loadu_si64(flags)) == 0;
  } else {
    std::int32_t word;
    __builtin_memcpy(&word, flags, sizeof word);
    return (Bits<T>)_mm256_cvtepu8_epi64(_mm_cvtsi32_si128(word)) == 0;
  }
#else
  // Each 32 bits of the result get the word that holds their byte, and then test that byte.
  using Word = std::uint32_t;
  Word packed[(kLanes<T> + 3) / 4] = {};
  __builtin_memcpy(packed, flags, kLanes<T>);
  Vec<Word> words{}, bytes{};
  OPSMITH_UNROLL
  for (int i = 0; i < kLanes<Word>; ++i) {
    const int lane = i * sizeof(Word) / sizeof(T);
    words[i] = packed[lane / 4];
    bytes[i] = Word{0xff} << lane % 4 * 8;
  }
  return (Bits<T>)((words & bytes) == 0);
#endif
}

// The same for as many lanes as remain. The others are set.
template <class T>
OPSMITH_INLINE Bits<T> false_lanes_up_to(const std::uint8_t* flags, Index remaining) {
  if (remaining >= kLanes<T>) return false_lanes<T>(flags);
  std::uint64_t low = 0, high = 0;
  for (Index i = remaining; i-- > 0;) {
    if (kLanes<T> > 8) high = high << 8 | low >> 56;
    low = low << 8 | flags[i];
  }
  const std::uint64_t padded[] = {low, high};
  return false_lanes<T>(reinterpret_cast<const std::uint8_t*>(padded));
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
