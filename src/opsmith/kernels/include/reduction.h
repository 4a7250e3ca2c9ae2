// The reduced axes are cut into segments, and the outputs into tiles; a unit is one of each. Phase
// 0 folds the segments. If there are several, phase 1 joins their results in pairs, so that float
// sums do not stall. The cuts depend on the arrays alone, never on the threads.
#pragma once

#include "arrays.h"

namespace _os {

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

  // Folds a range of the reduced axes for each output of a tile. Unless kRun is 0, the range is
  // one run of that length.
  template <bool kAcross, Index kRun>
  OPSMITH_INLINE void fold(const Addresses<kArrays>& origin, Index output, Index width, Index begin,
                           Index end, Partial* __restrict partials) const {
    if constexpr (kRun > 0) {
      Addresses<kArrays> run = origin;
      for (Index k = 0; k < width; ++k, cuts.kept.advance(run, 0, 1)) {
        partials[k] = fold_run<true>(run, output + k, 0, kRun);
      }
      return;
    }
    for (Index k = 0; k < width; ++k) partials[k] = identity;
    const auto visit = [&](Addresses<kArrays> run, Index first, Index count) OPSMITH_INLINED {
      if constexpr (kAcross) {
        for (Index at = first; at < first + count; ++at, cuts.reduced.advance(run, 0, 1)) {
          for (Index k = 0; k < width; ++k) {
            partials[k] = join(combine, partials[k], Partial(map(run, k, output + k, at)));
          }
        }
      } else {
        for (Index k = 0; k < width; ++k, cuts.kept.advance(run, 0, 1)) {
          partials[k] = join(combine, partials[k], fold_run(run, output + k, first, count));
        }
      }
    };
    for_each_run(cuts.reduced, origin, begin, end, visit);
  }

  // Vectorised along the run. The wide loop hides the latency of `combine`.
  template <bool kIsCountFixed = false>
  OPSMITH_INLINE Partial fold_run(const Addresses<kArrays>& run, Index output, Index first,
                                  Index count) const {
    const auto term = [&](Index k) OPSMITH_INLINED { return map(run, k, output, first + k); };
    Index k = 0;
    Partial total = identity;
    if (count >= 8) {
      Lanes<8> narrow(identity);
      if (count >= 32) {
        Lanes<32> wide(identity);
        for (; k + 32 <= count; k += 32)
          gather(wide, [&](Index j) OPSMITH_INLINED { return term(k + j); });
        gather(narrow, [&](Index j) OPSMITH_INLINED {
          return join(combine, join(combine, wide.at[j], wide.at[j + 8]),
                      join(combine, wide.at[j + 16], wide.at[j + 24]));
        });
      }
      for (; k + 8 <= count; k += 8)
        gather(narrow, [&](Index j) OPSMITH_INLINED { return term(k + j); });
      const auto pair = [&](Index j) OPSMITH_INLINED {
        return join(combine, narrow.at[j], narrow.at[j + 4]);
      };
      total = join(combine, join(combine, pair(0), pair(2)), join(combine, pair(1), pair(3)));
    }
    if constexpr (kIsCountFixed) {
      for (; k < count; ++k) total = join(combine, total, Partial(term(k)));
    } else {
#pragma GCC unroll 1
      for (; k < count; ++k) total = join(combine, total, Partial(term(k)));
    }
    return total;
  }

  // A union, so that a Partial needs no default constructor.
  template <int kCount>
  union Lanes {
    Partial at[kCount];

    OPSMITH_INLINE explicit Lanes(const Partial& value) {
      for (int j = 0; j < kCount; ++j) at[j] = value;
    }
  };

  template <int kCount, class Term>
  OPSMITH_INLINE void gather(Lanes<kCount>& lanes, const Term& term) const {
    // If it were unrolled before the vectoriser saw it, it would stay scalar.
#pragma GCC unroll 4
    for (Index j = 0; j < kCount; ++j) lanes.at[j] = join(combine, lanes.at[j], Partial(term(j)));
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
template <bool kAcross, Index kRun, class Partial, int kArrays, class Map, class Combine,
          class Finish>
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
    if (work.phase == 0) {
      const Index begin = segment * cuts.segment_length;
      const Index end = lesser(begin + cuts.segment_length, cuts.length);
      folder.template fold<kAcross, kRun>(addresses, output, width, begin, end, partials);
      if (cuts.segments > 1) continue;
    } else {
      folder.join_segments(partials, width);
    }
    for (Index k = 0; k < width; ++k) finish(addresses, k, output + k, partials[k]);
  }
}

}  // namespace _os
