// Packed bits and their products. Bits are in np.packbits' order, and a row's unused ones are zero.
#pragma once

#include "ffi/value.h"
#include "ops/common/kernels/problem.h"
#include "ops/spatial/kernels/window.h"

namespace opsmith {

struct BitRows {
  const std::uint8_t* data;
  Index count, bytes;
  Index stride, step;  // From row to row, and from byte to byte.
};

// Packs the middle axis of (outer, count, inner) into (outer, inner, bytes). A unit is an outer
// row.
struct Pack {
  const void* x;
  DType dtype;
  Index count, inner;
  std::uint8_t* bits;
};

// A step of the tiled product takes one nibble of each operand. A pair's steps are followed by
// this, which also leaves room for their last run to overshoot.
struct PairEnd {
  std::int32_t odd_nibbles[2];  // How many of each row's have an odd number of ones.
};

// An odd number of cache lines.
static constexpr Index pair_stride(Index bytes) {
  return (ceil_div(2 * bytes + sizeof(PairEnd), 64) | 1) * 64;
}

// Joins two rows' nibbles into a byte a step. Rows come in groups that no pair spans. A unit is a
// pair.
struct PairRows {
  BitRows rows;
  Index group_rows;
  std::uint8_t* pairs;
};

// Every row of `a` against every row of `b`.
struct BitProduct {
  BitRows a, b;
  const std::uint8_t* pairs;  // Of `a`, for the tiled product. Null to compare rows one by one.
  bool has_vector_popcount;
};

// What becomes of the number of bits that differ.
struct Finish {
  std::int32_t start, factor;  // The integer result is start + factor * that.
  const float *scale, *bias;   // One for each output channel. Either makes the result float32.
};

inline constexpr Index kBitColumns = 256, kMaxBitRows = 256;

// The whole matrix. A unit is `unit_rows` rows, which is even, by kBitColumns columns.
struct BitMatrix {
  BitProduct product;
  Finish finish;
  Index unit_rows;
  void* result;
};

// Puts each four channels of an image into a plane of nibbles, a byte a pixel. A unit is a plane.
// `x` is (batch, groups, channels, pixels), or if `packed_bytes` is set, (batch, pixels, those).
struct NibblePlanes {
  const void* x;
  DType dtype;
  Index packed_bytes, groups, channels, pixels;
  std::uint8_t* planes;  // (batch, groups, nibbles, pixels), where nibbles fill whole bytes.
};

// A unit is kBitColumns windows of one image and group, by `unit_filters` filters, which is even.
struct BitConvolution {
  const std::uint8_t *planes, *pairs;  // The first may be read kPlaneSlack bytes past its end.
  Index groups, channels, filters;     // The last two within a group.
  Window window;
  const float *scale, *bias;
  Index unit_filters;
  void* result;

  static constexpr Index kPlaneSlack = 128;
};

// Scans the codes, `b`, for some of the queries, `a`. Each query has a selector for each part of
// the codes. A unit is `unit_queries` queries, which is even, by one part.
struct BitScan {
  BitProduct product;
  Range queries;
  const std::uint8_t* mask;
  Index mask_step, k, parts, unit_queries;
  char* selectors;
};

// Merges a scan's selectors, and writes the nearest first. A unit is one of its queries.
struct BitRanking {
  const BitScan* scan;
  std::int32_t* distances;
  Index* indices;
};

}  // namespace opsmith
