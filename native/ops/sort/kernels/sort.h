// Sorting, argsorting and top-k are one problem: put each row's first `wanted` positions in order,
// and write what was asked for of them. Values become integer keys that order as they do.
#pragma once

#include "ffi/value.h"
#include "ops/common/kernels/problem.h"
#include "runtime/rows.h"

namespace opsmith {

// How the bits of a value, zero-extended, become a signed key.
template <class Key>
struct KeyCode {
  Key sign, infinity;  // The bits of -0.0 and of inf; zero for integers.
  Key flip;            // XORed into an integer. For floats, all ones to descend and else zero.
};

// Threads for the phases of one long row.
struct Workers {
  using Body = void (*)(const void* closure, const Share&);

  Index count;
  void* context;
  // False once the call is being abandoned.
  bool (*run)(void* context, Index units, double cost, Body, const void* closure);
};

enum class SortMethod {
  kCount,    // Short rows, a row per lane: a key's place is the number of keys before it.
  kRadix,    // Whole rows. Long ones are first split into buckets that fit the cache.
  kSelect,   // One pass that keeps the best so far, then kRadix on those.
  kNetwork,  // Values alone, by a sorting network. Its problem is SortValues.
};

inline constexpr Index kMaxSortBlock = 16;

// The tables with which a long row is split. All are zero for a row that is not.
struct SplitSizes {
  Index parts, bins, bucket_target, buckets;
};

static constexpr SplitSizes split_sizes(Index count, Index threads) {
  constexpr Index kShortest = 20'000, kBucket = 2048;
  if (count < kShortest) return {};
  Index bins = 2048;
  while (bins < min(count / 64, 1 << 16)) bins *= 2;
  // A part's counts are 32-bit. Twice as many parts as threads even out their ends.
  const Index parts = threads == 1 ? 1 : clamp(count / (4 * bins), 1, 2 * threads);
  const Index target = max(kBucket, count / 1024);
  return {max(parts, ceil_div(count, Index{1} << 31)), bins, target, 2 * count / target + 3};
}

// Each thread's scratch starts with the radix counts and ends with room to sort one bucket.
inline constexpr Index kRadixCountBytes = 128 << 10, kBucketBytes = 2 << 20;
inline constexpr Index kSortWorkspaceBytes = kScratchBytes - kRadixCountBytes - kBucketBytes;

// A selection keeps up to this many candidates, and then drops all but the best `wanted`.
static constexpr Index selection_capacity(Index wanted) { return 2 * wanted + 128; }

// A row that keeps improving is sampled, for a key that about as many others are below.
static constexpr Index sample_size(Index count, Index wanted) {
  Index size = wanted;
  while (4 * (size / wanted) * size <= count && size < 1024 * wanted) size *= 2;
  return size;
}

static constexpr Index sample_bytes(Index count, Index wanted, Index key_bytes) {
  return round_up(sample_size(count, wanted) * key_bytes, 64);
}

struct SortPlan {
  SortMethod method;
  Index block;      // Rows handled together, so that strided ones share their cache lines.
  Index selectors;  // Parts of a row that select apart.
  bool in_place;    // The order is made directly in the result.
  Index key_stride, order_stride;                         // Between a block's rows, in elements.
  Index keys, order, spare, tables, candidates, samples;  // Offsets into the workspace.
  Index bytes;
};

// A unit is a row. Results are C-contiguous, (outer, wanted, inner), and null if not asked for.
template <class Key>
struct Sort {
  const char* data;
  const Rows* rows;
  Index count, step;  // Along the axis; the step is in bytes.
  Index item_bytes, inner, wanted;
  KeyCode<Key> code;
  void* values;
  void* indices;
  DType index_dtype;
  void* mask;  // (outer, count, inner) and already zero.
  std::uint64_t one;
  SortPlan plan;
  const Workers* workers;  // Null if each thread has rows of its own.
  char* workspace;         // Null for the thread's scratch.
};

// Gives float32 or float64 rows that an unstable sort has ordered the zeros and NaNs of the stable
// order. No other values can tie and yet differ. A unit is a row.
template <class Key>
struct Mend {
  const char* data;
  const Rows* rows;
  Index count, step, inner;
  KeyCode<Key> code;
  Key* values;  // (outer, count, inner).
};

// Makes the values too, from contiguous rows of these lengths.
template <class Key>
struct SortValues : Mend<Key> {};

inline constexpr Index kFewestNetworkValues = 16, kMostNetworkVectors = 256;

// Bytes that the tables of `split_sizes` take.
static constexpr Index split_table_bytes(SplitSizes sizes) {
  return sizes.parts * (4 * sizes.bins + 8 * sizes.buckets + 128) + 2 * sizes.bins +
         32 * sizes.buckets + 512;
}

// Bytes for one selector: its state, positions, keys and a spare copy of the keys.
static constexpr Index selector_bytes(Index wanted, Index key_bytes) {
  return round_up(256 + selection_capacity(wanted) * (8 + 2 * key_bytes), 64);
}

}  // namespace opsmith
