// Walking the rows of a softmax, and knowing which of their elements take part. A `keep` object
// passes the values of those that do, and replaces the others.
#pragma once

#include "ops/common/kernels/loops.h"
#include "ops/softmax/kernels/softmax.h"
#include "simd/flags.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// A strip is up to this many rows that lie side by side, and is vectorised across them.
constexpr Index kStripWidth = 256;

template <class T>
struct WholeRow {
  static constexpr bool kIsMasked = false;
  Vec<T> operator()(Index, Index, Vec<T> value, T) const { return value; }
};

template <class T>
struct MaskedRow {
  static constexpr bool kIsMasked = true;
  const std::uint8_t* flags;
  Bits<T> last;  // For the partial vector at the end, which is slow to read.

  MaskedRow(const std::uint8_t* row, Index count)
      : flags(row),
        last(false_lanes_up_to<T>(row + count - count % kLanes<T>, count % kLanes<T>)) {}

  Vec<T> operator()(Index at, Index lanes, Vec<T> value, T otherwise) const {
    return blend(lanes == kLanes<T> ? false_lanes<T>(flags + at) : last, splat(otherwise), value);
  }
};

// The base of a strip's `keep` if each lane is a row of its own.
struct SeparateLanes {
  template <class V, class Combine>
  void join(V*, Combine) const {}
};

// A few rows side by side, each of which is dealt out over several lanes to fill the vectors.
template <class T>
struct FoldedStrip {
  Index rows, width;

  void start_block(Index, Index) {}
  Vec<T> operator()(Index, Index, Index lanes, Vec<T> value, T otherwise) const {
    return lanes == kLanes<T> ? value : blend(first_lanes<T>(lanes), value, splat(otherwise));
  }

  // Combines the lanes of each row, and leaves the result in all of them.
  template <class Combine>
  void join(Vec<T>* vectors, Combine combine) const {
    T* const lanes = reinterpret_cast<T*>(vectors);
    for (Index row = 0; row < rows; ++row) {
      T all = lanes[row];
      for (Index i = row + rows; i < width; i += rows) all = combine(all, lanes[i]);
      for (Index i = row; i < width; i += rows) lanes[i] = all;
    }
  }
};

template <class T>
struct WholeStrip : SeparateLanes {
  void start_block(Index, Index) {}
  Vec<T> operator()(Index, Index, Index, Vec<T> value, T) const { return value; }
};

template <class T>
struct StripOfLengths : SeparateLanes {
  const std::int64_t* lengths;
  Index width, first;
  // Counted from the block's start, so that it fits in a lane.
  Bits<T> remaining[kStripWidth / kLanes<T>];

  StripOfLengths(const std::int64_t* of_rows, Index rows) : lengths(of_rows), width(rows) {}

  void start_block(Index begin, Index end) {
    first = begin;
    for (Index i = 0; i < round_up(width, kLanes<T>); ++i) {
      remaining[i / kLanes<T>][i % kLanes<T>] =
          i < width ? clamp(lengths[i], begin, end) - begin : 0;
    }
  }
  Vec<T> operator()(Index j, Index v, Index, Vec<T> value, T otherwise) const {
    return static_cast<IntegerLike<T>>(j - first) < remaining[v] ? value : splat(otherwise);
  }
};

template <class T>
struct MaskedStrip : SeparateLanes {
  const std::uint8_t* flags;
  Index stride;
  bool is_shared;  // By all rows. If not, their flags lie side by side.

  void start_block(Index, Index) {}
  Vec<T> operator()(Index j, Index v, Index lanes, Vec<T> value, T otherwise) const {
    if (is_shared) return flags[j * stride] ? value : splat(otherwise);
    return blend(false_lanes_up_to<T>(flags + j * stride + v * kLanes<T>, lanes), splat(otherwise),
                 value);
  }
};

struct Strip {
  Index count, stride, width;
  Index last_width = width;  // Of the last of the `count` steps along it.
};

// Calls `visit(v, offset, lanes, or_masked)` on every vector of a strip, where `v` counts the
// vectors across it, and `after_block` now and then. False if the call was cancelled.
template <class T, class Keep, class Visit, class AfterBlock>
OPSMITH_INLINE bool sweep(Strip strip, Keep& keep, Visit visit, AfterBlock after_block) {
  return in_blocks(strip.count, kTermsPerSum, [&](Index begin, Index end) {
    keep.start_block(begin, end);
    for (Index j = begin; j < end; ++j) {
      const auto step = [&](Index v, Index lanes) {
        visit(v, j * strip.stride + v * kLanes<T>, lanes,
              [&](Vec<T> value, T otherwise) { return keep(j, v, lanes, value, otherwise); });
      };
      Index v = 0;
      const Index width = j + 1 < strip.count ? strip.width : strip.last_width;
      for (; (v + 1) * kLanes<T> <= width; ++v) step(v, kLanes<T>);
      if (const Index lanes = width & (kLanes<T> - 1)) step(v, lanes);
    }
    after_block();
  });
}

// Sums along each of the strip's rows what `term` gives, which is called as `visit` is above.
template <class T, class Keep, class Term>
OPSMITH_INLINE bool sum_rows(Strip strip, Keep& keep, Term term, Vec<T>* sums) {
  const Index vectors = ceil_div(strip.width, kLanes<T>);
  CompensatedSum<T> totals[kStripWidth / kLanes<T>];
  for (Index v = 0; v < vectors; ++v) sums[v] = Vec<T>{}, totals[v] = CompensatedSum<T>{};
  const auto add = [&](Index v, auto... place) { sums[v] += term(v, place...); };
  const auto set_sums_aside = [&] {
    for (Index v = 0; v < vectors; ++v) totals[v].add(sums[v]), sums[v] = Vec<T>{};
  };
  if (!sweep<T>(strip, keep, add, set_sums_aside)) return false;
  for (Index v = 0; v < vectors; ++v) sums[v] = totals[v].total;
  keep.join(sums, [](T a, T b) { return a + b; });
  return true;
}

// Gives the flags of one row after another, with few divisions.
class MaskCursor {
 public:
  MaskCursor(const SoftmaxMask& mask, Index row) : mask_(mask), row_(row) {}

  const std::uint8_t* next() {
    if (left_ == 0) {
      left_ = mask_.rows.sizes[0] - row_ % mask_.rows.sizes[0];
      offset_ = row_offset(mask_.rows, row_);
      row_ += left_;
    } else {
      offset_ += mask_.rows.strides[0];
    }
    --left_;
    return mask_.flags + offset_;
  }

 private:
  const SoftmaxMask& mask_;
  Index row_, left_ = 0, offset_ = 0;
};

// For inner == 1. Calls `body(offset, length, keep)`. Nothing from `length` on takes part.
template <class T, class Body>
OPSMITH_INLINE void for_each_row(const SoftmaxRows& p, Range rows, Body body) {
  if (p.mask && p.mask->stride) {
    MaskCursor cursor(*p.mask, rows.begin);
    for (Index row = rows.begin; row < rows.end; ++row) {
      body(row * p.count, p.count, MaskedRow<T>(cursor.next(), p.count));
    }
    return;
  }
  for (Index row = rows.begin; row < rows.end; ++row) {
    Index length = p.lengths ? clamp(p.lengths[row], 0, p.count) : p.count;
    if (p.mask && !p.mask->flags[row_offset(p.mask->rows, row)]) length = 0;
    body(row * p.count, length, WholeRow<T>{});
  }
}

// For Slabs::kTransposed. Calls `body(offset, slabs, pitch)` on runs of slabs, which it is to
// transpose into rows that are `pitch` apart.
template <class T, class Body>
OPSMITH_INLINE void for_each_run_of_slabs(const SoftmaxRows& p, Range rows, Body body) {
  const Index together = kLanes<T> * clamp(4 / p.inner, 1, 4), end = rows.end / p.inner;
  for (Index first = rows.begin / p.inner; first < end; first += together) {
    const Index slabs = min(together, end - first);
    body(first * p.count * p.inner, slabs, round_up(slabs, kLanes<T>));
  }
}

// Calls `body(offset, strip)` on the strips of such a transposed run.
template <class Body>
OPSMITH_INLINE void for_each_transposed_strip(const SoftmaxRows& p, Index pitch, Body body) {
  const Index stride = p.inner * pitch;
  for (Index at = 0; at < stride; at += kStripWidth) {
    body(at, Strip{p.count, stride, min(kStripWidth, stride - at)});
  }
}

// For inner > 1. Calls `body(offset, strip, keep)`.
template <class T, class Body>
OPSMITH_INLINE void for_each_strip(const SoftmaxRows& p, Range rows, Body body) {
  if (p.slabs == Slabs::kFolded) {
    const Index slab = p.count * p.inner, width = p.inner * min(kStripWidth / p.inner, kLanes<T>);
    const Index steps = ceil_div(slab, width);
    for (Index row = rows.begin; row < rows.end; row += p.inner) {
      body(row * p.count, Strip{steps, width, width, slab - (steps - 1) * width},
           FoldedStrip<T>{p.inner, width});
    }
    return;
  }
  for (Index row = rows.begin, width; row < rows.end; row += width) {
    width = min(min(kStripWidth, rows.end - row), p.inner - row % p.inner);
    const Index offset = row / p.inner * p.count * p.inner + row % p.inner;
    if (p.mask) {
      const Rows& flags = p.mask->rows;
      width = min(width, flags.sizes[0] - row % flags.sizes[0]);
      body(offset, Strip{p.count, p.inner, width},
           MaskedStrip<T>{
               {}, p.mask->flags + row_offset(flags, row), p.mask->stride, flags.strides[0] == 0});
    } else if (p.lengths) {
      body(offset, Strip{p.count, p.inner, width}, StripOfLengths<T>(p.lengths + row, width));
    } else {
      body(offset, Strip{p.count, p.inner, width}, WholeStrip<T>{});
    }
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
