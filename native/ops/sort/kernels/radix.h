// A stable sort for rows and buckets that fit the cache: radix passes, or on AVX-512 a quicksort.
//
// An item holds a key above its position, so items are distinct, and their order is the stable one.
// Passes cover only enough leading bits to part nearly all of them; insertion settles the rest.
#pragma once

#include "ops/sort/kernels/keys.h"
#include "ops/sort/kernels/quick.h"
#include "simd/shuffle.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

inline int bit_width(std::uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

// Calls `body(Range)` on pieces of [0, count). Returns false if the call is abandoned between two.
template <class Body>
OPSMITH_INLINE bool in_pieces(Index count, Body body) {
  constexpr Index kPiece = 1 << 19;
  for (Index first = 0; first < count; first += kPiece) {
    if (first && cancelled()) return false;
    body(Range{first, min(count, first + kPiece)});
  }
  return true;
}

// Packs a key's distance from the lowest, less any low bits that do not fit, with its position.
template <class Key>
struct ItemCode {
  Key low;
  int position_bits, dropped_bits;

  ItemCode(Summary<Key> keys, int position_bits)
      : low(keys.low),
        position_bits(position_bits),
        dropped_bits(max(0, bit_width(keys.span()) + position_bits - 63)) {}

  Item of_distance(std::uint64_t distance) const {
    // 32-bit keys need this only in rows past 2^31.
    return distance >> dropped_bits << position_bits;
  }
  Unsigned<Key> distance(Key key) const { return static_cast<Unsigned<Key>>(key) - low; }
  Item pack(Key key, Index position) const { return of_distance(distance(key)) | position; }
  Item position_mask() const { return (Item{1} << position_bits) - 1; }

  // The items of keys[first], keys[first + 1] and so on.
  void pack_each(const Key* keys, Index first, Index count, Item* items) const {
    using Wide = Vec<std::uint64_t>;
    using Narrow = typename VectorOf<Unsigned<Key>, sizeof(Key) * kLanes<Item>>::Unaligned;
    const ItemCode code = *this;
    Vec<Item> positions;
    for (int lane = 0; lane < kLanes<Item>; ++lane) positions[lane] = first + lane;
    Index i = 0;
    for (; i + kLanes<Item> <= count; i += kLanes<Item>, positions += kLanes<Item>) {
      const auto distances =
          *reinterpret_cast<const Narrow*>(keys + first + i) - static_cast<Unsigned<Key>>(code.low);
      const Wide wide = __builtin_convertvector(distances, Wide);
      store(items + i, (Vec<Item>)(wide >> code.dropped_bits << code.position_bits) | positions);
    }
    for (; i < count; ++i) items[i] = code.pack(keys[first + i], first + i);
  }
};

// The first position from `from` at which `test(previous, item)` holds, or `count`.
template <class Test>
OPSMITH_INLINE Index find_pair(const Item* items, Index from, Index count, Test test) {
  constexpr int kStep = kLanes<Item>;
  Index i = from;
  for (; i + 2 * kStep <= count; i += 2 * kStep) {
    const unsigned found = lane_bits(test(load(items + i - 1), load(items + i))) |
                           lane_bits(test(load(items + i + kStep - 1), load(items + i + kStep)))
                               << kStep;
    if (found) return i + __builtin_ctz(found);
  }
  while (i < count && !test(items[i - 1], items[i])) ++i;
  return i;
}

OPSMITH_INLINE Index find_descent(const Item* items, Index from, Index count) {
  return find_pair(items, from, count, [](auto previous, auto item) { return previous > item; });
}

template <class T>
void insertion_sort(T* items, Index count) {
  for (Index i = 1; i < count; ++i) {
    const T item = items[i];
    Index at = i;
    for (; at > 0 && items[at - 1] > item; --at) items[at] = items[at - 1];
    items[at] = item;
  }
}

class ItemSorter {
 public:
  // `spare` holds as many items as any call sorts.
  ItemSorter(char* scratch, Item* spare, int position_bits)
      : counts_(scratch), spare_(spare), position_bits_(position_bits) {}

  // Items lie in [low, high], and `low` has position zero. `skew` is how many of the leading bits
  // are expected to part nothing, as a float's exponent mostly does. False means abandoned.
  bool sort(Item* items, Index count, Item low, Item high, int skew = 0) const {
    if (count <= kFew) {
      insertion_sort(items, count);
      return true;
    }
    if (find_descent(items, 1, count) == count) return true;

    const int bits = bit_width((high - low) >> position_bits_), size_bits = bit_width(count - 1);
    const int widest = clamp(size_bits + 1, 7, kMaxDigitBits);
#ifdef OPSMITH_AVX512
    if (bits > widest && count <= kMostForQuicksort) {
      return quicksort({items, spare_, items, count, low, high, false}, true);
    }
#endif
    const int enough = min(bits, size_bits + kMarginBits + skew);
    const int passes = clamp(ceil_div(enough, widest), 1, 3);
    const int covered = bits <= passes * widest ? bits : min(enough, passes * widest);
    const int width = max(ceil_div(covered, passes), kMinDigitBits);
    const Digits digits{low, position_bits_ + static_cast<int>(max(0, bits - passes * width)),
                        width};

    const bool done = count >> 31 ? distribute<std::int64_t>(items, count, digits, passes)
                                  : distribute<std::int32_t>(items, count, digits, passes);
    return done && (digits.shift == position_bits_ || settle(items, count, digits));
  }

 private:
  static constexpr Index kFew = 20;
  static constexpr int kMinDigitBits = 4, kMarginBits = 4;
  // The cores that have AVX-512 have the L2 cache for twice the buckets, which can save a pass.
  static constexpr int kMaxDigitBits = kVectorBytes == 64 ? 12 : 11;
  static constexpr Index kTableStride = (1 << kMaxDigitBits) + 16;
  static_assert(3 * kTableStride * sizeof(std::int64_t) <= kRadixCountBytes);

  struct Digits {
    Item low;
    int shift, width;

    Item all_of(Item item) const { return (item - low) >> shift; }
  };

#ifdef OPSMITH_AVX512
  static constexpr Index kMostForQuicksort = 1 << 16;

  // Items in [low, high] that lie at `from`, and belong at `to`, which is that or `other`.
  struct Run {
    Item *from, *other, *to;
    Index count;
    Item low, high;
    bool is_reversed;  // Equal keys have falling positions.
  };

  bool quicksort(Run run, bool trusts_sample) const {
    while (run.count > kNetworkItems) {
      // Halving the range after each uneven split bounds the depth, whatever the data.
      const Item pivot =
          trusts_sample ? median_of_nine(run.from, run.count) : run.high - (run.high - run.low) / 2;
      const Index below = partition(run.from, run.other, run.count, pivot);
      const Index above = run.count - below;
      trusts_sample = !trusts_sample || min(below, above) > run.count / 8;
      // The lower part first: `settle` uses the start of the spare items.
      if (!quicksort({run.other, run.from, run.to, below, run.low, pivot - 1, run.is_reversed},
                     trusts_sample)) {
        return false;
      }
      run = {run.other + below, run.from + below, run.to + below, above, pivot,
             run.high,          !run.is_reversed};
    }
    if (run.count == 0) return true;
    const Item low = run.low >> position_bits_ << position_bits_;
    const int shift = max(position_bits_, bit_width(run.high - low) - kNetworkKeyBits);
    sort_by_network(run.from, run.to, run.count, low, shift, run.is_reversed);
    return shift == position_bits_ || settle(run.to, run.count, {low, shift, 0});
  }
#endif

  template <int kPasses, class Count>
  static void count_digits(const Item* items, Range range, Digits digits, Count* counts) {
    const Item mask = (1 << digits.width) - 1;
#pragma GCC unroll 2
    for (Index i = range.begin; i < range.end; ++i) {
      Item rest = digits.all_of(items[i]);
      OPSMITH_UNROLL
      for (int pass = 0; pass < kPasses; ++pass, rest >>= digits.width) {
        ++counts[pass * kTableStride + (pass + 1 < kPasses ? rest & mask : rest)];
      }
    }
  }

  template <class Count>
  static void counts_to_starts(Count* counts, Index size) {
    Vec<Count> before{};
    for (Index i = 0; i < size; i += kLanes<Count>) {
      const Vec<Count> own = load(counts + i), sums = running_sum(own);
      store(counts + i, before + sums - own);
      before += last_lane(sums);
    }
  }

  template <class Count>
  static void scatter(const Item* from, Item* to, Range range, Digits digits, Count* next) {
    const Item mask = (1 << digits.width) - 1;
#pragma GCC unroll 4
    for (Index i = range.begin; i < range.end; ++i) {
      const Item item = from[i];
      to[static_cast<Unsigned<Count>>(next[digits.all_of(item) & mask]++)] = item;
    }
  }

  template <class Count>
  bool distribute(Item* items, Index count, Digits digits, int passes) const {
    Count* const counts = reinterpret_cast<Count*>(counts_);
    const Index size = Index{1} << digits.width;
    for (int pass = 0; pass < passes; ++pass) {
      __builtin_memset(counts + pass * kTableStride, 0, size * sizeof(Count));
    }
    const auto counter = passes == 1   ? count_digits<1, Count>
                         : passes == 2 ? count_digits<2, Count>
                                       : count_digits<3, Count>;
    if (!in_pieces(count, [&](Range piece) { counter(items, piece, digits, counts); }))
      return false;

    Item *from = items, *to = spare_;
    for (int pass = 0; pass < passes; ++pass, digits.shift += digits.width) {
      Count* const next = counts + pass * kTableStride;
      if (next[digits.all_of(from[0]) & (size - 1)] == count) continue;
      counts_to_starts(next, size);
      if (!in_pieces(count, [&](Range piece) { scatter(from, to, piece, digits, next); })) {
        return false;
      }
      Item* const filled = to;
      to = from;
      from = filled;
    }
    if (from != items) __builtin_memcpy(items, from, count * sizeof(Item));
    return true;
  }

  // Orders the runs whose digits are all equal: by insertion, or if that is slow, by more passes.
  bool settle(Item* items, Index count, Digits digits) const {
    for (Index i = find_descent(items, 1, count); i < count;
         i = find_descent(items, i + 1, count)) {
      const Item item = items[i];
      if (i <= kFew || items[i - kFew] < item) {
        Index at = i;
        do items[at] = items[at - 1];
        while (--at > 0 && items[at - 1] > item);
        items[at] = item;
        continue;
      }
      const Item shared = digits.all_of(item);
      Index begin = i, end = i;
      Item low = item, high = item;
      while (begin > 0 && digits.all_of(items[begin - 1]) == shared) --begin;
      for (end = begin; end < count && digits.all_of(items[end]) == shared; ++end) {
        low = min(low, items[end]);
        high = max(high, items[end]);
      }
      if (!sort(items + begin, end - begin, low >> position_bits_ << position_bits_, high)) {
        return false;
      }
      if ((begin ^ end) >> 18 && cancelled()) return false;
      i = end - 1;
    }
    return true;
  }

  char* const counts_;
  Item* const spare_;
  const int position_bits_;
};

// Turns sorted items into their positions. Those that tie only for want of their dropped bits are
// sorted again, on keys that now span less.
template <class Key>
bool finish_items(const ItemSorter& sorter, const Key* keys, ItemCode<Key> code, Item* items,
                  Index count) {
  const Item mask = code.position_mask();
  const auto keep_positions = [&](Index begin, Index end) {
    for (; begin + kLanes<Item> <= end; begin += kLanes<Item>) {
      store(items + begin, load(items + begin) & mask);
    }
    for (; begin < end; ++begin) items[begin] &= mask;
  };
  const auto tie = [&](auto previous, auto item) { return (previous ^ item) <= mask; };
  Index done = 0;
  while (code.dropped_bits && done < count) {
    const Index begin = find_pair(items, done + 1, count, tie) - 1;
    Index end = begin + 1;
    while (end < count && tie(items[begin], items[end])) ++end;
    keep_positions(done, end);
    if ((done ^ end) >> 18 && cancelled()) return false;
    done = end;

    Summary<Key> run{keys[items[begin]], keys[items[begin]], true};
    for (Index i = begin + 1; i < end; ++i) run.extend({keys[items[i]], keys[items[i]], true});
    if (run.ascends) continue;
    const ItemCode<Key> finer(run, code.position_bits);
    for (Index i = begin; i < end; ++i) items[i] = finer.pack(keys[items[i]], items[i]);
    if (!sorter.sort(items + begin, end - begin, 0, finer.pack(run.high, mask)) ||
        !finish_items(sorter, keys, finer, items + begin, end - begin)) {
      return false;
    }
  }
  keep_positions(done, count);
  return true;
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
