// Comes before each kernel in an ASan build. GCC does not instrument masked loads and stores, so
// these macros first touch each enabled lane in plain C++.
#pragma once

#ifdef __AVX2__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop

[[gnu::noinline, gnu::unused]] static void touch_lanes(const void* address, int lane_bytes,
                                                       unsigned long long mask) {
  if (!mask) return;
  const volatile char* bytes = static_cast<const char*>(address);
  static_cast<void>(+bytes[__builtin_ctzll(mask) * lane_bytes]);
  static_cast<void>(+bytes[(64 - __builtin_clzll(mask)) * lane_bytes - 1]);
}

// The parentheses around a name keep its macro from expanding again.
#define TOUCHING(name, lane_bytes, address, mask, ...) \
  (touch_lanes(address, lane_bytes, mask), (name)(__VA_ARGS__))

#define _mm256_maskload_ps(p, m) \
  TOUCHING(_mm256_maskload_ps, 4, p, _mm256_movemask_ps((__m256)(m)), p, m)
#define _mm256_maskload_pd(p, m) \
  TOUCHING(_mm256_maskload_pd, 8, p, _mm256_movemask_pd((__m256d)(m)), p, m)

#ifdef __AVX512F__
#define _mm_maskz_loadu_epi8(m, p) TOUCHING(_mm_maskz_loadu_epi8, 1, p, __mmask16(m), m, p)
#define _mm256_maskz_loadu_epi8(m, p) TOUCHING(_mm256_maskz_loadu_epi8, 1, p, __mmask32(m), m, p)
#define _mm512_maskz_loadu_ps(m, p) TOUCHING(_mm512_maskz_loadu_ps, 4, p, __mmask16(m), m, p)
#define _mm512_maskz_loadu_pd(m, p) TOUCHING(_mm512_maskz_loadu_pd, 8, p, __mmask8(m), m, p)
#define _mm512_mask_storeu_ps(p, m, v) TOUCHING(_mm512_mask_storeu_ps, 4, p, __mmask16(m), p, m, v)
#define _mm512_mask_storeu_pd(p, m, v) TOUCHING(_mm512_mask_storeu_pd, 8, p, __mmask8(m), p, m, v)
#endif
#endif
