// The stable order of one row of keys.
//
// A long row is split once, by a fine histogram whose bins are merged into buckets of even size,
// however the keys are spread. Threads share the split by parts, and the sorting by buckets.
#pragma once

#include "ops/sort/kernels/few.h"
#include "ops/sort/kernels/radix.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Runs the phases of a row on the workers, or on this thread if there are none.
struct Phases {
  const Workers* workers;
  char* scratch;

  Index threads() const { return workers ? workers->count : 1; }

  // Calls `body(unit, scratch)` for each unit. False means that the call is being abandoned.
  template <class Body>
  bool each(Index units, double cost, const Body& body) const {
    const Workers::Body run = [](const void* closure, const Share& share) {
      for (Index unit = share.begin; unit < share.end; ++unit) {
        if (!(*static_cast<const Body*>(closure))(unit, share.scratch)) return;
      }
    };
    if (workers) return workers->run(workers->context, units, cost, run, &body);
    run(&body, {{0, units}, scratch});
    return cost < 1e5 || !cancelled();
  }

  // Calls `body(Range)` on pieces that cover [0, count).
  template <class Body>
  bool over(Index count, double cost_each, const Body& body) const {
    constexpr Index kPiece = 1 << 13;
    return each(ceil_div(count, kPiece), cost_each * count, [&](Index piece, char*) {
      body(Range{piece * kPiece, min(count, (piece + 1) * kPiece)});
      return piece % 64 < 63 || !cancelled();
    });
  }
};

template <class Key>
struct RowOrder {
  Key* keys;
  Index count, wanted;  // Only the first `wanted` positions need be right.
  Item* order;          // Receives the positions.
  Item* spare;          // It may be the keys' memory, if items hold whole keys.
  char* tables;
  int skew;
  Phases phases;

  // `fill(Range)` makes those keys, if they are not there yet. False means abandoned.
  template <class Fill>
  bool run(Fill fill) const {
    const SplitSizes sizes = split_sizes(count, phases.threads());
    if (sizes.parts) return run_long(sizes, fill);
    fill(Range{0, count});
    const Summary<Key> summary = summarize(keys, count);
    if (summary.ascends) return keep_order();
    Index next[FewKeys<Key>::kMost];
    if (order_few(1, next)) return true;
    const ItemCode<Key> code(summary, bit_width(count - 1));
    code.pack_each(keys, 0, count, order);
    const ItemSorter sorter(phases.scratch, spare, code.position_bits);
    return sorter.sort(order, count, 0, code.pack(summary.high, count - 1), skew) &&
           finish_items(sorter, keys, code, order, count);
  }

 private:
  static constexpr Index kChunk = 2048;  // Keys that stay in L1 from one loop to the next.

  struct Bucket {
    Index begin, end, first_bin, last_bin;
  };

  struct alignas(64) PartSummary : Summary<Key> {};

  struct Tables {
    SplitSizes sizes;
    PartSummary* summaries;
    std::uint32_t* counts;  // By part and bin.
    std::uint16_t* bucket_of;
    Bucket* buckets;
    Index* next;  // By part and bucket: where its next item goes.

    Tables(SplitSizes sizes, char* memory) : sizes(sizes) {
      const auto take = [&](auto*& table, Index entries) {
        table = reinterpret_cast<std::remove_reference_t<decltype(table)>>(memory);
        memory += entries * sizeof *table;
      };
      take(summaries, sizes.parts);
      take(counts, sizes.parts * sizes.bins);
      take(bucket_of, sizes.bins);
      take(buckets, sizes.buckets);
      take(next, sizes.parts * sizes.buckets);
    }
  };

  bool keep_order() const {
    return phases.over(wanted, 1, [&, order = order](Range range) {
      Vec<Item> positions;
      for (int lane = 0; lane < kLanes<Item>; ++lane) positions[lane] = range.begin + lane;
      Index i = range.begin;
      for (; i + kLanes<Item> <= range.end; i += kLanes<Item>, positions += kLanes<Item>) {
        store(order + i, positions);
      }
      for (; i < range.end; ++i) order[i] = i;
    });
  }

  // Calls `body(part, Range)` on each part's chunks in turn. Parts start on whole vectors.
  template <class Body>
  bool each_chunk(Index parts, double cost_each, const Body& body) const {
    return phases.each(parts, cost_each * count, [&](Index part, char*) {
      const Range whole = split(count, parts, part, kChunk);
      return in_pieces(size(whole), [&](Range piece) {
        for (Index at = whole.begin + piece.begin; at < whole.begin + piece.end; at += kChunk) {
          body(part, Range{at, min(at + kChunk, whole.end)}, at == whole.begin);
        }
      });
    });
  }

  template <class Fill>
  [[gnu::noinline]] bool run_long(SplitSizes sizes, Fill fill) const {
    const Tables t(sizes, tables);
    const bool filled = each_chunk(sizes.parts, 1, [&](Index part, Range chunk, bool is_first) {
      fill(chunk);
      const Summary<Key> summary = summarize(keys + chunk.begin, size(chunk));
      is_first ? void(t.summaries[part] = {summary}) : t.summaries[part].extend(summary);
    });
    if (!filled) return false;
    Summary<Key> summary = t.summaries[0];
    for (Index part = 1; part < sizes.parts; ++part) summary.extend(t.summaries[part]);
    if (summary.ascends) return keep_order();
    return order_few(sizes.parts, reinterpret_cast<Index*>(t.counts)) || split_and_sort(t, summary);
  }

  // False if the row has more than a few distinct keys, or if the call is being abandoned, which
  // the next phase then finds too. `next` is room for FewKeys::kMost entries a part.
  bool order_few(Index parts, Index* next) const {
    const FewKeys<Key> few(keys, count);
    if (few.size() == 0) return false;
    __builtin_memset(next, 0, parts * few.kMost * sizeof *next);
    const auto tally = [&](Index part, Range chunk, bool) {
      few.count(chunk, next + part * few.kMost);
    };
    const auto place = [&](Index part, Range chunk, bool) {
      few.place(chunk, next + part * few.kMost, order);
    };
    return each_chunk(parts, 1, tally) && few.counts_to_starts(next, parts) == count &&
           each_chunk(parts, 4, place);
  }

  bool split_and_sort(const Tables& t, Summary<Key> summary) const {
    const ItemCode<Key> code(summary, bit_width(count - 1));
    const int shift = max(0, bit_width(summary.span()) - bit_width(t.sizes.bins - 1));
    const bool counted = each_chunk(t.sizes.parts, 2, [&](Index part, Range chunk, bool is_first) {
      std::uint32_t* const counts = t.counts + part * t.sizes.bins;
      if (is_first) __builtin_memset(counts, 0, t.sizes.bins * sizeof *counts);
      count_bins(keys, chunk, code, shift, counts);
    });
    if (!counted) return false;

    Index buckets = merge_bins(t, (summary.span() >> shift) + 1);
    const int item_shift = shift - code.dropped_bits + code.position_bits;
    const bool scattered = each_chunk(t.sizes.parts, 5, [&](Index part, Range chunk, bool) {
      Item items[kChunk];
      code.pack_each(keys, chunk.begin, size(chunk), items);
      scatter(items, size(chunk), item_shift, t.bucket_of, t.next + part * t.sizes.buckets, order);
    });
    if (!scattered) return false;

    while (t.buckets[buckets - 1].begin >= wanted) --buckets;
    return phases.each(buckets, 10.0 * wanted, [&](Index number, char* scratch) {
      const Bucket& bucket = t.buckets[number];
      const Index length = bucket.end - bucket.begin;
      Item* const nearby = reinterpret_cast<Item*>(scratch + kScratchBytes - kBucketBytes);
      const bool fits = length * static_cast<Index>(sizeof(Item)) <= kBucketBytes;
      const ItemSorter sorter(scratch, fits ? nearby : spare + bucket.begin, code.position_bits);
      const Item high = bucket.last_bin << item_shift | ((Item{1} << item_shift) - 1);
      return sorter.sort(order + bucket.begin, length, bucket.first_bin << item_shift, high) &&
             finish_items(sorter, keys, code, order + bucket.begin, length) &&
             !((bucket.begin ^ bucket.end) >> 18 && cancelled());
    });
  }

  static void count_bins(const Key* keys, Range range, ItemCode<Key> code, int shift,
                         std::uint32_t* counts) {
#pragma GCC unroll 4
    for (Index i = range.begin; i < range.end; ++i) ++counts[code.distance(keys[i]) >> shift];
  }

  static void scatter(const Item* items, Index count, int shift, const std::uint16_t* bucket_of,
                      Index* __restrict next, Item* __restrict order) {
#pragma GCC unroll 4
    for (Index i = 0; i < count; ++i) {
      const Item item = items[i];
      Item* const target = order + next[bucket_of[item >> shift]]++;
      *target = item;
      // There are more streams than the hardware follows.
      __builtin_prefetch(target + 8, 1);
    }
  }

  // Fills the other tables from the counts, and returns the number of buckets.
  static Index merge_bins(const Tables& t, Index bins) {
    const SplitSizes sizes = t.sizes;
    Index buckets = 0, total = 0;
    for (Index bin = 0; bin < bins; ++bin) {
      Index here = 0;
      for (Index part = 0; part < sizes.parts; ++part) here += t.counts[part * sizes.bins + bin];
      if (here == 0) continue;
      if (buckets == 0 || total + here - t.buckets[buckets - 1].begin > sizes.bucket_target) {
        t.buckets[buckets++] = {total, total, bin, bin};
      }
      t.bucket_of[bin] = buckets - 1;
      t.buckets[buckets - 1].end = total += here;
      t.buckets[buckets - 1].last_bin = bin;
    }
    for (Index number = 0; number < buckets; ++number) {
      const Bucket& bucket = t.buckets[number];
      Index at = bucket.begin;
      for (Index part = 0; part < sizes.parts; ++part) {
        t.next[part * sizes.buckets + number] = at;
        if (part + 1 == sizes.parts) break;
        const std::uint32_t* counts = t.counts + part * sizes.bins;
        for (Index bin = bucket.first_bin; bin <= bucket.last_bin; ++bin) at += counts[bin];
      }
    }
    return buckets;
  }
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
