// A sorting network over vectors. No branch depends on the data.
#pragma once

#include "simd/shuffle.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Sorts kRows vectors down their columns: the i-th lowest ends in lane i / kRows of row i % kRows.
// So most comparisons are between whole vectors, and need no shuffle.
template <class Key, int kRows>
class Network {
 public:
  using V = Vec<Key>;

  OPSMITH_INLINE static void sort(V* rows) {
    sort_columns<0, kRows>(rows);
    merge_columns<2>(rows);
  }

  // The least height, in vectors, that holds `count` keys and that the next function takes.
  static Index height_for(Index count) {
    const Index blocks = ceil_div(count, kRows * kLanes<Key>);
    return kRows * (blocks > 8 ? round_up(blocks, 2) : blocks);
  }

  // The same as the first for up to kMostBlocks * kRows vectors in memory.
  static void sort(V* rows, Index height) {
    in_blocks(rows, height, [](V* block) { sort_columns<0, kRows>(block); });
    // Bitonic merges. Rows past the height would hold the highest keys, and so never move.
    for (Index half = kRows; half < height; half *= 2) {
      for (Index apart = half; apart >= kRows; apart /= 2) {
        const Index flip = apart == half ? 2 * half - 1 : apart;
        for (Index first = apart; first < height; first = (first + kRows) | apart) {
          for (Index i = first; i < first + kRows; ++i) order_stored(rows[i ^ flip], rows[i]);
        }
      }
      halve_blocks(rows, height);
    }
    merge_stored<2>(rows, height);
  }

  static constexpr int kMostBlocks = 16;

 private:
  template <int kBit>
  struct SecondWhere {
    static constexpr int source(int i, int lanes) { return i & kBit ? lanes + i : i; }
  };

  // Intel's cores have one port for minima and maxima, and two for logic.
  OPSMITH_INLINE static void order(V& low, V& high) {
    const V least = smaller(low, high);
    high = low ^ high ^ least;
    low = least;
  }

  // Like `order`, but the other way round in the lanes whose number has kBit.
  template <int kBit>
  OPSMITH_INLINE static void order_by_lane(V& a, V& b) {
    const V kept = shuffle<SecondWhere<kBit>>(smaller(a, b), larger(a, b));
    b = a ^ b ^ kept;
    a = kept;
  }

  // Batcher's odd-even merge sort.
  template <int kFirst, int kCount>
  OPSMITH_INLINE static void sort_columns(V* rows) {
    if constexpr (kCount > 1) {
      sort_columns<kFirst, kCount / 2>(rows);
      sort_columns<kFirst + kCount / 2, kCount / 2>(rows);
      merge_rows<kCount, 1>(rows + kFirst);
    }
  }

  template <int kCount, int kApart>
  OPSMITH_INLINE static void merge_rows(V* rows) {
    if constexpr (kCount == 2) {
      order(rows[0], rows[kApart]);
    } else {
      merge_rows<kCount / 2, 2 * kApart>(rows);
      merge_rows<kCount / 2, 2 * kApart>(rows + kApart);
      OPSMITH_UNROLL
      for (int i = 1; i < kCount - 1; i += 2) order(rows[i * kApart], rows[(i + 1) * kApart]);
    }
  }

  // The steps of a merge of kColumns columns that compare different lanes.
  template <int kColumns>
  OPSMITH_INLINE static void merge_lanes(V& top, V& bottom) {
    V first = top, mirrored = shuffle<Swap<kColumns - 1>>(bottom, bottom);
    order_by_lane<kColumns / 2>(first, mirrored);
    V second = shuffle<Swap<kColumns - 1>>(mirrored, mirrored);
    halve_lanes<kColumns / 4>(first, second);
    top = first;
    bottom = second;
  }

  // Bitonic merges, of the halves of each kColumns columns and then of ever more.
  template <int kColumns>
  OPSMITH_INLINE static void merge_columns(V* rows) {
    OPSMITH_UNROLL
    for (int i = 0; i < kRows / 2; ++i) merge_lanes<kColumns>(rows[i], rows[kRows - 1 - i]);
    halve_rows<kRows / 2>(rows);
    if constexpr (kColumns < kLanes<Key>) merge_columns<2 * kColumns>(rows);
  }

  // Of two vectors, the lanes whose number has kBit clear (0) or set (1).
  template <int kBit, int kHalf>
  struct Trade {
    static constexpr int source(int i, int lanes) {
      return (i & kBit ? lanes : 0) + (i & ~kBit) + kHalf * kBit;
    }
  };

  // Undoes the trades of kBit and each lower bit: it zips within groups of 2 * kBit lanes.
  template <int kBit, int kHalf>
  struct TradeBack {
    static constexpr int source(int i, int lanes) {
      return i % 2 * lanes + (i & -2 * kBit) + kHalf * kBit + i % (2 * kBit) / 2;
    }
  };

  // Orders the lanes that are kApart apart, then those half as far, and so on, in two vectors.
  template <int kApart, int kWidest = kApart>
  OPSMITH_INLINE static void halve_lanes(V& a, V& b) {
    if constexpr (kApart > 0) {
      const V first = shuffle<Trade<kApart, 0>>(a, b), second = shuffle<Trade<kApart, 1>>(a, b);
      a = smaller(first, second);
      b = larger(first, second);
      halve_lanes<kApart / 2, kWidest>(a, b);
    } else if constexpr (kWidest > 0) {
      const V first = shuffle<TradeBack<kWidest, 0>>(a, b);
      b = shuffle<TradeBack<kWidest, 1>>(a, b);
      a = first;
    }
  }

  template <int kApart>
  OPSMITH_INLINE static void halve_rows(V* rows) {
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      if (!(i & kApart)) order(rows[i], rows[i + kApart]);
    }
    if constexpr (kApart > 1) halve_rows<kApart / 2>(rows);
  }

  // Calls `body` on each kRows vectors, in registers.
  template <class Body>
  OPSMITH_INLINE static void in_blocks(V* rows, Index height, Body body) {
    for (V* first = rows; first < rows + height; first += kRows) {
      V block[kRows];
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i) block[i] = first[i];
      body(block);
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i) first[i] = block[i];
    }
  }

  OPSMITH_INLINE static void order_stored(V& low, V& high) {
    V a = low, b = high;
    order(a, b);
    low = a;
    high = b;
  }

  [[gnu::noinline]] static void halve_blocks(V* rows, Index height) {
    in_blocks(rows, height, [](V* block) { halve_rows<kRows / 2>(block); });
  }

  template <int kCount>
  OPSMITH_INLINE static void sort_bitonic(V* rows) {
    if constexpr (kCount % 2 == 0) {
      OPSMITH_UNROLL
      for (int i = 0; i < kCount / 2; ++i) order(rows[i], rows[i + kCount / 2]);
      sort_bitonic<kCount / 2>(rows);
      sort_bitonic<kCount / 2>(rows + kCount / 2);
    } else {
      OPSMITH_UNROLL
      for (int round = 0; round < kCount; ++round) {
        OPSMITH_UNROLL
        for (int i = round % 2; i < kCount - 1; i += 2) order(rows[i], rows[i + 1]);
      }
    }
  }

  // Sorts each set of rows that are kRows apart. If a column is bitonic, that leaves each block of
  // it bitonic and below the next, whether or not their number is a power of two.
  template <int kBlocks = 2>
  [[gnu::noinline]] static void part_blocks(V* rows, Index height) {
    if constexpr (kBlocks < kMostBlocks) {
      constexpr int kNext = kBlocks + (kBlocks < 8 ? 1 : 2);
      if (height > kBlocks * kRows) return part_blocks<kNext>(rows, height);
    }
    for (V* first = rows; first < rows + kRows; ++first) {
      V set[kBlocks];
      OPSMITH_UNROLL
      for (int i = 0; i < kBlocks; ++i) set[i] = first[i * kRows];
      sort_bitonic<kBlocks>(set);
      OPSMITH_UNROLL
      for (int i = 0; i < kBlocks; ++i) first[i * kRows] = set[i];
    }
  }

  template <int kColumns>
  static void merge_stored(V* rows, Index height) {
    for (Index i = 0; i < height / 2; ++i) merge_lanes<kColumns>(rows[i], rows[height - 1 - i]);
    if (height > kRows) part_blocks(rows, height);
    halve_blocks(rows, height);
    if constexpr (kColumns < kLanes<Key>) merge_stored<2 * kColumns>(rows, height);
  }
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
