// The reduced axes are cut into segments, and the outputs into tiles; a unit is one of each. Phase
// 0 folds the segments. If there are several, phase 1 joins their results in pairs, so that float
// sums do not stall. The cuts depend on the arrays alone, never on the threads.
#pragma once

#include "arrays.h"

namespace _os {

struct Range {
  Index begin, end;
};

// Stands in for a missing identity.
template <class Value>
struct Maybe {
  union {
    char nothing;
    Value value;
  };
  bool present;

  OPSMITH_INLINE Maybe() : nothing(), present(false) {}
  OPSMITH_INLINE Maybe(const Value& given) : value(given), present(true) {}
  OPSMITH_INLINE operator const Value&() const { return value; }
};

template <class Value, class Combine>
OPSMITH_INLINE Value join(const Combine& combine, const Value& a, const Value& b) {
  return combine(a, b);
}

template <class Value, class Combine>
OPSMITH_INLINE Maybe<Value> join(const Combine& combine, const Maybe<Value>& a,
                                 const Maybe<Value>& b) {
  return !a.present ? b : !b.present ? a : Maybe<Value>(combine(a.value, b.value));
}

template <int kArrays>
struct Cuts {
  Axes<kArrays> kept, reduced;
  Index outputs, length, tile_width, tiles_per_row, tiles, segment_length, segments;

  OPSMITH_INLINE explicit Cuts(Layout& layout)
      : kept(layout),
        reduced(layout),
        outputs(layout.take()),
        length(layout.take()),
        tile_width(layout.take()),
        tiles_per_row(layout.take()),
        tiles(layout.take()),
        segment_length(layout.take()),
        segments(layout.take()) {}
};

// `map(addresses, k, output, position)` maps the k-th element of a run.
template <class Partial, int kArrays, class Map, class Combine>
struct Folder {
  const Cuts<kArrays>& cuts;
  const Partial identity;
  const Map& map;
  const Combine& combine;

  // Vectorised along the reduced axis, in lanes that hide the latency of `combine`.
  OPSMITH_INLINE Partial along(const Addresses<kArrays>& origin, Index output, Range range) const {
    constexpr int kLanes = 32;
    union Lanes {
      Partial at[kLanes];
      Lanes() {}
    } lanes;
    for (int lane = 0; lane < kLanes; ++lane) lanes.at[lane] = identity;
    Partial rest = identity;
    const auto visit = [&](const Addresses<kArrays>& run, Index first, Index count)
                           OPSMITH_INLINED {
                             Index k = 0;
                             for (; k + kLanes <= count; k += kLanes) {
                               for (Index lane = 0; lane < kLanes; ++lane) {
                                 const Partial value = map(run, k + lane, output, first + k + lane);
                                 lanes.at[lane] = join(combine, lanes.at[lane], value);
                               }
                             }
                             if (k == count) return;
                             Partial tail = map(run, k, output, first + k);
                             while (++k < count)
                               tail = join(combine, tail, Partial(map(run, k, output, first + k)));
                             rest = join(combine, rest, tail);
                           };
    for_each_run(cuts.reduced, origin, range.begin, range.end, visit);
    if (cuts.reduced.size(0) < kLanes) return rest;
    halve<kLanes / 2>(lanes.at);
    return join(combine, lanes.at[0], rest);
  }

  // Vectorised across the outputs.
  OPSMITH_INLINE void across(const Addresses<kArrays>& origin, Index output, Index width,
                             Range range, Partial* __restrict partials) const {
    for (Index k = 0; k < width; ++k) partials[k] = identity;
    const auto visit = [&](Addresses<kArrays> run, Index first, Index count) OPSMITH_INLINED {
      for (Index position = first; position < first + count; ++position) {
        for (Index k = 0; k < width; ++k) {
          partials[k] = join(combine, partials[k], Partial(map(run, k, output + k, position)));
        }
        cuts.reduced.advance(run, 0, 1);
      }
    };
    for_each_run(cuts.reduced, origin, range.begin, range.end, visit);
  }

  template <int kHalf>
  OPSMITH_INLINE void halve(Partial* lanes) const {
    for (int i = 0; i < kHalf; ++i) lanes[i] = join(combine, lanes[i], lanes[i + kHalf]);
    if constexpr (kHalf > 1) halve<kHalf / 2>(lanes);
  }

  // Leaves the result in the first segment's place.
  OPSMITH_INLINE void join_segments(Partial* partials, Index width) const {
    for (Index gap = 1; gap < cuts.segments; gap *= 2) {
      for (Index segment = 0; segment + gap < cuts.segments; segment += 2 * gap) {
        Partial* __restrict into = partials + segment * cuts.outputs;
        const Partial* __restrict from = into + gap * cuts.outputs;
        for (Index k = 0; k < width; ++k) into[k] = join(combine, into[k], from[k]);
      }
    }
  }
};

// `finish(addresses, k, output, result)` writes the k-th output of a tile.
template <bool kAcross, class Partial, int kArrays, class Map, class Combine, class Finish>
OPSMITH_INLINE void reduce(const Work& work, const Cuts<kArrays>& cuts,
                           const Addresses<kArrays>& origin, const Partial& identity,
                           const Map& map, const Combine& combine, const Finish& finish) {
  static_assert(sizeof(Partial) <= 4096, "reduce_type may have at most 4096 bytes");
  const Folder<Partial, kArrays, Map, Combine> folder{cuts, identity, map, combine};
  const Index columns = cuts.kept.size(0);
  for (Index unit = work.begin; unit < work.end; ++unit) {
    const Index segment = unit / cuts.tiles, tile = unit % cuts.tiles;
    const Index column = tile % cuts.tiles_per_row * cuts.tile_width;
    const Index output = tile / cuts.tiles_per_row * columns + column;
    const Index width = lesser(cuts.tile_width, columns - column);
    Addresses<kArrays> addresses = origin;
    cuts.kept.seek(addresses, output);

    Partial* partials = reinterpret_cast<Partial*>(work.scratch);
    if (cuts.segments > 1) {
      partials = reinterpret_cast<Partial*>(work.workspace) + segment * cuts.outputs + output;
    }
    const Index first = segment * cuts.segment_length;
    const Range range{first, lesser(first + cuts.segment_length, cuts.length)};
    if (work.phase == 1) {
      folder.join_segments(partials, width);
    } else if constexpr (kAcross) {
      folder.across(addresses, output, width, range, partials);
    } else {
      Addresses<kArrays> row = addresses;
      for (Index k = 0; k < width; ++k, cuts.kept.advance(row, 0, 1)) {
        partials[k] = folder.along(row, output + k, range);
      }
    }
    if (work.phase == 0 && cuts.segments > 1) continue;
    for (Index k = 0; k < width; ++k) finish(addresses, k, output + k, partials[k]);
  }
}

}  // namespace _os
