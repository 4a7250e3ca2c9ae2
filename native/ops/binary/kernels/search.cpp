#include "ops/binary/kernels/product.h"
#include "ops/sort/kernels/select.h"

namespace opsmith {
namespace {

using Nearest = Selector<std::int32_t>;

char* selector_of(const BitScan& p, Index query, Index part) {
  return p.selectors + (part * size(p.queries) + query - p.queries.begin) * selector_bytes(p.k, 4);
}

bool keeps_any(const BitScan& p, Range codes) {
  for (Index i = codes.begin; i < codes.end; ++i) {
    if (p.mask[i * p.mask_step]) return true;
  }
  return false;
}

template <class Sum>
OPSMITH_INLINE void offer_run(const BitScan& p, Nearest& nearest, Range run, const Sum* sums) {
  constexpr int kWidth = kLanes<Sum>;
  const Index count = size(run);
  // Distances are below the largest Sum.
  constexpr Sum kLargest = sizeof(Sum) == 2 ? 0x7fff : 0x7fff'ffff;
  const Vec<Sum> bound = splat<Sum>(nearest.is_bounded() ? nearest.bound() : kLargest);
  Vec<Sum> lowest = load(sums);
  for (Index i = kWidth; i < count; i += kWidth) lowest = smaller(lowest, load(sums + i));
  if (!top_bits((Bytes)(lowest < bound))) return;

  constexpr std::uint64_t kOnePerLane =
      sizeof(Sum) == 2 ? 0x5555'5555'5555'5555 : 0x1111'1111'1111'1111;
  for (Index i = 0; i < count; i += kWidth) {
    std::uint64_t found = top_bits((Bytes)(load(sums + i) < bound)) & kOnePerLane;
    for (; found; found &= found - 1) {
      const Index at = i + __builtin_ctzll(found) / sizeof(Sum), code = run.begin + at;
      if (at < count && (!p.mask || p.mask[code * p.mask_step])) nearest.offer(sums[at], code);
    }
  }
}

// Some queries, with their selectors for one part of the codes.
struct Queries {
  Range range;
  char* selectors;
  Index stride;

  Nearest& operator[](Index query) const {
    return *reinterpret_cast<Nearest*>(selectors + (query - range.begin) * stride);
  }

  void start(Index k) const {
    for (Index i = 0; i < size(range); ++i) Nearest::start(selectors + i * stride, k);
  }

  Index taken() const {
    Index total = 0;
    for (Index query = range.begin; query < range.end; ++query) total += (*this)[query].taken();
    return total;
  }
};

enum class Outcome { kDone, kAbandoned, kImpatient };

// Gives up early once the queries have taken `patience` codes each, unless that is zero.
Outcome offer_codes(const BitScan& p, Queries queries, Range codes, Index patience, char* scratch) {
  const auto offer = [&](Index query, Range run, const auto* sums) {
    offer_run(p, queries[query], run, sums);
  };
  for (Index at = codes.begin, number = 1; at < codes.end; ++number) {
    if (number % 16 == 0 && cancelled()) return Outcome::kAbandoned;
    if (patience && queries.taken() >= patience * size(queries.range)) return Outcome::kImpatient;
    const Range block{at, min(at + (number <= 4 ? 1 : 4) * kBitColumns, codes.end)};
    at = block.end;
    if (p.mask && !keeps_any(p, block)) continue;
    if (!each_distance(p.product, queries.range, block, scratch, offer)) return Outcome::kAbandoned;
  }
  return Outcome::kDone;
}

// The same scan, of every `stretch`-th code from `first`.
BitScan thinned(BitScan p, Index first, Index stretch) {
  p.product.b.data += first * p.product.b.stride;
  p.product.b.stride *= stretch;
  if (p.mask) p.mask += first * p.mask_step;
  p.mask_step *= stretch;
  return p;
}

void scan(const BitScan& p, const Share& share) {
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index part = unit % p.parts, first = p.queries.begin + unit / p.parts * p.unit_queries;
    const Queries queries{{first, min(first + p.unit_queries, p.queries.end)},
                          selector_of(p, first, part),
                          selector_bytes(p.k, 4)};
    const Range codes = split(p.product.b.count, p.parts, part, kBitColumns);
    const Index samples = sample_size(size(codes), p.k), stretch = size(codes) / samples;
    const Index patience = stretch < 8 ? 0 : samples + samples / 2 + selection_capacity(p.k);
    queries.start(p.k);
    const Outcome outcome = offer_codes(p, queries, codes, patience, share.scratch);
    if (outcome == Outcome::kAbandoned) return;
    if (outcome == Outcome::kDone) continue;

    // The codes keep coming nearer, so start again below the distances that a sample reaches.
    queries.start(p.k);
    const BitScan sample = thinned(p, codes.begin + stretch - 1, stretch);
    if (offer_codes(sample, queries, {0, samples}, 0, share.scratch) != Outcome::kDone) return;
    for (Index query = first; query < queries.range.end; ++query)
      queries[query].start_below_sample();
    if (offer_codes(p, queries, codes, 0, share.scratch) != Outcome::kDone) return;
  }
}

void rank_nearest(const BitRanking& p, const Share& share) {
  const BitScan& scan = *p.scan;
  const Index k = scan.k;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index query = scan.queries.begin + unit;
    Nearest& nearest = *reinterpret_cast<Nearest*>(selector_of(scan, query, 0));
    for (Index part = 1; part < scan.parts; ++part) {
      nearest.merge(*reinterpret_cast<Nearest*>(selector_of(scan, query, part)));
    }
    nearest.trim();
    Item* const items = p.indices + query * k;
    if (nearest.size() < k) {
      items[0] = -1;  // The mask or the codes changed during the call.
      continue;
    }
    const Summary<std::int32_t> summary = summarize(nearest.keys(), k);
    const ItemCode<std::int32_t> code(summary, bit_width(k - 1));
    code.pack_each(nearest.keys(), 0, k, items);
    const ItemSorter sorter(share.scratch, nearest.unused_positions(), code.position_bits);
    if (!sorter.sort(items, k, 0, code.pack(summary.high, k - 1))) return;
    for (Index i = 0; i < k; ++i) {
      const Index slot = items[i] & code.position_mask();
      p.distances[query * k + i] = nearest.keys()[slot];
      items[i] = nearest.positions()[slot];
    }
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(BitScan, scan);
OPSMITH_PLAIN_KERNEL(BitRanking, rank_nearest);

}  // namespace opsmith
