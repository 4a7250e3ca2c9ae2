// Lengths are scaled by powers of two. That changes no bit of an IoU, which decides ties with a
// threshold, and keeps the areas of huge and tiny boxes in range.
#include "ops/boxes/kernels/overlap.h"

#include "ops/common/kernels/loops.h"

namespace opsmith {
namespace {

template <class T>
constexpr T kNaN = static_cast<T>(__builtin_nan(""));

// All NaN unless all are finite.
template <class T>
struct Corners {
  T left, top, right, bottom;
};

template <class T>
OPSMITH_INLINE Corners<T> corners_of(const T* given, BoxFormat format) {
  const T a = given[0], b = given[1], c = given[2], d = given[3];
  Corners<T> box{a, b, c, d};
  if (format == BoxFormat::kCenter) box = {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
  if (format == BoxFormat::kAnyCorners) {
    box = {a < c ? a : c, b < d ? b : d, a < c ? c : a, b < d ? d : b};
  }
  const T zero_or_nan = 0 * box.left * box.top * box.right * box.bottom;
  return zero_or_nan == 0 ? box : Corners<T>{kNaN<T>, kNaN<T>, kNaN<T>, kNaN<T>};
}

// Boxes side by side, a row for each coordinate.
template <class T>
struct BoxTable {
  T* values;
  Index stride;

  OPSMITH_INLINE T* row(int number) const { return values + number * stride; }

  // Boxes are set in order. The rest of the last one's vector is NaN.
  OPSMITH_INLINE void set(Index at, Corners<T> box) const {
    const T coordinates[] = {box.left, box.top, box.right, box.bottom};
    OPSMITH_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (at % kLanes<T> == 0) store(row(i) + at, splat(kNaN<T>));
      row(i)[at] = coordinates[i];
    }
  }
};

// The power of two that brings a length to between 1 and 2.
template <class T>
OPSMITH_INLINE Vec<T> scale_for(T length) {
  constexpr T kLeastNormal = static_cast<T>(kIsSingle<T> ? 0x1p-126 : 0x1p-1022);
  const auto power = (Vec<T>)(bits_of(splat(length)) & bits_of(splat(kInfinity<T>)));
  return 1 / larger(power, splat(kLeastNormal));
}

// One box, scaled so that its sides are a few units long, to meet a vector of others.
template <class T>
struct Probe {
  Vec<T> x_scale, y_scale, left, top, right, bottom, area, zero_or_nan;

  OPSMITH_INLINE explicit Probe(Corners<T> box)
      : x_scale(scale_for(box.right / 2 - box.left / 2)),
        y_scale(scale_for(box.bottom / 2 - box.top / 2)),
        left(box.left * x_scale),
        top(box.top * y_scale),
        right(box.right * x_scale),
        bottom(box.bottom * y_scale),
        area((right - left) * (bottom - top)),
        zero_or_nan(splat(box.left - box.left)) {}

  OPSMITH_INLINE Vec<T> iou(const BoxTable<T>& others, Index at) const {
    const Vec<T> first = load(others.row(0) + at);
    const Vec<T> x1 = first * x_scale, y1 = load(others.row(1) + at) * y_scale;
    const Vec<T> x2 = load(others.row(2) + at) * x_scale, y2 = load(others.row(3) + at) * y_scale;
    const Vec<T> width = larger(smaller(x2, right) - larger(x1, left), Vec<T>{});
    const Vec<T> height = larger(smaller(y2, bottom) - larger(y1, top), Vec<T>{});
    // The area of a far smaller box underflows, which is slow, and is of no use if it lies apart.
    const Vec<T> other_width = width > 0 ? x2 - x1 : Vec<T>{};
    const Vec<T> shared = width * height, covered = area + other_width * (y2 - y1) - shared;
    return shared > 0 ? shared / covered : first - first + zero_or_nan;
  }
};

template <class T>
void overlaps(const Overlaps<T>& p, const Share& share) {
  constexpr Index kBlock = Overlaps<T>::kBlock;
  const BoxTable<T> table{reinterpret_cast<T*>(share.scratch), kBlock};
  for (Index block = share.begin / p.rows; block * p.rows < share.end; ++block) {
    const Index first = block * kBlock, count = min(kBlock, p.columns - first);
    for (Index i = 0; i < count; ++i) table.set(i, corners_of(p.rhs + 4 * (first + i), p.format));
    const Index start = block * p.rows, end = min(share.end - start, p.rows);
    for (Index row = max(share.begin - start, 0); row < end; ++row) {
      const Probe<T> probe(corners_of(p.lhs + 4 * row, p.format));
      T* const y = p.y + row * p.columns + first;
      for (Index at = 0; at < count; at += kLanes<T>) {
        store_up_to(y + at, probe.iou(table, at), count - at);
      }
    }
  }
}

template <class T>
void suppress(const Suppression<T>& p, const Share&) {
  const BoxTable<T> table{p.room, p.room_for(p.most) / 5};
  T* const kept_classes = table.row(4);
  Index kept = 0;
  for (Index i = 0; i < p.count && kept < p.most; ++i) {
    if (i % 256 == 255 && cancelled()) break;
    const Index number = p.candidates[i];
    const Corners<T> box = corners_of(p.boxes + number * p.box_step, p.format);
    const T label =
        p.classes ? static_cast<T>(__builtin_trunc(p.classes[number * p.class_step])) : 0;
    const Probe<T> probe(box);
    Index at = 0;
    for (; at < kept; at += kLanes<T>) {
      const Vec<T> iou = load(kept_classes + at) == label ? probe.iou(table, at) : splat(kNaN<T>);
      if (any(iou > p.threshold)) break;
    }
    if (at < kept) continue;
    table.set(kept, box);
    if (kept % kLanes<T> == 0) store(kept_classes + kept, Vec<T>{});
    kept_classes[kept] = label;
    p.candidates[kept++] = number;
  }
  *p.kept = kept;
}

}  // namespace

OPSMITH_KERNEL(Overlaps, overlaps);
OPSMITH_KERNEL(Suppression, suppress);

}  // namespace opsmith
