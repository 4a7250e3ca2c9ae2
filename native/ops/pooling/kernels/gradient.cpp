// A lane is a channel, so that every window shape and stride vectorises alike. Channels-first
// planes are transposed for that, a band at a time, unless they are few or their windows wide.
#include "ops/common/kernels/copy.h"
#include "ops/pooling/kernels/box.h"

namespace opsmith {
namespace {

// Arrays of pixels or windows, `pitch` apart, whose first entries have the numbers given.
template <class T>
struct Lanes {
  const T *x, *y, *grad;
  T* result;
  Index pitch, first_pixel, first_window;
};

// A rule gives each pixel under a window its part of the window's gradient.

// The first maximum takes it all. NaN is the maximum of any window that holds one.
template <class T>
struct ToMaximum {
  Vec<T> largest;
  Bits<T> left;

  void start(Vec<T> grad, const T* y, Index lanes, const Box&) {
    largest = load_up_to(y, lanes);
    left = bits_of(grad);
  }
  Vec<T> part(const T* x, Index lanes) {
    const Vec<T> value = load_up_to(x, lanes);
    const Bits<T> taken = ((value == largest) | (value != value)) ? left : Bits<T>{};
    left ^= taken;
    return (Vec<T>)taken;
  }
};

template <class T>
struct ByPower {
  Vec<T> grad, norm;
  bool cubes;

  void start(Vec<T> of_window, const T* y, Index lanes, const Box& box) {
    *this = {of_window, load_up_to(y, lanes), box.reduction == Reduction::kNorm3};
  }
  Vec<T> part(const T* x, Index lanes) const {
    const Vec<T> value = load_up_to(x, lanes), ratio = value == 0 ? Vec<T>{} : value / norm;
    return grad * (cubes ? ratio * ratio : ratio);
  }
};

template <class T>
struct Evenly {
  Vec<T> each;

  void start(Vec<T> grad, const T*, Index, const Box& box) {
    each = grad / static_cast<T>(box.divisor);
  }
  Vec<T> part(const T*, Index) const { return each; }
};

// Whether each pixel lies under exactly one window, so that the result needs no zeros first.
bool windows_tile(const Window& g) {
  const auto tile = [](const WindowAxis& a) {
    return a.windows > 0 && (a.windows == 1 || a.kernel == a.stride) &&
           position(a, a.windows - 1, a.kernel) >= a.image;
  };
  return !is_dilated(g) && tile(g.d) && tile(g.h) && tile(g.w);
}

// Adds the gradient of each of the windows to the pixels under it, for `width` channels.
template <class Rule, bool kIsDilated, class T>
[[gnu::noinline, gnu::flatten]] void spread_by(const PoolingGradient<T>& p, Lanes<T> a, Index width,
                                               Range windows) {
  constexpr Index kW = kLanes<T>;
  const PoolingWindow g = kIsDilated ? p.window : without_gaps(p.window);
  const bool adds = windows_overlap(g);
  Point window = nth_window(g, windows.begin);
  for (Index i = windows.begin, unpolled = 0; i < windows.end; ++i, next_window(g, window)) {
    const Box box(g, window, p.reduction);
    const auto spread_vectors = [&](Index c, auto count, Index lanes) {
      constexpr int kCount = count;
      Rule rules[kCount];
      const Index own = (i - a.first_window) * a.pitch + c;
      OPSMITH_UNROLL
      for (int j = 0; j < kCount; ++j) {
        rules[j].start(load_up_to(a.grad + own + j * kW, lanes), a.y + own + j * kW, lanes, box);
      }
      box.for_each_run(g, 1, [&](Range run) {
        Index at = (run.begin - a.first_pixel) * a.pitch + c;
        for (Index left = size(run); left > 0; --left, at += a.pitch) {
          OPSMITH_UNROLL
          for (int j = 0; j < kCount; ++j) {
            T* const result = a.result + at + j * kW;
            const Vec<T> part = rules[j].part(a.x + at + j * kW, lanes);
            store_up_to(result, adds ? load_up_to(result, lanes) + part : part, lanes);
          }
        }
      });
    };
    Index c = 0;
    // Dilation is too rare to be worth compiling three times.
    for (; kIsDilated && c < width; c += kW) {
      spread_vectors(c, std::integral_constant<int, 1>{}, width - c);
    }
    for (; !kIsDilated && c + 4 * kW <= width; c += 4 * kW)
      spread_vectors(c, std::integral_constant<int, 4>{}, kW);
    for (; !kIsDilated && c + kW <= width; c += kW)
      spread_vectors(c, std::integral_constant<int, 1>{}, kW);
    if (!kIsDilated && c < width)
      spread_vectors(c, std::integral_constant<int, 1>{}, min(width - c, kW - 1));
    if ((unpolled += max(width, kW)) < 4096 * kW) continue;
    if (cancelled()) return;
    unpolled = 0;
  }
}

template <class T>
void spread(const PoolingGradient<T>& p, Lanes<T> a, Index width, Range windows) {
  const auto by = [&](auto rule) {
    using Rule = decltype(rule);
    is_dilated(p.window) ? spread_by<Rule, true>(p, a, width, windows)
                         : spread_by<Rule, false>(p, a, width, windows);
  };
  if (p.reduction == Reduction::kMax) return by(ToMaximum<T>{});
  reads_values(p.reduction) ? by(ByPower<T>{}) : by(Evenly<T>{});
}

// Windows from `first`, as many as have `most` pixels between their lowest and their highest.
struct Band {
  Range windows, pixels;

  Band(const PoolingWindow& all, Index first, Index most)
      : windows{first, first}, pixels{0, image_size(all)} {
    const Index last = min(window_count(all), first + most);
    if (size(pixels) <= most) {
      windows.end = last;
      return;
    }
    const PoolingWindow g = without_gaps(all);
    pixels = {image_size(g), 0};
    for (Point at = nth_window(g, first); windows.end < last; ++windows.end, next_window(g, at)) {
      const Box box(g, at, Reduction::kSum);
      if (box.is_empty()) continue;
      const Index low = box.first_pixel(g);
      const Index high = ((box.d.end - 1) * g.h.image + box.h.end - 1) * g.w.image + box.w.end;
      const Range wider{min(pixels.begin, low), max(pixels.end, high)};
      if (size(wider) > most) break;
      pixels = wider;
    }
    pixels.begin = min(pixels.begin, pixels.end);
  }
};

template <class T>
void spread_planes(const PoolingGradient<T>& p, Index first, Index planes, char* scratch) {
  constexpr Index kW = kLanes<T>, kMostPixels = kScratchBytes / 4 / 64 - 8;
  const PoolingWindow& g = p.window;
  const Index image = image_size(g), windows = window_count(g);
  const T *x = p.x + first * image, *y = p.y + first * windows, *grad = p.grad + first * windows;
  T* const result = p.result + first * image;
  const Index reach =
      ((min(span(g.d), g.d.image) - 1) * g.h.image + min(span(g.h), g.h.image) - 1) * g.w.image +
      min(span(g.w), g.w.image);
  const Index most = clamp(3 * reach, 4096, kMostPixels);
  const bool is_one_band = max(image, windows) <= most;
  if (!is_one_band) fill<T>(result, planes * image, 0);
  if (reach > most) {
    for (Index i = 0; i < planes; ++i) {
      spread(
          p,
          Lanes<T>{x + i * image, y + i * windows, grad + i * windows, result + i * image, 1, 0, 0},
          1, {0, windows});
    }
    return;
  }

  Arena arena(scratch);
  T *x_lanes = arena.take<T>(most * kW), *y_lanes = arena.take<T>(most * kW);
  T *grad_lanes = arena.take<T>(most * kW), *result_lanes = arena.take<T>(most * kW);
  for (Index next = 0; next < windows;) {
    const Band band(g, next, most);
    const Index pixel = band.pixels.begin, pixels = size(band.pixels), count = size(band.windows);
    transpose(grad + next, windows, planes, count, grad_lanes, kW, true);
    if (reads_values(p.reduction)) {
      transpose(x + pixel, image, planes, pixels, x_lanes, kW, true);
      transpose(y + next, windows, planes, count, y_lanes, kW, true);
    }
    if (!is_one_band) {
      transpose<T>(result + pixel, image, planes, pixels, result_lanes, kW, true);
    } else if (!windows_tile(g)) {
      fill<T>(result_lanes, pixels * kW, 0);
    }
    spread(p, Lanes<T>{x_lanes, y_lanes, grad_lanes, result_lanes, kW, pixel, next}, kW,
           band.windows);
    transpose<T>(result_lanes, kW, pixels, planes, result + pixel, image);
    if (!is_one_band && cancelled()) return;
    next = band.windows.end;
  }
}

// The position of the first maximum in a run, or its end.
template <class T>
OPSMITH_INLINE Index find_maximum(const T* x, Range run, T largest) {
  for (Index at = run.begin; at < run.end; at += kLanes<T>) {
    const Vec<T> values = load_up_to(x + at, run.end - at);
    const unsigned found = lane_bits((values == largest) | (values != values));
    if (found) return min(at + __builtin_ctz(found), run.end);
  }
  return run.end;
}

// Calls `visit(run)` on the runs of each window's pixels, after `start(window's number, divisor)`,
// until it returns false.
template <class T, class Start, class Visit>
OPSMITH_INLINE void walk_planes(const PoolingGradient<T>& p, Range planes, bool needs_zeros,
                                Start start, Visit visit) {
  const PoolingWindow g = without_gaps(p.window);
  const Reduction reduction = p.reduction;
  const Index image = image_size(g), rows = g.d.windows * g.h.windows;
  Index number = planes.begin * window_count(g), unpolled = 0;
  for (Index plane = planes.begin; plane < planes.end; ++plane) {
    if (needs_zeros) fill<T>(p.result + plane * image, image, 0);
    Point at{};
    for (Index row = 0; row < rows; ++row, next_window_row(g, at)) {
      const Range d = covered(g.d, at.d), h = covered(g.h, at.h);
      const double area = counted_rows(g, at.d, at.h, reduction);
      for (Index window = 0; window < g.w.windows; ++window) {
        const Range w = covered(g.w, window);
        start(number++, is_mean(reduction) ? area * counted_columns(g, window, reduction) : 1);
        bool goes_on = true;
        for (Index z = d.begin; goes_on && z < d.end; ++z) {
          Index first = plane * image + (z * g.h.image + h.begin) * g.w.image;
          for (Index y = h.begin; goes_on && y < h.end; ++y, first += g.w.image) {
            goes_on = visit(Range{first + w.begin, first + w.end});
          }
        }
        if ((unpolled += size(d) * size(h) * size(w) + 1) < kTermsPerPoll) continue;
        if (cancelled()) return;
        unpolled = 0;
      }
    }
  }
}

// Vectorised along the rows of each window.
template <class T>
[[gnu::noinline, gnu::flatten]] void spread_by_plane(const PoolingGradient<T>& p, Range planes) {
  const T *const x = p.x, *const y = p.y, *const grad = p.grad;
  T* const result = p.result;
  T part = 0, largest = 0;
  if (p.reduction == Reduction::kMax) {
    const auto start = [&](Index window, double) { part = grad[window], largest = y[window]; };
    return walk_planes(p, planes, true, start, [&](Range run) {
      const Index at = find_maximum(x, run, largest);
      if (at < run.end) result[at] += part;
      return at == run.end;
    });
  }
  if (window_count(p.window) == 1 && windows_tile(p.window)) {
    const Index image = image_size(p.window);
    const T divisor = Box(p.window, {}, p.reduction).divisor;
    for (Index i = planes.begin; i < planes.end; ++i)
      fill(result + i * image, image, grad[i] / divisor);
    return;
  }
  const bool adds = windows_overlap(p.window);
  const auto start = [&](Index window, T divisor) { part = grad[window] / divisor; };
  walk_planes(p, planes, !windows_tile(p.window), start, [&](Range run) {
    if (!adds) {
      fill(result + run.begin, size(run), part);
    } else if (size(run) >= 32) {
      map(result + run.begin, result + run.begin, size(run), [=](Vec<T> v) { return v + part; });
    } else {
      // A vector would wait for the stores of the window before.
      for (Index i = run.begin; i < run.end; ++i) result[i] += part;
    }
    return true;
  });
}

template <class T>
void spread_channels(const PoolingGradient<T>& p, Index image, Range channels) {
  const Index pitch = p.channels, pixels = image_size(p.window), windows = window_count(p.window);
  const Index in = image * pixels * pitch + channels.begin;
  const Index out = image * windows * pitch + channels.begin;
  if (!windows_tile(p.window)) {
    const Index runs = size(channels) == pitch ? 1 : pixels;
    const Index run = pixels / runs * size(channels);
    for (Index i = 0; i < runs; ++i) fill<T>(p.result + in + i * pitch, run, 0);
  }
  spread(p, {p.x + in, p.y + out, p.grad + out, p.result + in, pitch, 0, 0}, size(channels),
         {0, windows});
}

template <class T>
void pooling_gradient(const PoolingGradient<T>& p, const Share& share) {
  if (p.by_plane) return spread_by_plane(p, share);
  if (!p.channels_last) {
    const Index end = min(share.end * p.kTogether, p.planes);
    for (Index first = share.begin * p.kTogether; first < end; first += kLanes<T>) {
      spread_planes(p, first, min(kLanes<T>, end - first), share.scratch);
    }
    return;
  }
  // An image's units are taken together, so that its memory is walked once.
  const Index runs = ceil_div(p.channels, p.kTogether);
  for (Index unit = share.begin, count; unit < share.end; unit += count) {
    const Index first = unit % runs;
    count = min(runs - first, share.end - unit);
    spread_channels(p, unit / runs,
                    {first * p.kTogether, min((first + count) * p.kTogether, p.channels)});
  }
}

}  // namespace

OPSMITH_KERNEL(PoolingGradient, pooling_gradient);

}  // namespace opsmith
