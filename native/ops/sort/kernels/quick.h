// The two steps of a stable quicksort of items on AVX-512: a partition, and a sorting network for
// the short runs that it leaves. Narrower vectors lose to the radix passes.
#pragma once

#include "ops/sort/kernels/keys.h"
#include "simd/partition.h"
#include "simd/shuffle.h"

#ifdef OPSMITH_AVX512
namespace opsmith {
inline namespace OPSMITH_ISA {

// The network sorts 32 bits for each item: the leading bits of its key, above its slot in the run.
constexpr int kSlotBits = 8, kNetworkKeyBits = 32 - kSlotBits;
constexpr Index kNetworkItems = 1 << kSlotBits;

inline Item median_of_nine(const Item* items, Index count) {
  const auto median = [](Item a, Item b, Item c) { return max(min(a, b), min(max(a, b), c)); };
  const Index step = count / 9;
  const auto from = [&](const Item* at) { return median(at[0], at[3 * step], at[6 * step]); };
  items += step / 2;
  return median(from(items), from(items + step), from(items + 2 * step));
}

// Copies the items below `pivot` to the front of `to` in their order, and the others to its back,
// reversed. Returns how many are below. There are at least three vectors of items.
inline Index partition(const Item* from, Item* to, Index count, Item pivot) {
  constexpr int kStep = kLanes<Item>;
  const Vec<Item> pivots = splat(pivot);
  Item *front = to, *back = to + count - kStep;
  const auto place = [&](Vec<Item> items, Index lanes) {
    const unsigned lower = lower_lanes(items, pivots) | (0xff << lanes & 0xff);
    const Vec<Item> parted = part_lanes(items, lower);
    const Index higher = kStep - Index{__builtin_popcountll(lower)};
    store(front, parted);
    store(back, parted);
    front += lanes - higher;
    back -= higher;
  };
  // The odd items go first, so that the last two stores coincide, and none spoils another.
  Index at = count % kStep;
  place(load(from), at);
  for (; at + 4 * kStep <= count; at += 4 * kStep) {
    // Loads first, or each would have to wait for the addresses of the stores before it.
    Vec<Item> items[4];
    OPSMITH_UNROLL
    for (int i = 0; i < 4; ++i) items[i] = load(from + at + i * kStep);
    OPSMITH_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i % 2) __builtin_prefetch(front + 8 * kStep, 1);
      if (i % 2) __builtin_prefetch(back - 8 * kStep, 1);
      place(items[i], kStep);
    }
  }
  for (; at < count; at += kStep) place(load(from + at), kStep);
  return front - to;
}

// Sorts kRows vectors down their columns: the i-th lowest ends in lane i / kRows of row i % kRows.
// So most comparisons are between whole vectors, and need no shuffle.
template <int kRows>
class Network {
 public:
  using V = Vec<std::uint32_t>;

  OPSMITH_INLINE static void sort(V* rows) {
    sort_columns<0, kRows>(rows);
    merge_columns<2>(rows);
  }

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

  // Bitonic merges, of the halves of each kColumns columns and then of ever more.
  template <int kColumns>
  OPSMITH_INLINE static void merge_columns(V* rows) {
    OPSMITH_UNROLL
    for (int i = 0; i < kRows / 2; ++i) {
      V &top = rows[i], &bottom = rows[kRows - 1 - i];
      V mirrored = shuffle<Swap<kColumns - 1>>(bottom, bottom);
      order_by_lane<kColumns / 2>(top, mirrored);
      bottom = shuffle<Swap<kColumns - 1>>(mirrored, mirrored);
      halve_lanes<kColumns / 4>(top, bottom);
    }
    halve_rows<kRows / 2>(rows);
    if constexpr (kColumns < kLanes<std::uint32_t>) merge_columns<2 * kColumns>(rows);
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
};

// Orders up to kNetworkItems by `(item - low) >> shift`, which has at most kNetworkKeyBits. Ties
// keep their order, or if `is_reversed`, the opposite one. `to` may be `from`.
template <int kRows = kNetworkItems / kLanes<std::uint32_t>>
[[gnu::noinline]] void sort_by_network(const Item* from, Item* to, Index count, Item low, int shift,
                                       bool is_reversed) {
  using V = Vec<std::uint32_t>;
  constexpr int kWidth = kLanes<std::uint32_t>, kStep = kLanes<Item>;
  if constexpr (kRows > 2) {
    if (count <= kRows / 2 * kWidth) {
      return sort_by_network<kRows / 2>(from, to, count, low, shift, is_reversed);
    }
  }
  constexpr int kFullRows = kRows > 2 ? kRows / 2 : 0;
  alignas(64) Item items[kRows * kWidth];
  const auto digits_at = [&](Index at) {
    const Vec<Item> some = at < kFullRows * kWidth
                               ? load(from + at)
                               : (Vec<Item>)load_first(reinterpret_cast<const double*>(from + at),
                                                       clamp(count - at, 0, kStep));
    store(items + at, some);
    return (V)((some - low) >> splat<Item>(shift));
  };
  const std::uint32_t flip = is_reversed ? kRows * kWidth - 1 : 0;
  V rows[kRows], slots{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  OPSMITH_UNROLL
  for (int i = 0; i < kRows; ++i, slots += kWidth) {
    const V digits = every_other<0>(digits_at(i * kWidth), digits_at(i * kWidth + kStep));
    rows[i] = digits << kSlotBits | (slots ^ flip);
    if (i >= kFullRows) rows[i] = slots < std::uint32_t(count) ? rows[i] : ~V{};
  }
  Network<kRows>::sort(rows);

  alignas(64) std::uint32_t sorted[kRows][kWidth];
  OPSMITH_UNROLL
  for (int i = 0; i < kRows; ++i) store(sorted[i], (rows[i] ^ flip) % kNetworkItems);
  Index lane = 0;
  for (; lane < count / kRows; ++lane, to += kRows) {
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) to[i] = items[sorted[i][lane]];
  }
  for (Index i = 0; i < count % kRows; ++i) to[i] = items[sorted[i][lane]];
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
#endif
