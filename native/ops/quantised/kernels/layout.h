// How 8- and 4-bit weights lie in memory, and the rounded data that multiplies them.
//
// A stored row is a list of 32-bit words. Its values come in spans of 64, of which the last is
// filled up with zeros. A value is `(level - middle) * scale`.
//
//   8 bits: the row's float32 scale, then 16 words a span, a level in each byte.
//   4 bits: 9 words a span, which is two blocks of 32. The first word has their bfloat16 scales.
//           Byte i of a block's 16 has value i in its low nibble, and value i + 16 in its high one.
//           A nibble is an index into kNibbleLevels.
//
// Levels that were chosen elsewhere, as a model's file holds them, need two variations.
//
//   Linear: 4 bits, and a value is `(nibble - 8) * scale`. A span starts with two float32 scales.
//   Zero points: a value is `(byte or nibble - zero point) * scale`. One word follows the scales.
//           It holds a row's zero point as float32, or the two of a span as bfloat16.
//
// A panel is 16 such rows transposed, so that a vector has the same word of several outputs.
#pragma once

#include "ops/quantised/kernels/format.h"
#include "runtime/index.h"

namespace opsmith {

using Word = std::uint32_t;

inline constexpr Index kSpan = 64, kNibbleBlock = 32, kPanelRows = 16;

// They lie closer near the middle, as most weights do. Even steps cost a language model a third
// more.
inline constexpr std::uint8_t kNibbleLevels[16] = {0,  6,  11, 16, 20, 23, 26, 29,
                                                   32, 35, 38, 41, 45, 49, 54, 60};

static constexpr int middle_level(int bits) { return bits == 8 ? 128 : 32; }
// The words ahead of the levels, in a row and in each span.
static constexpr Index header_words(IntegerFormat f) {
  return f.bits == 8 ? 1 + f.has_zero_points : 0;
}
static constexpr Index scale_words(IntegerFormat f) {
  return f.bits == 8 ? 0 : 1 + f.is_linear + f.has_zero_points;
}
static constexpr Index span_words(IntegerFormat f) { return scale_words(f) + 2 * f.bits; }
static constexpr Index row_words(IntegerFormat f, Index depth) {
  return header_words(f) + ceil_div(depth, kSpan) * span_words(f);
}

// A span of a row of data, whose values are `level * scale`. For 8-bit weights it is one block, and
// for 4-bit ones two. A run is some spans of one block that share a scale, and so an integer sum.
struct RoundedSpan {
  std::int8_t levels[kSpan];
  float scales[2];
  // Minus the middle level times the block's sum: it makes up for the weights being unsigned.
  // The first span of a run has it for them all.
  std::int32_t offsets[2];
  // The same for sums in 16 bits, modulo 2^16. For 8-bit weights, entry i covers the levels 2i and
  // 2i + 1 of each 16. For 4-bit ones, each block has two entries, for the halves of each four.
  std::uint16_t short_offsets[8];
  bool run_goes_on;  // For 8-bit weights. Runs are one span long where sums have 16 bits.
};

}  // namespace opsmith
