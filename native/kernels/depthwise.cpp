// With one channel in a group there is no matrix to multiply, so these slide the filter directly.
#include "kernels/convolution.h"
#include "kernels/patch.h"
#include "kernels/stencil.h"

namespace opsmith {
namespace {

template <class T>
void plane_depthwise(const PlaneDepthwise<T>& p, const Share& share) {
  const Stencil<T> stencil(p.window, p.x, p.batch * p.groups, share.scratch);
  stencil.for_each_tile(share, [&](const auto& tile, Index offset) {
    const Index filter = tile.plane % (p.groups * p.filters);
    const T* weights = p.weight + filter * tap_count(p.window);
    const auto step_for = [=](Index tap) {
      return [weight = splat(weights[tap])](Vec<T> sum, Vec<T> x) { return fma(weight, x, sum); };
    };
    stencil.copy_in(tile, tile.plane / p.filters, 0);
    stencil.reduce(tile, p.bias ? p.bias[filter] : 0, step_for, p.y + offset);
  });
}

template <class T>
[[gnu::flatten]] void pixel_depthwise(const PixelDepthwise<T>& p, const Share& share) {
  constexpr Index kW = kLanes<T>, kBlock = 512, kLongestShift = 4096, kAhead = 2048 / sizeof(T);
  const Window& g = p.window;
  const Index taps = tap_count(g), pitch = p.groups;
  // So many channels come before a pixel's first aligned vector, which loads twice as fast.
  const bool aligns = kVectorBytes == 64 && pitch % kW == 0 && pitch >= 8 * kW;
  const Index head = aligns ? -reinterpret_cast<std::uintptr_t>(p.x) / sizeof(T) % kW : 0;
  Arena arena(share.scratch);
  T* weights = arena.take<T>(taps * kBlock + kW) + kW - head;  // (taps, channels)
  T *zeros = arena.take<T>(kLongestShift + kBlock), *bias = arena.take<T>(kBlock + kW);
  const T** sources = arena.take<const T*>(taps);
  Index* offsets = arena.take<Index>(taps);
  const Index step = min(g.w.stride, g.w.image) * pitch;
  const Range inner =
      inside(position(g.w, 0, 0), g.w.stride, g.w.image - span(g.w) + 1, g.w.windows);
  fill<T>(zeros,
          min(kLongestShift, (min(g.w.windows, kLongestShift) - 1) * step) + min(kBlock, pitch), 0);

  for (Index first = 0; first < pitch; first += kBlock) {
    const Index width = min(kBlock, pitch - first), stride = round_up(width, kW);
    transpose(p.weight + first * taps, taps, width, taps, weights, stride, true);
    gather_row<T>(p.bias ? p.bias + first : zeros, 1, {0, width}, width, 0, bias);
    Point window = nth_window(g, share.begin % window_count(g));
    for (Index i = share.begin, shift = kLongestShift; i < share.end; ++i, next_window(g, window)) {
      // Away from a row's ends, a window sees what the last one saw, a step further on.
      shift += step;
      if (window.w <= inner.begin || window.w >= inner.end || shift > kLongestShift) {
        const T* image = p.x + i / window_count(g) * image_size(g) * pitch + first;
        locate_taps(g, window, pitch, offsets);
        for (Index t = 0; t < taps; ++t) sources[t] = offsets[t] < 0 ? zeros : image + offsets[t];
        shift = 0;
      }
      const auto filter = [&](auto count, Index c, Index lanes) {
        constexpr int kVectors = decltype(count)::value;
        Vec<T> sums[kVectors];
        OPSMITH_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[v] = load(bias + c + v * kW);
          if (v * kVectorBytes % 64) continue;
          prefetch(sources[taps - 1] + shift + c + v * kW + kAhead);
          prefetch(p.y + i * pitch + first + c + v * kW + kAhead);
        }
        for (Index t = 0; t < taps; ++t) {
          OPSMITH_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            sums[v] = fma(load(weights + t * stride + c + v * kW),
                          load_up_to(sources[t] + shift + c + v * kW, lanes), sums[v]);
          }
        }
        OPSMITH_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          store_up_to(p.y + i * pitch + first + c + v * kW, sums[v], lanes);
        }
      };
      Index c = min(head, width);
      if (c) filter(std::integral_constant<int, 1>{}, 0, c);
      for (; c + 8 * kW <= width; c += 8 * kW) filter(std::integral_constant<int, 8>{}, c, kW);
      for (; c + 2 * kW <= width; c += 2 * kW) filter(std::integral_constant<int, 2>{}, c, kW);
      for (; c < width; c += kW) filter(std::integral_constant<int, 1>{}, c, width - c);
    }
  }
}

}  // namespace

OPSMITH_KERNEL(PlaneDepthwise, plane_depthwise);
OPSMITH_KERNEL(PixelDepthwise, pixel_depthwise);

}  // namespace opsmith
