// The two steps of a stable quicksort of items on AVX-512: a partition, and a sorting network for
// the short runs that it leaves. Narrower vectors lose to the radix passes.
#pragma once

#include "ops/sort/kernels/keys.h"
#include "ops/sort/kernels/network.h"
#include "simd/partition.h"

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
  Network<std::uint32_t, kRows>::sort(rows);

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
