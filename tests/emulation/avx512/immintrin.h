// Stands in for the compiler's header, so that the AVX-512 kernels run on a CPU with only AVX2.
//
// Each intrinsic is named here on purpose: a kernel that uses a new one fails to compile until
// someone has checked that SIMDe gives the hardware's result, rounding and NaN included.
#pragma once

// First, so that SIMDe finds the real AVX2 and FMA intrinsics when it includes this file again.
#include_next <immintrin.h>

// SIMDe 0.7's insert.h uses this without including it.
#include <simde/x86/avx512/setzero.h>

#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/cmpgt.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/insert.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/mov_mask.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/popcnt.h>
#include <simde/x86/avx512/sad.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/sqrt.h>
#include <simde/x86/avx512/test.h>

#ifndef SIMDE_X86_FMA_NATIVE
#error "Without -mfma, SIMDe rounds a multiply-add twice."
#endif

#define _mm512_broadcast_i32x4 simde_mm512_broadcast_i32x4
#define _mm512_castsi256_si512 simde_mm512_castsi256_si512
#define _mm512_cmpgt_epi64_mask simde_mm512_cmpgt_epi64_mask
#define _mm512_inserti64x4 simde_mm512_inserti64x4
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_maddubs_epi16 simde_mm512_maddubs_epi16
#define _mm512_movepi8_mask simde_mm512_movepi8_mask
#define _mm512_permutexvar_epi64 simde_mm512_permutexvar_epi64
#define _mm512_popcnt_epi64 simde_mm512_popcnt_epi64
#define _mm512_sad_epu8 simde_mm512_sad_epu8
#define _mm512_shuffle_epi8 simde_mm512_shuffle_epi8
#define _mm512_fmadd_ps simde_mm512_fmadd_ps
#define _mm512_fmadd_pd simde_mm512_fmadd_pd
#define _mm512_max_ps simde_mm512_max_ps
#define _mm512_max_pd simde_mm512_max_pd
#define _mm512_min_ps simde_mm512_min_ps
#define _mm512_min_pd simde_mm512_min_pd
#define _mm512_sqrt_ps simde_mm512_sqrt_ps
#define _mm512_sqrt_pd simde_mm512_sqrt_pd
#define _mm512_test_epi32_mask simde_mm512_test_epi32_mask
#define _mm512_test_epi64_mask simde_mm512_test_epi64_mask

// SIMDe 0.7 lacks the rest. Like the hardware, the masked ones touch only the selected lanes.
#define _mm512_cvtps_pd(floats) __builtin_convertvector(floats, simde__m512d)
#define _mm512_cvtepu8_epi32 emulated::widen_bytes<unsigned>
#define _mm512_cvtepu8_epi64 emulated::widen_bytes<unsigned long long>
#define _mm512_maskz_compress_ps emulated::compress
#define _mm512_maskz_loadu_ps emulated::masked_load<simde__m512, __mmask16>
#define _mm512_maskz_loadu_pd emulated::masked_load<simde__m512d, __mmask8>
#define _mm512_mask_storeu_ps emulated::masked_store<simde__m512, __mmask16>
#define _mm512_mask_storeu_pd emulated::masked_store<simde__m512d, __mmask8>

namespace emulated {

template <class Lane>
static simde__m512i widen_bytes(__m128i packed) {
  unsigned char bytes[sizeof packed];
  __builtin_memcpy(bytes, &packed, sizeof packed);
  Lane lanes[64 / sizeof(Lane)];
  for (unsigned i = 0; i < 64 / sizeof(Lane); ++i) lanes[i] = bytes[i];
  simde__m512i wide;
  __builtin_memcpy(&wide, lanes, sizeof wide);
  return wide;
}

static inline simde__m512 compress(unsigned mask, simde__m512 value) {
  simde__m512 kept{};
  for (int i = 0, count = 0; i < 16; ++i) {
    if (mask >> i & 1) kept[count++] = value[i];
  }
  return kept;
}

template <class V, class Mask>
static V masked_load(Mask mask, const void* source) {
  V value{};
  for (unsigned i = 0; i < 8 * sizeof mask; ++i) {
    if (!(mask >> i & 1)) continue;
    auto lane = value[i];
    __builtin_memcpy(&lane, static_cast<const char*>(source) + i * sizeof lane, sizeof lane);
    value[i] = lane;
  }
  return value;
}

template <class V, class Mask>
static void masked_store(void* target, Mask mask, V value) {
  for (unsigned i = 0; i < 8 * sizeof mask; ++i) {
    if (!(mask >> i & 1)) continue;
    const auto lane = value[i];
    __builtin_memcpy(static_cast<char*>(target) + i * sizeof lane, &lane, sizeof lane);
  }
}

}  // namespace emulated
