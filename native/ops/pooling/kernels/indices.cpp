// Maxima with their positions. A lane is an output, and keeps its winning pixel's number beside its
// value, in an integer of the same width.
#include "ops/pooling/kernels/box.h"

namespace opsmith {
namespace {

// Evenly spaced outputs whose windows have the same taps on the data.
struct Line {
  Index count;
  Index x, x_apart;  // Of the first one's plane in the data, and from one's values to the next's.
  Index y, y_apart;  // The same in the results.
  Index shift;       // From one's window to the next's, in pixels.
};

template <class U, class T>
OPSMITH_INLINE Vec<U> load_spaced(const T* x, Index apart, Index lanes) {
  constexpr Index kW = kLanes<U>;
  if (apart == 1) return load_as<U>(x, lanes);
  if (lanes == 1) return splat<U>(*x);
  if (apart == 2) {
    const Index reach = 2 * lanes - 1;
    return every_other<0>(load_as<U>(x, reach), load_as<U>(x + kW, max(reach - kW, 0)));
  }
  Vec<U> values;
  OPSMITH_UNROLL
  for (int i = 0; i < kW; ++i) values[i] = x[min(i, lanes - 1) * apart];
  return values;
}

// Computes kCount vectors of a line's outputs, from the `first`.
template <class U, int kCount, class T>
OPSMITH_INLINE void find_in_vectors(const IndexedPooling<T>& p, const Box& box, const Line& line,
                                    Index first, Index apart, Index lanes) {
  constexpr Index kW = kLanes<U>;
  using Number = IntegerLike<U>;
  const Index pitch = p.channels_last ? p.channels : 1;
  const T* const x = p.x + line.x + first * apart;
  Vec<U> largest[kCount];
  Bits<U> where[kCount];
  OPSMITH_UNROLL
  for (int j = 0; j < kCount; ++j) {
    largest[j] = splat(-kInfinity<U>);
    where[j] = splat<Number>(box.first_pixel(p.window));
  }
  box.for_each_run(p.window, kCount, [&](Range run) {
    for (Index pixel = run.begin; pixel < run.end; ++pixel) {
      OPSMITH_UNROLL
      for (int j = 0; j < kCount; ++j) {
        const Vec<U> values = load_spaced<U>(x + pixel * pitch + j * kW * apart, apart, lanes);
        const auto wins = (values > largest[j]) | (values != values);
        largest[j] = wins ? values : largest[j];
        where[j] = wins ? splat<Number>(pixel) : where[j];
      }
    }
  });
  OPSMITH_UNROLL
  for (int j = 0; j < kCount; ++j, first += kW) {
    T* const y = p.y + line.y + first * line.y_apart;
    Index* const indices = p.indices + line.y + first * line.y_apart;
    if (lanes == kW && line.y_apart == 1) {
      store_as(y, largest[j], kW);
      Bits<U> numbers;
      OPSMITH_UNROLL
      for (int i = 0; i < kW; ++i) numbers[i] = i;
      numbers = where[j] + (numbers + static_cast<Number>(first)) * static_cast<Number>(line.shift);
      using Wide = VectorOf<Index, kW * sizeof(Index)>;
      *reinterpret_cast<typename Wide::Unaligned*>(indices) =
          __builtin_convertvector(numbers, typename Wide::Type);
      continue;
    }
    const Vec<U> values = largest[j];
    const Bits<U> numbers = where[j];
    for (Index i = 0; i < lanes; ++i) {
      y[i * line.y_apart] = values[i];
      indices[i * line.y_apart] = numbers[i] + (first + i) * line.shift;
    }
  }
}

template <class U, class T>
[[gnu::noinline, gnu::flatten]] void find_in_line(const IndexedPooling<T>& p, Point window,
                                                  const Line line) {
  constexpr Index kW = kLanes<U>;
  const Box box(p.window, window, Reduction::kMax);
  if (box.is_empty()) {
    for (Index i = 0, at = line.y; i < line.count; ++i, at += line.y_apart) {
      p.y[at] = p.lowest;
      p.indices[at] = -1;
    }
    return;
  }
  Index next = 0;
  for (; line.x_apart == 1 && next + 4 * kW <= line.count; next += 4 * kW) {
    find_in_vectors<U, 4>(p, box, line, next, 1, kW);
  }
  for (; next < line.count; next += kW) {
    // A last vector that overlaps the one before it is quicker than a partial one.
    const Index first = max(min(next, line.count - kW), 0);
    find_in_vectors<U, 1>(p, box, line, first, line.x_apart, min(line.count, kW));
  }
}

template <class T>
void indexed_pooling(const IndexedPooling<T>& p, const Share& share) {
  const Window& g = p.window;
  const Index windows = window_count(g), image = image_size(g);
  // Beyond 32 bits, floats are widened to match their numbers.
  const auto find =
      max(image, p.planes) < Index{1} << 30 ? find_in_line<T, T> : find_in_line<double, T>;
  if (p.by_plane) {
    constexpr Index kPlanes = IndexedPooling<T>::kTogether;
    for (Index plane = share.begin; plane < share.end; plane += kPlanes) {
      const Index count = min(kPlanes, share.end - plane);
      Point window{};
      for (Index i = 0; i < windows; ++i, next_window(g, window)) {
        find(p, window, {count, plane * image, image, plane * windows + i, windows, 0});
      }
    }
    return;
  }
  Point window = nth_window(g, share.begin % windows);
  if (p.channels_last) {
    for (Index unit = share.begin; unit < share.end; ++unit, next_window(g, window)) {
      find(p, window,
           {p.channels, unit / windows * image * p.channels, 1, unit * p.channels, 1, 0});
    }
    return;
  }
  const Range inner = inner_windows(g.w);
  const Index step = min(g.w.stride, g.w.image);
  for (Index unit = share.begin, count; unit < share.end; unit += count) {
    const bool is_inner = window.w >= inner.begin && window.w < inner.end;
    count = is_inner ? min(inner.end - window.w, share.end - unit) : 1;
    find(p, window, {count, unit / windows * image, step, unit, 1, step});
    if ((window.w += count) == g.w.windows) next_window_row(g, window);
  }
}

}  // namespace

OPSMITH_KERNEL(IndexedPooling, indexed_pooling);

}  // namespace opsmith
