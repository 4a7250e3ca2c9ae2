// Pooling with a channel in each lane, so that every small window and stride vectorises alike.
#include "ops/common/kernels/copy.h"
#include "ops/pooling/kernels/box.h"
#include "ops/pooling/kernels/fold.h"

namespace opsmith {
namespace {

// The taps of a window that lie on the data, and how many elements apart they are.
template <class T>
struct Taps {
  Point count, apart;
  Divisor<T> divisor;
};

// Evenly spaced vectors of windows that have the same taps.
template <class T>
struct Line {
  const T* x;
  T* y;
  Index x_apart, y_apart, count;
  // So many such lines, and how far apart those are.
  Index repeats = 1, x_step = 0, y_step = 0;
};

template <class Fold, int kCount, class T>
OPSMITH_INLINE void fold_vectors(const Taps<T>& taps, Line<T>& line, Index lanes) {
  Vec<T> totals[kCount];
  OPSMITH_UNROLL
  for (Vec<T>& total : totals) total = splat(Fold::kStart);
  const T* slice = line.x;
  Index d = taps.count.d;
  do {
    const T* row = slice;
    Index h = taps.count.h;
    do {
      const T* tap = row;
      Index w = taps.count.w;
      do {
        OPSMITH_UNROLL
        for (int i = 0; i < kCount; ++i) {
          totals[i] = Fold::add(totals[i], load_up_to(tap + i * line.x_apart, lanes));
        }
      } while (tap += taps.apart.w, --w);
    } while (row += taps.apart.h, --h);
  } while (slice += taps.apart.d, --d);
  OPSMITH_UNROLL
  for (const Vec<T>& total : totals) {
    store_up_to(line.y, std::is_same_v<Fold, Max<T>> ? total : taps.divisor.divide(total), lanes);
    line.y += line.y_apart;
  }
  line.x += kCount * line.x_apart;
  line.count -= kCount;
}

template <class Fold, bool kWhole, class T>
[[gnu::noinline, gnu::flatten]] void fold_line(const Taps<T>& shared_taps,
                                               const Line<T>& whole_line, Index used) {
  // Copies, which no store can change.
  const Taps<T> taps = shared_taps;
  Line<T> next = whole_line;
  const Index lanes = kWhole ? kLanes<T> : min(used, kLanes<T> - 1);
  for (; next.repeats > 0; --next.repeats, next.x += next.x_step, next.y += next.y_step) {
    Line<T> line = next;
    while (line.count >= 4) fold_vectors<Fold, 4>(taps, line, lanes);
    while (line.count > 0) fold_vectors<Fold, 1>(taps, line, lanes);
  }
}

// Whether to fold each column of taps once, for all the windows of a row that share it. Smaller
// windows wait for memory, not for their taps. Five windows' columns must fit the scratch memory.
template <class T>
bool shares_columns(const Pooling<T>& p) {
  const Window& g = p.window;
  return g.w.stride == 1 && g.w.dilate == 1 && g.w.kernel >= 4 && g.d.kernel * g.h.kernel >= 4 &&
         g.w.windows >= 8 && p.channels >= kLanes<T> && p.channels <= 4096;
}

// Pools some windows of an image with `channels` last. `x` starts at `first_pixel`, and `y` at the
// first of the windows. `columns` is null, or room for the columns that they share.
template <class T>
[[gnu::noinline]] void pool_windows(const Pooling<T>& p, const T* x, Index first_pixel, T* y,
                                    Range windows, Index channels, T* columns = nullptr) {
  constexpr Index kW = kLanes<T>;
  const PoolingWindow& g = p.window;
  auto fold = fold_line<Max<T>, true, T>;
  with_max_or_sum<T>(p.reduction, [&](auto how) {
    fold = channels >= kW ? fold_line<decltype(how), true, T> : fold_line<decltype(how), false, T>;
  });
  const Range inner = inner_windows(g.w);
  const Index row = g.w.image * channels;
  const Point apart{g.d.dilate * g.h.image * row, g.h.dilate * row, g.w.dilate * channels};
  const Index step = min(g.w.stride, g.w.image) * channels;
  const Index in_own_lines = channels >= 4 * kW ? channels / kW * kW : 0;
  // Folds `count` consecutive values, which are at least a vector.
  const auto fold_run = [&](const Taps<T>& taps, const T* from, T* to, Index count) {
    fold(taps, {from, to, kW, kW, count / kW}, kW);
    if (count % kW) fold(taps, {from + count - kW, to + count - kW, kW, kW, 1}, kW);
  };
  const Index longest = columns ? max(4 * g.w.kernel, 4096 / channels) : g.w.windows;

  Point at = nth_window(g, windows.begin);
  for (Index left = size(windows), count; left > 0; left -= count, y += count * channels) {
    const bool is_inner = at.w >= inner.begin && at.w < inner.end;
    count = is_inner ? min(min(inner.end - at.w, left), longest) : 1;
    const Box box(g, at, p.reduction);
    const Taps<T> taps{box.taps(g), apart, Divisor<T>(box.divisor)};
    const T* corner = x + (box.first_pixel(g) - first_pixel) * channels;
    if ((at.w += count) == g.w.windows) next_window_row(g, at);
    if (columns && is_inner) {
      fold_run({{taps.count.d, taps.count.h, 1}, apart, Divisor<T>(1)}, corner, columns,
               (count - 1 + g.w.kernel) * channels);
      fold_run({{1, 1, taps.count.w}, apart, taps.divisor}, columns, y, count * channels);
      continue;
    }
    if (in_own_lines) fold(taps, {corner, y, kW, kW, channels / kW, count, step, channels}, kW);
    for (Index next = in_own_lines; next < channels; next += kW) {
      // A last vector that overlaps the one before it is quicker than a partial one.
      const Index c = max(min(next, channels - kW), 0);
      fold(taps, {corner + c, y + c, step, channels, count}, channels);
    }
  }
}

template <class T>
void lane_pooling(const LanePooling<T>& p, const Share& share) {
  const Index windows = window_count(p.window), image = image_size(p.window) * p.channels;
  T* const columns = shares_columns(p) ? reinterpret_cast<T*>(share.scratch) : nullptr;
  for (Index unit = share.begin, count; unit < share.end; unit += count) {
    const Index first = unit % windows;
    count = min(windows - first, share.end - unit);
    pool_windows(p, p.x + unit / windows * image, 0, p.y + unit * p.channels,
                 {first, first + count}, p.channels, columns);
  }
}

template <class T>
void band_pooling(const BandPooling<T>& p, const Share& share) {
  const WindowAxis& a = p.outermost;
  const Index image = image_size(p.window), windows = window_count(p.window);
  const Index slice_pixels = image / a.image, slice_windows = windows / a.windows;
  const Index bands = ceil_div(a.windows, p.band);
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index plane = unit / bands * p.kTogether, planes = min(p.kTogether, p.planes - plane);
    const Index first = unit % bands * p.band, end = min(first + p.band, a.windows);
    const Range from{spanned(a, first).begin * slice_pixels,
                     spanned(a, end - 1).end * slice_pixels};
    const Range to{first * slice_windows, end * slice_windows};
    const Index lanes = round_up(planes, kLanes<T>);
    Arena arena(share.scratch);
    T *x = arena.take<T>(size(from) * lanes), *y = arena.take<T>(size(to) * lanes);
    transpose(p.x + plane * image + from.begin, image, planes, size(from), x, lanes, true);
    pool_windows<T>(p, x, from.begin, y, to, lanes);
    transpose<T>(y, lanes, size(to), planes, p.y + plane * windows + to.begin, windows);
  }
}

}  // namespace

OPSMITH_KERNEL(LanePooling, lane_pooling);
OPSMITH_KERNEL(BandPooling, band_pooling);

}  // namespace opsmith
