// Pooling along rows, for windows that are runs of the data or can be folded down to runs.
#include "ops/common/kernels/copy.h"
#include "ops/pooling/kernels/box.h"
#include "ops/pooling/kernels/fold.h"

namespace opsmith {
namespace {

// A vector whose lanes together hold the total of a run.
template <class Fold, class T>
OPSMITH_INLINE Vec<T> fold_run(const T* x, Index count) {
  constexpr Index kW = kLanes<T>;
  const Index whole = count & -kW;
  Vec<T> total = load_first(x + whole, count - whole, Fold::kStart);
  Index i = 0;
  if (whole >= 4 * kW) {
    Vec<T> chains[4] = {load(x), load(x + kW), load(x + 2 * kW), load(x + 3 * kW)};
    for (i = 4 * kW; i + 4 * kW <= whole; i += 4 * kW) {
      OPSMITH_UNROLL
      for (int j = 0; j < 4; ++j) chains[j] = Fold::add(chains[j], load(x + i + j * kW));
    }
    total = Fold::join(
        total, Fold::join(Fold::join(chains[0], chains[1]), Fold::join(chains[2], chains[3])));
  }
  for (; i < whole; i += kW) {
    // A load that straddles two lines is slow unless both are at hand, and with AVX-512 most do.
    if (kVectorBytes == 64) prefetch(x + i + 16 * kW);
    total = Fold::add(total, load(x + i));
  }
  return total;
}

// Leaves the total of the i-th vector's lanes in lane i, for a fraction of the shuffles that each
// would take alone.
template <class Fold, int kCount, class V>
OPSMITH_INLINE V join_lanes_of_each(const V* totals) {
  if constexpr (kCount == 1) {
    return *totals;
  } else {
    const V a = join_lanes_of_each<Fold, kCount / 2>(totals);
    const V b = join_lanes_of_each<Fold, kCount / 2>(totals + kCount / 2);
    return Fold::join(every_other<0>(a, b), every_other<1>(a, b));
  }
}

// Folds `count` runs of `length` elements that start `apart`.
template <class Fold, class T>
[[gnu::noinline, gnu::flatten]] void fold_runs(const T* x, Index length, Index apart, Index count,
                                               Divisor<T> divisor, T* y) {
  constexpr Index kW = kLanes<T>;
  for (; length <= kW && count >= kW; count -= kW, y += kW) {
    Vec<T> runs[kW];
    OPSMITH_UNROLL
    for (int i = 0; i < kW; ++i, x += apart) runs[i] = load_first(x, length, Fold::kStart);
    store(y, divisor.divide(join_lanes_of_each<Fold, kW>(runs)));
  }
  for (Vec<T> totals[kW] = {}; count > 0; count -= kW, y += kW) {
    for (Index i = 0; i < min(kW, count); ++i, x += apart) totals[i] = fold_run<Fold>(x, length);
    store_up_to(y, divisor.divide(join_lanes_of_each<Fold, kW>(totals)), count);
  }
}

template <class T>
void run_pooling(const RunPooling<T>& p, const Share& share) {
  const WindowAxis a = p.window.w;
  const Divisor<T> divisor(is_mean(p.reduction) ? a.kernel : 1);
  with_max_or_sum<T>(p.reduction, [&](auto fold) {
    for (Index unit = share.begin, count; unit < share.end; unit += count) {
      const Index window = unit % a.windows;
      // The only windows of consecutive planes are evenly spaced too.
      count = a.windows == 1 ? share.end - unit : min(a.windows - window, share.end - unit);
      fold_runs<decltype(fold)>(p.x + unit / a.windows * a.image + window * a.stride, a.kernel,
                                a.windows == 1 ? a.image : a.stride, count, divisor, p.y + unit);
    }
  });
}

// Folds the box's rows into one, and returns the given columns of it, padding included. They may be
// read to a vector past their end.
template <class Fold, class T>
OPSMITH_INLINE const T* fold_rows(const Window& g, const T* plane, const Box& box, Range columns,
                                  T* row) {
  if (size(box.d) * size(box.h) == 1 && columns.begin >= 0 &&
      columns.end + kLanes<T> <= g.w.image) {
    return plane + box.first_pixel(g);
  }
  const Range real{max(columns.begin, 0), min(columns.end, g.w.image)};
  T* const target = row + (real.begin - columns.begin);
  const Index count = size(real), whole = count & -kLanes<T>;
  fill(row, round_up(size(columns), kLanes<T>) + 2 * kLanes<T>, Fold::kStart);
  for (Index d = box.d.begin; d < box.d.end; d += g.d.dilate) {
    for (Index h = box.h.begin; h < box.h.end; h += g.h.dilate) {
      const T* source = plane + (d * g.h.image + h) * g.w.image + real.begin;
      const auto add = [&](Index i, Vec<T> x) {
        store(target + i, Fold::add(load(target + i), x));
      };
      for (Index i = 0; i < whole; i += kLanes<T>) add(i, load(source + i));
      add(whole, load_first(source + whole, count - whole, Fold::kStart));
    }
  }
  return row;
}

// The same as fold_runs for short runs that lie close: it folds every position, and keeps some.
template <class Fold, class T>
OPSMITH_INLINE void fold_close_runs(const T* x, Index length, Index apart, Index count, T* every,
                                    T* y) {
  for (Index i = 0; i <= (count - 1) * apart; i += kLanes<T>) {
    Vec<T> total = load(x + i);
    for (Index tap = 1; tap < length; ++tap) total = Fold::add(total, load(x + i + tap));
    store(every + i, total);
  }
#pragma GCC unroll 4
  for (Index i = 0; i < count; ++i) y[i] = every[i * apart];
}

template <class T>
void separable_pooling(const SeparablePooling<T>& p, const Share& share) {
  const PoolingWindow g = p.window;
  const WindowAxis& a = g.w;
  const Range inner = inner_windows(a);
  const Index pieces = ceil_div(a.windows, p.kPiece), rows = g.d.windows * g.h.windows;
  const Index longest = (min(p.kPiece, a.windows) - 1) * a.stride + a.kernel + 3 * kLanes<T>;
  Arena arena(share.scratch);
  T *row = arena.take<T>(longest), *every = arena.take<T>(longest);
  with_max_or_sum<T>(p.reduction, [&](auto fold) {
    using Fold = decltype(fold);
    for (Index unit = share.begin; unit < share.end; ++unit) {
      const Index line = unit / pieces, first = unit % pieces * p.kPiece;
      const Index count = min(p.kPiece, a.windows - first);
      const Point at{line % rows / g.h.windows, line % g.h.windows, first};
      const Range columns{position(a, first, 0), position(a, first + count - 1, a.kernel)};
      const T* x = fold_rows<Fold>(g, p.x + line / rows * image_size(g),
                                   Box(g, at, Reduction::kSum), columns, row);
      T* const y = p.y + line * a.windows + first;
      a.kernel* a.stride <= 32 ? fold_close_runs<Fold>(x, a.kernel, a.stride, count, every, y)
                               : fold_runs<Fold>(x, a.kernel, a.stride, count, Divisor<T>(1), y);
      if (!is_mean(p.reduction)) continue;
      const T area = counted_rows(g, at.d, at.h, p.reduction);
      const auto divide = [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
          y[i] /= area * static_cast<T>(counted_columns(g, first + i, p.reduction));
        }
      };
      const Range whole{clamp(inner.begin - first, 0, count), clamp(inner.end - first, 0, count)};
      const T divisor = area * static_cast<T>(a.kernel);
      divide(0, whole.begin);
      map(y + whole.begin, y + whole.begin, size(whole), [=](Vec<T> v) { return v / divisor; });
      divide(whole.end, count);
    }
  });
}

}  // namespace

OPSMITH_KERNEL(RunPooling, run_pooling);
OPSMITH_KERNEL(SeparablePooling, separable_pooling);

}  // namespace opsmith
