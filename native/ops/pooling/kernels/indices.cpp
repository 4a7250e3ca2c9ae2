// Maxima with their positions. Values are widened to double, so that their lanes match the
// indices'.
#include "ops/pooling/kernels/box.h"
#include "simd/shuffle.h"

namespace opsmith {
namespace {

using V = Vec<double>;

constexpr Index kW = kLanes<double>;

// Consecutive outputs whose windows have the same taps on the data.
struct Line {
  Index first, count;  // Of the outputs.
  Index source;        // Where the first one's plane starts in the data.
  Index apart;         // From one's values to the next one's, in elements...
  Index shift;         // ...and in pixels of a plane.
};

template <class T>
OPSMITH_INLINE V load_spaced(const T* x, Index apart, Index lanes) {
  if (apart == 1) return load_as<double>(x, lanes);
  if (apart == 2 && lanes > kW / 2) {
    return every_other<0>(load_as<double>(x, kW), load_as<double>(x + kW, 2 * lanes - 1 - kW));
  }
  V values;
  OPSMITH_UNROLL
  for (int i = 0; i < kW; ++i) values[i] = x[min(i, lanes - 1) * apart];
  return values;
}

template <class T>
[[gnu::noinline, gnu::flatten]] void find_maxima(const IndexedPooling<T>& p, Point window,
                                                 Line line) {
  const PoolingWindow g = p.window;
  const Box box(g, window, Reduction::kMax);
  T* const y = p.y + line.first;
  Index* const indices = p.indices + line.first;
  if (box.is_empty()) {
    for (Index i = 0; i < line.count; ++i) y[i] = p.lowest, indices[i] = -1;
    return;
  }
  const Index pitch = p.channels_last ? p.channels : 1;
  Vec<Index> shifts;
  OPSMITH_UNROLL
  for (int i = 0; i < kW; ++i) shifts[i] = i * line.shift;
  for (Index next = 0; next < line.count; next += kW) {
    // A last vector that overlaps the one before it is quicker than a partial one.
    const Index at = max(min(next, line.count - kW), 0), lanes = min(line.count, kW);
    const T* const x = p.x + line.source + at * line.apart;
    V largest = splat(-kInfinity<double>);
    Vec<Index> where = splat(box.first_pixel(g));
    box.for_each_run(g, 1, [&](Range run) {
      for (Index pixel = run.begin; pixel < run.end; ++pixel) {
        const V values = load_spaced(x + pixel * pitch, line.apart, lanes);
        const Bits<double> wins = (values > largest) | (values != values);
        largest = blend(wins, values, largest);
        where = blend(wins, splat(pixel), where);
      }
    });
    where += shifts + at * line.shift;
    store_as(y + at, largest, lanes);
    if (lanes == kW) store(indices + at, where);
    for (Index i = 0; lanes < kW && i < lanes; ++i) indices[i] = where[i];
  }
}

template <class T>
void indexed_pooling(const IndexedPooling<T>& p, const Share& share) {
  const Window& g = p.window;
  const Index windows = window_count(g), image = image_size(g);
  if (p.channels_last) {
    Point window = nth_window(g, share.begin % windows);
    for (Index unit = share.begin; unit < share.end; ++unit, next_window(g, window)) {
      const Index source = unit / windows * image * p.channels;
      find_maxima(p, window, {unit * p.channels, p.channels, source, 1, 0});
    }
    return;
  }
  if (windows == 1) {
    return find_maxima(p, {}, {share.begin, size(share), share.begin * image, image, 0});
  }
  const Range inner = inner_windows(g.w);
  const Index step = min(g.w.stride, g.w.image);
  Point window = nth_window(g, share.begin % windows);
  for (Index unit = share.begin, count; unit < share.end; unit += count) {
    const bool is_inner = window.w >= inner.begin && window.w < inner.end;
    count = is_inner ? min(inner.end - window.w, share.end - unit) : 1;
    find_maxima(p, window, {unit, count, unit / windows * image, step, step});
    if ((window.w += count) == g.w.windows) next_window_row(g, window);
  }
}

}  // namespace

OPSMITH_KERNEL(IndexedPooling, indexed_pooling);

}  // namespace opsmith
