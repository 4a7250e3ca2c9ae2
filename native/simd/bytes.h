// Vectors of bytes, and counting their bits.
#pragma once

#include "simd/shuffle.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

using Byte = std::uint8_t;
using Bytes = Vec<Byte>;
using Words = Vec<std::uint64_t>;

#if defined(OPSMITH_AVX512)
using Register = __m512i;
#elif defined(OPSMITH_AVX2)
using Register = __m256i;
#elif defined(OPSMITH_X86)
using Register = __m128i;
#endif

// x86 shifts no bytes, so these leave the neighbour's bits for the caller to mask.
OPSMITH_INLINE Bytes shift_down(Bytes v, int bits) {
  return (Bytes)((Vec<std::uint16_t>)v >> bits);
}
OPSMITH_INLINE Bytes shift_up(Bytes v, int bits) { return (Bytes)((Vec<std::uint16_t>)v << bits); }
OPSMITH_INLINE Bytes high_nibbles(Bytes v) { return shift_down(v, 4) & 0x0f; }

// Bit i is the top bit of byte i.
OPSMITH_INLINE std::uint64_t top_bits(Bytes v) {
#if defined(OPSMITH_AVX512)
  return _mm512_movepi8_mask((Register)v);
#elif defined(OPSMITH_X86)
  return static_cast<std::uint32_t>(OPSMITH_X86(movemask_epi8)((Register)v));
#else
  const Words gathered = ((Words)v & 0x8080'8080'8080'8080) * 0x0002'0408'1020'4081 >> 56;
  return gathered[0] | gathered[1] << 8;
#endif
}

// A vector whose i-th 16 bytes are those at `source(i)`.
template <class Source>
OPSMITH_INLINE Bytes load_sixteens(Source source) {
#if defined(OPSMITH_AVX512) || defined(OPSMITH_AVX2)
  const auto two = [&](int i) {
    return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(source(i + 1)),
                               reinterpret_cast<const __m128i*>(source(i)));
  };
#ifdef OPSMITH_AVX512
  return (Bytes)_mm512_inserti64x4(_mm512_castsi256_si512(two(0)), two(2), 1);
#else
  return (Bytes)two(0);
#endif
#else
  return load(source(0));
#endif
}

// Like Zip, within each 16 bytes, which is what one instruction does.
template <int kHalf>
struct ZipSixteens {
  static constexpr int source(int i, int lanes) {
    return i / 16 * 16 + kHalf * 8 + i % 16 / 2 + i % 2 * lanes;
  }
};

// Transposes each 16x16 square of bytes.
OPSMITH_INLINE void transpose_sixteens(Bytes* v) {
  OPSMITH_UNROLL
  for (int round = 0; round < 4; ++round) {
    Bytes zipped[16];
    OPSMITH_UNROLL
    for (int i = 0; i < 8; ++i) {
      zipped[2 * i] = shuffle<ZipSixteens<0>>(v[i], v[i + 8]);
      zipped[2 * i + 1] = shuffle<ZipSixteens<1>>(v[i], v[i + 8]);
    }
    OPSMITH_UNROLL
    for (int i = 0; i < 16; ++i) v[i] = zipped[i];
  }
}

// The lower (0) or upper (1) half of the lanes, each zero-extended to twice its size.
template <int kHalf, class V>
OPSMITH_INLINE V extend_half(V v) {
  if constexpr (kHalf == 1 && kVectorBytes > 16) {
    // GCC 12 finds the one instruction only for the lower half.
    return zip<0>((V)shuffle<Swap<kLanes<std::uint64_t> / 2>>((Words)v, (Words)v), V{});
  } else {
    return zip<kHalf>(v, V{});
  }
}

// Stops the compiler from regrouping a long sum into a tree, whose terms would not fit registers.
OPSMITH_INLINE Bytes summed_so_far(Bytes sum) {
#if defined(__aarch64__)
  asm("" : "+w"(sum));
#elif defined(__AVX512F__) || !defined(OPSMITH_AVX512)
  asm("" : "+v"(sum));
#endif
  return sum;
}

// The ones of each nibble, in that nibble.
OPSMITH_INLINE Bytes ones_by_nibble(Bytes v) {
  v -= shift_down(v, 1) & 0x55;
  return (v & 0x33) + (shift_down(v, 2) & 0x33);
}

// A nibble that differs from none.
constexpr Byte kAbsentNibble = 0x80;

// Compares a vector of nibbles, one a byte, with two more. In each byte of the result, the low
// nibble counts the bits that differ from the low nibble of `pair`, and the high one from the high.
//
// The parities of two nibbles give that of their count, so kHalves leaves it out: a count becomes
// (count + parity in the pair - parity in the vector) / 2, which is at most 2.
template <bool kHalves>
class NibblePair {
 public:
#if defined(OPSMITH_AVX512) || defined(OPSMITH_AVX2) || defined(__aarch64__)
  static constexpr bool kIsAvailable = true;

  OPSMITH_INLINE explicit NibblePair(Byte pair) {
    const Byte* const table = kTables.counts[pair];
#if defined(OPSMITH_AVX512)
    table_ = (Bytes)_mm512_broadcast_i32x4(*reinterpret_cast<const __m128i*>(table));
#elif defined(OPSMITH_AVX2)
    table_ = (Bytes)_mm256_broadcastsi128_si256(*reinterpret_cast<const __m128i*>(table));
#else
    table_ = load(table);
#endif
  }

  OPSMITH_INLINE Bytes differences(Bytes nibbles) const {
#ifdef __aarch64__
    return (Bytes)vqtbl1q_u8((uint8x16_t)table_, (uint8x16_t)nibbles);
#else
    return (Bytes)OPSMITH_X86(shuffle_epi8)((Register)table_, (Register)nibbles);
#endif
  }

 private:
  struct Tables {
    alignas(64) Byte counts[256][16];
  };
  static constexpr Tables kTables = [] {
    Tables tables{};
    const auto count = [](int a, int b) {
      const int differ = __builtin_popcount(a ^ b);
      return kHalves ? (differ + __builtin_parity(a) - __builtin_parity(b)) / 2 : differ;
    };
    for (int i = 0; i < 256 * 16; ++i) {
      tables.counts[i / 16][i % 16] = count(i / 16 % 16, i % 16) | count(i / 256, i % 16) << 4;
    }
    return tables;
  }();
#else
  // SSE2 has no table look-up.
  static constexpr bool kIsAvailable = !kHalves;

  OPSMITH_INLINE explicit NibblePair(Byte pair) : table_(splat(pair)) {}

  OPSMITH_INLINE Bytes differences(Bytes nibbles) const {
    const Bytes twice = nibbles | (shift_up(nibbles, 4) & 0xf0);
    return ones_by_nibble(twice ^ table_) & (Bytes)((Vec<std::int8_t>)nibbles >= 0);
  }

 private:
#endif
  Bytes table_;
};

// The sum of each eight bytes.
OPSMITH_INLINE Words sum_by_word(Bytes v) {
#ifdef __aarch64__
  return (Words)vpaddlq_u32(vpaddlq_u16(vpaddlq_u8((uint8x16_t)v)));
#else
  return (Words)OPSMITH_X86(sad_epu8)((Register)v, Register{});
#endif
}

// A count of the ones in up to kMost vectors.
class ByteTally {
 public:
  static constexpr Index kMost = 31;

  OPSMITH_INLINE void add(Bytes v) {
#if defined(__aarch64__)
    counts_ += (Bytes)vcntq_u8((uint8x16_t)v);
#elif defined(OPSMITH_AVX512) || defined(OPSMITH_AVX2)
    const auto table = (Register)(Words{} + kOnes[0] + (odd_words() & (kOnes[1] - kOnes[0])));
    counts_ += (Bytes)OPSMITH_X86(shuffle_epi8)(table, (Register)(v & 0x0f)) +
               (Bytes)OPSMITH_X86(shuffle_epi8)(table, (Register)high_nibbles(v));
#else
    const Bytes ones = ones_by_nibble(v);
    counts_ += (ones + shift_down(ones, 4)) & 0x0f;
#endif
  }

  OPSMITH_INLINE Words by_word() const { return sum_by_word(counts_); }

 private:
  // The ones in 0 to 7 and in 8 to 15, a byte each.
  static constexpr std::uint64_t kOnes[2] = {0x0302'0201'0201'0100, 0x0403'0302'0302'0201};

  OPSMITH_INLINE static Words odd_words() {
    Words odd{};
    OPSMITH_UNROLL
    for (int i = 1; i < kLanes<std::uint64_t>; i += 2) odd[i] = ~std::uint64_t{0};
    return odd;
  }

  Bytes counts_{};
};

#ifdef OPSMITH_AVX512
// The same through VPOPCNTDQ, which only some CPUs with AVX-512 have.
class WordTally {
 public:
  static constexpr Index kMost = ByteTally::kMost;

  OPSMITH_INLINE void add(Bytes v) {
    Words ones;
#ifdef __AVX512F__
    // In assembly, so that the compiler cannot use the extension anywhere else.
    asm volatile("vpopcntq %1, %0" : "=v"(ones) : "v"(v));
#else
    ones = (Words)_mm512_popcnt_epi64((Register)v);
#endif
    counts_ += ones;
  }

  OPSMITH_INLINE Words by_word() const { return counts_; }

 private:
  Words counts_{};
};
#endif

// Four 16-bit fields as four 32-bit lanes.
OPSMITH_INLINE auto widen_fields(std::uint64_t fields) {
#ifdef __aarch64__
  return vmovl_u16(vcreate_u16(fields));
#else
  return _mm_unpacklo_epi16(_mm_cvtsi64_si128(fields), __m128i{});
#endif
}

OPSMITH_INLINE std::uint64_t count_ones(std::uint64_t word) {
#if defined(__POPCNT__) || defined(__aarch64__)
  return __builtin_popcountll(word);
#else
  // The built-in would be a library call.
  word -= word >> 1 & 0x5555'5555'5555'5555;
  word = (word & 0x3333'3333'3333'3333) + (word >> 2 & 0x3333'3333'3333'3333);
  return ((word + (word >> 4)) & 0x0f0f'0f0f'0f0f'0f0f) * 0x0101'0101'0101'0101 >> 56;
#endif
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
