// A lane is a channel, so that every window shape and stride vectorises alike. Channels-first
// planes are transposed for that, a band at a time, unless their windows are wide.
#include "kernels/copy.h"
#include "kernels/pooling_box.h"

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
    const Bits<T> taken = (value == largest) | (value != value) ? left : Bits<T>{};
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

bool windows_overlap(const Window& g) {
  const auto overlap = [](const WindowAxis& a) { return a.windows > 1 && a.kernel > a.stride; };
  return overlap(g.d) || overlap(g.h) || overlap(g.w);
}

// Whether each pixel lies under exactly one window, so that the result needs no zeros first.
bool windows_tile(const Window& g) {
  const auto tile = [](const WindowAxis& a) {
    return a.windows > 0 && (a.windows == 1 || a.kernel == a.stride) &&
           position(a, a.windows - 1, a.kernel) >= a.image;
  };
  return tile(g.d) && tile(g.h) && tile(g.w);
}

// Adds the gradient of each of the windows to the pixels under it, for `width` channels.
template <class Rule, class T>
[[gnu::noinline, gnu::flatten]] void spread_by(const PoolingGradient<T>& p, Lanes<T> a, Index width,
                                               Range windows) {
  constexpr Index kW = kLanes<T>;
  const Window g = p.window;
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
    for (; c + 4 * kW <= width; c += 4 * kW)
      spread_vectors(c, std::integral_constant<int, 4>{}, kW);
    for (; c + kW <= width; c += kW) spread_vectors(c, std::integral_constant<int, 1>{}, kW);
    if (c < width) spread_vectors(c, std::integral_constant<int, 1>{}, min(width - c, kW - 1));
    if ((unpolled += max(width, kW)) < 4096 * kW) continue;
    if (cancelled()) return;
    unpolled = 0;
  }
}

template <class T>
void spread(const PoolingGradient<T>& p, Lanes<T> a, Index width, Range windows) {
  if (p.reduction == Reduction::kMax) return spread_by<ToMaximum<T>>(p, a, width, windows);
  if (reads_values(p.reduction)) return spread_by<ByPower<T>>(p, a, width, windows);
  spread_by<Evenly<T>>(p, a, width, windows);
}

// Windows from `first`, as many as have `most` pixels between their lowest and their highest.
struct Band {
  Range windows, pixels;

  Band(const Window& g, Index first, Index most) : windows{first, first}, pixels{0, image_size(g)} {
    const Index last = min(window_count(g), first + most);
    if (size(pixels) <= most) {
      windows.end = last;
      return;
    }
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
  const Window& g = p.window;
  const Index image = image_size(g), windows = window_count(g);
  const T *x = p.x + first * image, *y = p.y + first * windows, *grad = p.grad + first * windows;
  T* const result = p.result + first * image;
  const Index reach =
      ((min(g.d.kernel, g.d.image) - 1) * g.h.image + min(g.h.kernel, g.h.image) - 1) * g.w.image +
      min(g.w.kernel, g.w.image);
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

// For wide windows that are no norms, vectorised along their rows.
template <class T>
[[gnu::noinline, gnu::flatten]] void spread_along_rows(const PoolingGradient<T>& p, Range planes) {
  const Window g = p.window;
  const Index image = image_size(g), windows = window_count(g);
  const bool is_max = p.reduction == Reduction::kMax, adds = windows_overlap(g);
  const bool needs_zeros = is_max || !windows_tile(g);
  Point window{};
  Box box(g, window, p.reduction);
  for (Index plane = planes.begin; plane < planes.end; ++plane) {
    T* const result = p.result + plane * image;
    if (needs_zeros) fill<T>(result, image, 0);
    for (Index i = plane * windows; i < (plane + 1) * windows; ++i, next_window(g, window)) {
      if (windows > 1) box = Box(g, window, p.reduction);
      const T part = p.grad[i] / static_cast<T>(box.divisor);
      bool is_taken = false;
      box.for_each_run(g, 1, [&](Range run) {
        if (is_max) {
          const Index at = is_taken ? run.end : find_maximum(p.x + plane * image, run, p.y[i]);
          if (at < run.end) result[at] += part, is_taken = true;
        } else if (adds) {
          map(result + run.begin, result + run.begin, size(run),
              [=](Vec<T> v) { return v + part; });
        } else {
          fill(result + run.begin, size(run), part);
        }
      });
      if (i % 4096 == 4095 && cancelled()) return;
    }
  }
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
  if (!p.channels_last) {
    const Index end = min(share.end * p.kTogether, p.planes);
    const WindowAxis& w = p.window.w;
    // Overlapping sums would each wait for the stores of the one before.
    const bool is_wide = min(w.kernel, w.image) >= (windows_overlap(p.window) ? 64 : 16);
    if (is_wide && (p.reduction == Reduction::kMax || !reads_values(p.reduction))) {
      return spread_along_rows(p, {share.begin * p.kTogether, end});
    }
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
