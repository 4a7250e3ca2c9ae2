// With one channel in a group there is no matrix to multiply, so these slide the filter directly.
#include "ops/convolution/kernels/convolution.h"
#include "ops/convolution/kernels/patch.h"
#include "ops/spatial/kernels/stencil.h"

namespace opsmith {
namespace {

template <class T>
void plane_depthwise(const PlaneDepthwise<T>& p, const Share& share) {
  const Stencil<T> stencil(p.window, p.x, p.batch * p.groups, share.scratch);
  const ActivationType activation = p.epilogue.activation;
  const bool is_called = !Finisher<T>::is_inlined(activation);
  Epilogue<T> inlined = p.epilogue;
  if (is_called) inlined.activation = ActivationType::kNone;
  const Index filters = p.groups * p.filters;
  Index plane = share.begin / stencil_units_per_plane(p.window), filter = plane % filters;
  stencil.for_each_tile(share, [&](const auto& tile, Index offset) {
    if (tile.plane != plane && ++filter == filters) filter = 0;
    plane = tile.plane;
    const T* weights = p.weight + filter * tap_count(p.window);
    const auto step_for = [=](Index tap) {
      return [weight = splat(weights[tap])](Vec<T> sum, Vec<T> x) { return fma(weight, x, sum); };
    };
    stencil.copy_in(tile, p.filters > 1 ? plane / p.filters : plane, 0);
    stencil.reduce(tile, 0, step_for, p.y + offset, Finisher<T>(inlined, Along::kPixels, filter));
    if (is_called) activate_rows(activation, p.y + offset, 0, 1, tile.rows * tile.width);
  });
}

// Up to kBlock channels of channels-last data, for one output pixel after another.
template <class T>
class PixelFilter {
 public:
  static constexpr Index kW = kLanes<T>, kBlock = 512, kJoined = 8 * kW;

  // A product in a pixel's sum.
  struct Term {
    const T *source, *weights;
  };

  // If it `joins` pixels, their weights are repeated to fill kJoined values.
  PixelFilter(const Convolution<T>& p, Index first, Arena arena, bool joins = false)
      : pitch_(p.groups),
        width_(min(kBlock, p.groups - first)),
        stride_(joins ? kJoined : round_up(width_, kW)),
        // So many channels come before a pixel's first aligned vector, which loads twice as fast.
        head_(kVectorBytes == 64 && p.groups % kW == 0 && width_ >= 8 * kW
                  ? -reinterpret_cast<std::uintptr_t>(p.x) / sizeof(T) % kW
                  : 0),
        weights_(arena.take<T>(tap_count(p.window) * stride_ + kW) + kW - head_),
        epilogue_(from_filter(p.epilogue, first)) {
    const Index taps = tap_count(p.window);
    transpose(p.weight + first * taps, taps, width_, taps, weights_, stride_, true);
    if (!joins) return;
    epilogue_ = repeat_filters(epilogue_, width_, kJoined, arena.take<T>(kJoined));
    for (T* row = weights_; row != weights_ + taps * stride_; row += stride_) {
      for (Index i = width_; i < kJoined; ++i) row[i] = row[i - width_];
    }
  }

  Index width() const { return width_; }

  const T* weights(Index tap) const { return weights_ + tap * stride_; }

  // Sums the terms, whose sources lie `shift` further on, and a `step` more for each next pixel.
  template <int kPixels>
  OPSMITH_INLINE void apply(const Term* terms, Index count, Index shift, Index step, T* y,
                            Index width) const {
    const T* const newest = count ? terms[count - 1].source + shift : y;
    const Index pitch = pitch_;
    const Epilogue<T> epilogue = epilogue_;
    const auto filter = [&](auto vectors, Index c, Index lanes) {
      constexpr int kVectors = decltype(vectors)::value;
      constexpr Index kAhead = 2048 / sizeof(T);
      Vec<T> sums[kPixels * kVectors];
      OPSMITH_UNROLL
      for (int i = 0; i < kPixels * kVectors; ++i) {
        const Index at = c + i % kVectors * kW;
        sums[i] = Vec<T>{};
        if (i % kVectors * kVectorBytes % 64) continue;
        prefetch(newest + i / kVectors * step + at + kAhead);
        prefetch(y + i / kVectors * pitch + at + kAhead);
      }
      for (const Term* term = terms; term != terms + count; ++term) {
        const T *weights = term->weights + c, *source = term->source + shift + c;
        asm("" : "+r"(weights), "+r"(source));  // Two pointers, not an offset for each vector.
        OPSMITH_UNROLL
        for (int i = 0; i < kPixels * kVectors; ++i) {
          const Index at = i % kVectors * kW;
          sums[i] = fma(load(weights + at), load_up_to(source + i / kVectors * step + at, lanes),
                        sums[i]);
        }
      }
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        const Finisher<T> finisher(epilogue, Along::kFilters, c + j * kW, lanes);
        OPSMITH_UNROLL
        for (int i = 0; i < kPixels; ++i) {
          finisher.store(y + i * pitch + c + j * kW, sums[i * kVectors + j], lanes);
        }
      }
    };
    Index c = head_;
    if (c) filter(std::integral_constant<int, 1>{}, 0, c);
    if constexpr (kPixels == 1) {
      for (; c + 8 * kW <= width; c += 8 * kW) filter(std::integral_constant<int, 8>{}, c, kW);
    }
    for (; c + 2 * kW <= width; c += 2 * kW) filter(std::integral_constant<int, 2>{}, c, kW);
    for (; c < width; c += kW) filter(std::integral_constant<int, 1>{}, c, width - c);
  }

 private:
  const Index pitch_, width_, stride_, head_;
  T* const weights_;  // (taps, channels)
  Epilogue<T> epilogue_;
};

template <class T>
[[gnu::flatten]] void pixel_depthwise(const PixelDepthwise<T>& p, const Share& share) {
  using Filter = PixelFilter<T>;
  constexpr Index kLongestShift = 4096;
  const Window& g = p.window;
  const Index taps = tap_count(g), pitch = p.groups, step = min(g.w.stride, g.w.image) * pitch;
  const Range inner =
      inside(position(g.w, 0, 0), g.w.stride, g.w.image - span(g.w) + 1, g.w.windows);
  const bool joins = joins_pixels(p, kLanes<T>);
  Arena arena(share.scratch);
  T* zeros = arena.take<T>(kLongestShift + Filter::kBlock);
  auto* terms = arena.take<typename Filter::Term>(taps);
  Index* offsets = arena.take<Index>(taps);
  const Index longest = min(kLongestShift, (min(g.w.windows, kLongestShift) - 1) * step);
  fill<T>(zeros, longest + min(Filter::kBlock, max(pitch, Filter::kJoined)), 0);

  for (Index first = 0; first < pitch; first += Filter::kBlock) {
    const Filter filter(p, first, arena, joins);
    Point window = nth_window(g, share.begin % window_count(g));
    for (Index i = share.begin, shift = kLongestShift; i < share.end; ++i, next_window(g, window)) {
      // Away from a row's ends, a window sees what the last one saw, a step further on.
      shift += step;
      if (window.w <= inner.begin || window.w >= inner.end || shift > kLongestShift) {
        const T* image = p.x + i / window_count(g) * image_size(g) * pitch + first;
        locate_taps(g, window, pitch, offsets);
        for (Index t = 0; t < taps; ++t) {
          terms[t] = {offsets[t] < 0 ? zeros : image + offsets[t], filter.weights(t)};
        }
        shift = 0;
      }
      T* const y = p.y + i * pitch + first;
      constexpr Index kMore = 3;  // Pixels that share each load of the weights.
      const Index ahead = window.w < inner.begin ? 0 : min(inner.end - window.w, share.end - i);
      Index more = 0;
      if (!joins && ahead > kMore && shift + kMore * step <= kLongestShift) {
        filter.template apply<1 + kMore>(terms, taps, shift, step, y, filter.width());
        more = kMore;
      } else {
        Index width = filter.width();
        if (joins && ahead > 1) {
          // A last pixel that is cut short is computed again.
          width = min(ahead * pitch, Filter::kJoined);
          more = width / pitch - 1;
        }
        filter.template apply<1>(terms, taps, shift, step, y, width);
      }
      i += more, window.w += more, shift += more * step;
    }
  }
}

struct Reach {
  Index window, tap;
};

// Lists the taps that fall on a pixel, with their windows, which may lie outside the input.
Index list_reaching(const WindowAxis& a, Index pixel, Reach* reaching) {
  const Index whole = a.dilate < a.stride ? 0 : a.dilate / a.stride;
  const Index part = a.dilate - whole * a.stride;
  Index window = (pixel + a.pad) / a.stride, rest = (pixel + a.pad) % a.stride, count = 0;
  for (Index tap = 0; tap < a.kernel; ++tap, window -= whole, rest -= part) {
    if (rest < 0) rest += a.stride, --window;
    if (rest == 0) reaching[count++] = {window, tap};
  }
  return count;
}

bool has_window(const WindowAxis& a, Index window) { return window >= 0 && window < a.windows; }

// Pixels a stride apart in a row take the same taps from neighbouring inputs, so those go in turn.
template <class T>
[[gnu::flatten]] void pixel_deconvolution(const PixelDeconvolution<T>& p, const Share& share) {
  using Filter = PixelFilter<T>;
  const Window& g = p.window;
  const Index pitch = p.groups, step = min(g.w.stride, g.w.image);
  // The pixels whose taps all come from within a row of the input.
  const Range inner{position(g.w, 0, g.w.kernel - 1), position(g.w, g.w.windows - 1, 0) + 1};
  Arena arena(share.scratch);
  auto* terms = arena.take<typename Filter::Term>(tap_count(g));
  Reach *planes = arena.take<Reach>(g.d.kernel), *lines = arena.take<Reach>(g.h.kernel);
  Reach *rows = arena.take<Reach>(g.d.kernel * g.h.kernel),
        *columns = arena.take<Reach>(g.w.kernel);
  // Fills `rows` with the first window and the first tap of each row that reaches this one.
  const auto list_rows = [&](Point at) {
    const Index depth = list_reaching(g.d, at.d, planes), height = list_reaching(g.h, at.h, lines);
    Index count = 0;
    for (const Reach* d = planes; d != planes + depth; ++d) {
      for (const Reach* h = lines; h != lines + height; ++h) {
        if (!has_window(g.d, d->window) || !has_window(g.h, h->window)) continue;
        rows[count++] = {(d->window * g.h.windows + h->window) * g.w.windows,
                         (d->tap * g.h.kernel + h->tap) * g.w.kernel};
      }
    }
    return count;
  };
  // For the pixel that lies `strides` after the one whose `columns` are listed.
  const auto locate = [&](const Filter& filter, const T* image, Index height, Index width,
                          Index strides) {
    Index count = 0;
    for (const Reach* row = rows; row != rows + height; ++row) {
      for (const Reach* w = columns; w != columns + width; ++w) {
        if (!has_window(g.w, w->window + strides)) continue;
        terms[count++] = {image + (row->window + w->window + strides) * pitch,
                          filter.weights(row->tap + w->tap)};
      }
    }
    return count;
  };

  for (Index first = 0; first < pitch; first += Filter::kBlock) {
    const Filter filter(p, first, arena);
    for (Index unit = share.begin; unit < share.end;) {
      // At most 64 pixels of each phase at a time, so that they meet in the cache.
      const Index row = unit / g.w.image, left = unit % g.w.image;
      const Index right = min(left + min(share.end - unit, 64 * step), g.w.image);
      const T* image = p.x + row / (g.d.image * g.h.image) * window_count(g) * pitch + first;
      Point at{row / g.h.image % g.d.image, row % g.h.image, 0};
      const Index height = list_rows(at);
      for (Index start = left; start < min(left + step, right); ++start) {
        const Index width = list_reaching(g.w, start, columns);
        Index count = 0, shift = 0, strides = 0;
        for (at.w = start; at.w < right; at.w += step, shift += pitch, ++strides) {
          if (at.w == start || at.w - step < inner.begin || at.w >= inner.end) {
            count = locate(filter, image, height, width, strides);
            shift = 0;
          }
          filter.template apply<1>(terms, count, shift, 0,
                                   p.y + (row * g.w.image + at.w) * pitch + first, filter.width());
        }
      }
      unit += right - left;
    }
  }
}

}  // namespace

OPSMITH_KERNEL(PlaneDepthwise, plane_depthwise);
OPSMITH_KERNEL(PixelDepthwise, pixel_depthwise);
OPSMITH_KERNEL(PixelDeconvolution, pixel_deconvolution);

}  // namespace opsmith
