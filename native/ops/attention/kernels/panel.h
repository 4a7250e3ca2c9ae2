// A panel is a register tile's width of a group's rows, each in a lane. Its queries, scores and
// sums are kept transposed, so that keys and values are read as they lie, a number at a time, and a
// softmax needs no sums across lanes.
#pragma once

#include "ops/attention/kernels/mask.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

template <class T>
constexpr Index kPanelRows = kTileVectors * kLanes<T>;

// columns[j * kPanelRows + i] = row(i)[j], with zeros in the rest of the last vector.
template <class T, class FindRow>
OPSMITH_INLINE void rows_to_lanes(Index count, Index width, T* columns, FindRow row) {
  constexpr Index kW = kLanes<T>;
  for (Index first = 0; first < count; first += kW) {
    const T* rows[kW];
    const Index height = min(kW, count - first);
    for (Index i = 0; i < height; ++i) rows[i] = row(first + i);
    for (Index at = 0; at < width; at += kW) {
      Vec<T> square[kW];
      OPSMITH_UNROLL
      for (int i = 0; i < kW; ++i) {
        square[i] = i < height ? load_up_to(rows[i] + at, width - at) : Vec<T>{};
      }
      transpose_square(square);
      OPSMITH_UNROLL
      for (int i = 0; i < kW; ++i) store(columns + (at + i) * kPanelRows<T> + first, square[i]);
    }
  }
}

// The reverse, with each row multiplied by its factor.
template <class T, class FindRow>
OPSMITH_INLINE void lanes_to_rows(Index count, Index width, const T* columns, const T* factors,
                                  FindRow row) {
  constexpr Index kW = kLanes<T>;
  for (Index first = 0; first < count; first += kW) {
    T* rows[kW];
    const Index height = min(kW, count - first);
    for (Index i = 0; i < height; ++i) rows[i] = row(first + i);
    const Vec<T> factor = load(factors + first);
    for (Index at = 0; at < width; at += kW) {
      Vec<T> square[kW];
      OPSMITH_UNROLL
      for (int i = 0; i < kW; ++i) {
        square[i] = load(columns + (at + i) * kPanelRows<T> + first) * factor;
      }
      transpose_square(square);
      OPSMITH_UNROLL
      for (int i = 0; i < kW; ++i) {
        if (i < height) store_up_to(rows[i] + at, square[i], width - at);
      }
    }
  }
}

// Room for that many columns of a panel.
template <class T>
T* take_columns(Arena& arena, Index width) {
  return arena.take<T>(round_up(width, kLanes<T>) * kPanelRows<T>);
}

// Room for a block of keys or values.
template <class T>
T* take_block(Arena& arena, Index width) {
  return arena.take<T>(round_up(width, kLanes<T>) * kKeyBlock);
}

template <class T>
struct Panel {
  Index count, lanes;  // Of rows, and of those rounded up to whole vectors.
  Row rows[kPanelRows<T>];
  T later_tokens[kPanelRows<T>];  // Each row's token, counted from that of the first.
  Index fewest_keys, most_keys;   // That `causal` leaves the first row, and the last.
  bool shares_mask;               // Whether all rows have the same row of the mask.
  T* queries;

  // `room` is a block's, and holds each query that must be converted.
  void start(const AttentionInputs& p, const Group& group, Range range, T* room) {
    count = size(range), lanes = round_up(count, kLanes<T>);
    group.list_rows(range, rows);
    for (Index i = 0; p.is_causal && i < lanes; ++i) {
      later_tokens[i] = rows[min(i, count - 1)].token - rows[0].token;
    }
    fewest_keys = group.keys_seen(rows[0]), most_keys = group.keys_seen(rows[count - 1]);
    shares_mask = p.mask.token_step == 0 && (p.mask.head_step == 0 || p.group_heads == 1);
    rows_to_lanes(count, p.width, queries, [&](Index i) {
      T* const own_room = room + i * round_up(p.width, kLanes<T>);
      return read_tokens(p.query, group.query(rows[i]), 1, p.width, own_room).first;
    });
  }

  // Calls `body(keys, lanes)` on the parts of a block that `causal` does not hide altogether. A
  // block that the diagonal crosses is halved, because the first rows see nothing of its end.
  template <class Body>
  OPSMITH_INLINE void for_visible_parts(Range block, Body body) const {
    const Index end = min(block.end, most_keys);
    const auto first_lane = [&](Index key) {
      Index lane = 0;
      while (key >= fewest_keys && key - fewest_keys >= later_tokens[lane + kLanes<T> - 1]) {
        lane += kLanes<T>;
      }
      return lane;
    };
    for (Index begin = block.begin, next; begin < end; begin = next) {
      const Index lane = first_lane(begin), half = begin + kKeyBlock / 2;
      next = half < end && first_lane(half) > lane ? half : end;
      body(Range{begin, next}, Range{lane, lanes});
    }
  }
};

// Computes a panel's scores for a block of keys, masked, but without the late scale.
template <class T>
class Scorer {
 public:
  Scorer(const AttentionInputs& p, Arena& arena)
      : p_(p), scores_(take_columns<T>(arena, kKeyBlock)), mask_(p.mask, kPanelRows<T>, arena) {}

  // A row for each key, from the first of `lanes` on.
  StridedRows<T> scores() const { return {scores_, kPanelRows<T>}; }

  // What is worth scoring of a block, for this panel and the others of its group.
  Range trimmed(const Group& group, const Panel<T>& panel, Range keys) {
    return panel.shares_mask ? mask_.trimmed(group, panel.rows[0], keys) : keys;
  }

  Sight score(const Group& group, const Panel<T>& panel, Range keys, Range lanes,
              StridedRows<const T> key_rows, Fetcher& fetcher) {
    const Index count = size(keys), mask_rows = panel.shares_mask ? 1 : panel.count - lanes.begin;
    const Sight sight = mask_.read(group, panel.rows + lanes.begin, mask_rows, keys);
    if (sight == Sight::kNone) return sight;
    multiply_block<T>({count,
                       size(lanes),
                       p_.width,
                       key_rows.first,
                       key_rows.stride,
                       1,
                       {panel.queries + lanes.begin, kPanelRows<T>},
                       scores()},
                      fetcher);
    if (sight == Sight::kSome) {
      panel.shares_mask ? add_shared_biases(count, size(lanes)) : add_biases(count, mask_rows);
    } else if (p_.early_scale != 1) {
      const T scale = p_.early_scale;
      for (Index key = 0; key < count; ++key) {
        map(scores()[key], scores()[key], size(lanes), [=](Vec<T> score) { return score * scale; });
      }
    }
    if (keys.end <= panel.fewest_keys) return sight;
    hide_later_keys(panel, keys, lanes);
    return Sight::kSome;
  }

 private:
  void add_shared_biases(Index count, Index lanes) const {
    const Vec<T> scale = splat<T>(p_.early_scale);
    T biases[kKeyBlock];
    for (Index at = 0; at < count; at += kLanes<T>) store(biases + at, mask_.biases(0, at));
    for (Index key = 0; key < count; ++key) {
      const Vec<T> bias = splat(biases[key]);
      map(scores()[key], scores()[key], lanes,
          [=](Vec<T> score) { return with_bias(score, scale, bias); });
    }
  }

  void add_biases(Index count, Index rows) const {
    constexpr Index kW = kLanes<T>;
    const Vec<T> scale = splat<T>(p_.early_scale);
    for (Index first = 0; first < rows; first += kW) {
      for (Index key = 0; key < count; key += kW) {
        Vec<T> square[kW];
        OPSMITH_UNROLL
        for (int i = 0; i < kW; ++i) {
          const Index row = min(first + i, rows - 1);
          square[i] = mask_.biases(row, key);
          mask_.fetch_next_block(row, key);
        }
        transpose_square(square);
        T* at = scores()[key] + first;
        OPSMITH_UNROLL
        for (int i = 0; i < kW; ++i, at += kPanelRows<T>) {
          if (key + i < count) store(at, with_bias(load(at), scale, square[i]));
        }
      }
    }
  }

  void hide_later_keys(const Panel<T>& panel, Range keys, Range lanes) const {
    const Index first = max(keys.begin, panel.fewest_keys);
    for (Index lane = lanes.begin; lane < lanes.end; lane += kLanes<T>) {
      const Vec<T> later_tokens = load(panel.later_tokens + lane);
      Vec<T> later_keys = splat<T>(first - panel.fewest_keys);
      T* at = scores()[first - keys.begin] + lane - lanes.begin;
      for (Index key = first; key < keys.end; ++key, at += kPanelRows<T>, later_keys += 1) {
        store(at, later_keys >= later_tokens ? splat(kHidden<T>) : load(at));
      }
    }
  }

  const AttentionInputs& p_;
  T* const scores_;
  MaskBlock<T> mask_;
};

// Adds to a panel's sums the rows of a block, each weighted lane by lane. If `scores` are given,
// the rows that they hide are left out.
template <class T>
void add_weighted_rows(StridedRows<const T> rows, Index count, Index width, const T* weights,
                       Range lanes, T* sums, const T* factors, const T* scores, Fetcher& fetcher) {
  const BlockProduct<T> product{width,
                                size(lanes),
                                count,
                                rows.first,
                                1,
                                rows.stride,
                                {weights, kPanelRows<T>},
                                {sums + lanes.begin, kPanelRows<T>},
                                true,
                                factors};
  if (!scores) return multiply_block(product, fetcher);
  add_visible_terms(product, [&](Index, Index key, Index lane) {
    return load(scores + key * kPanelRows<T> + lane) == kHidden<T>;
  });
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
