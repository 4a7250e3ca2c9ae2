// A lane is a channel, so that every window shape and stride vectorises alike. Channels-first
// planes are transposed for that, a band at a time.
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

// Adds the gradient of each of the windows to the pixels under it.
template <bool kWhole, class T>
[[gnu::noinline, gnu::flatten]] void spread(const PoolingGradient<T>& p, Lanes<T> a, Index used,
                                            Range windows) {
  using V = Vec<T>;
  const Window g = p.window;
  const Index lanes = kWhole ? kLanes<T> : used;
  const auto each_window = [&](auto rule_for) {
    Point window = nth_window(g, windows.begin);
    for (Index i = windows.begin; i < windows.end; ++i, next_window(g, window)) {
      const Box box(g, window, p.reduction);
      const Index own = (i - a.first_window) * a.pitch;
      auto rule = rule_for(load_up_to(a.grad + own, lanes), a.y + own, box);
      box.for_each_run(g, 1, [&](Range run) {
        Index at = (run.begin - a.first_pixel) * a.pitch;
        for (Index left = size(run); left > 0; --left, at += a.pitch) {
          store_up_to(a.result + at, load_up_to(a.result + at, lanes) + rule(a.x + at), lanes);
        }
      });
      if (i % 4096 == 4095 && cancelled()) return;
    }
  };
  if (p.reduction == Reduction::kMax) {
    // The first maximum takes it all. NaN is the maximum of any window that holds one.
    return each_window([&](V grad, const T* y, const Box&) {
      return [=, largest = load_up_to(y, lanes), left = bits_of(grad)](const T* x) mutable {
        const V value = load_up_to(x, lanes);
        const Bits<T> taken = left & ((value == largest) | (value != value));
        left ^= taken;
        return (V)taken;
      };
    });
  }
  if (reads_values(p.reduction)) {
    return each_window([&](V grad, const T* y, const Box&) {
      return
          [=, norm = load_up_to(y, lanes), cubes = p.reduction == Reduction::kNorm3](const T* x) {
            const V value = load_up_to(x, lanes), ratio = value == 0 ? V{} : value / norm;
            return grad * (cubes ? ratio * ratio : ratio);
          };
    });
  }
  each_window([](V grad, const T*, const Box& box) {
    return [share = grad / static_cast<T>(box.divisor)](const T*) { return share; };
  });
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
      const Index low = (box.d.begin * g.h.image + box.h.begin) * g.w.image + box.w.begin;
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
      spread<false>(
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
    is_one_band ? fill<T>(result_lanes, pixels * kW, 0)
                : transpose<T>(result + pixel, image, planes, pixels, result_lanes, kW, true);
    spread<true>(p, Lanes<T>{x_lanes, y_lanes, grad_lanes, result_lanes, kW, pixel, next}, kW,
                 band.windows);
    transpose<T>(result_lanes, kW, pixels, planes, result + pixel, image);
    if (!is_one_band && cancelled()) return;
    next = band.windows.end;
  }
}

template <class T>
void spread_channels(const PoolingGradient<T>& p, Index image, Index first, Index channels) {
  const Index pitch = p.channels, pixels = image_size(p.window), windows = window_count(p.window);
  const Index in = image * pixels * pitch + first, out = image * windows * pitch + first;
  for (Index i = 0; i < pixels; ++i) store_up_to(p.result + in + i * pitch, Vec<T>{}, channels);
  (channels == kLanes<T>
       ? spread<true, T>
       : spread<false, T>)(p, {p.x + in, p.y + out, p.grad + out, p.result + in, pitch, 0, 0},
                           channels, {0, windows});
}

template <class T>
void pooling_gradient(const PoolingGradient<T>& p, const Share& share) {
  const Index count = p.channels_last ? p.channels : p.planes, runs = ceil_div(count, p.kTogether);
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index begin = unit % runs * p.kTogether, end = min(begin + p.kTogether, count);
    for (Index first = begin; first < end; first += kLanes<T>) {
      const Index lanes = min(kLanes<T>, end - first);
      p.channels_last ? spread_channels(p, unit / runs, first, lanes)
                      : spread_planes(p, first, lanes, share.scratch);
    }
  }
}

}  // namespace

OPSMITH_KERNEL(PoolingGradient, pooling_gradient);

}  // namespace opsmith
