// Each input pixel times the weights gives a patch, which is added into the output. Unlike a
// convolution over inserted zeros, this multiplies nothing that the plain sum does not.
#include "ops/convolution/kernels/convolution.h"
#include "ops/convolution/kernels/patch.h"
#include "ops/convolution/kernels/pointwise.h"
#include "ops/matrix/kernels/gemm.h"

namespace opsmith {
namespace {

constexpr Index kChannelBlock = 256;

// Finishes the sums that lie in some rows of the output: planes, or for channels last pixels.
template <class T>
void finish_rows(const Convolution<T>& p, Range rows, Index width, Range columns) {
  if (is_empty(p.epilogue)) return;
  const Index filters = p.groups * p.filters;
  for (Index row = rows.begin, f = row % filters; row < rows.end; ++row) {
    T* const y = p.y + row * width + columns.begin;
    p.channels_last ? finish_run<Along::kFilters>(p.epilogue, columns.begin, y, size(columns), y)
                    : finish_run<Along::kPixels>(p.epilogue, f, y, size(columns), y);
    if (++f == filters) f = 0;
  }
}

template <class T>
void without_channels(const WithoutChannels<T>& p, const Share& share) {
  const Index width = p.channels_last ? p.groups * p.filters : p.pixels;
  fill<T>(p.y + share.begin * width, size(share) * width, 0);
  finish_rows(p, share, width, {0, width});
}

template <class T>
OPSMITH_INLINE void add_patch(const Convolution<T>& p, const T* patch, const Index* offsets, T* y) {
  const Index taps = tap_count(p.window), plane = p.channels_last ? 1 : image_size(p.window);
  const Steps from(p.filters, taps, p.channels_last);
  for (Index t = 0; t < taps; ++t, patch += from.pixel) {
    if (offsets[t] < 0) continue;
    T* target = y + offsets[t];
    for (Index f = 0; f < p.filters; ++f) target[f * plane] += patch[f * from.channel];
  }
}

template <class T>
void small_deconvolution(const SmallDeconvolution<T>& p, const Share&) {
  const Index width = p.filters * tap_count(p.window), pixels = window_count(p.window);
  const Steps in(p.groups * p.channels, pixels, p.channels_last);
  const Steps out(p.groups * p.filters, image_size(p.window), p.channels_last);
  T patch[kSmallConvolution];
  Index offsets[kSmallConvolution];
  fill<T>(p.y, p.batch * out.image, 0);
  for (Index n = 0; n < p.batch; ++n) {
    for (Index group = 0; group < p.groups; ++group) {
      Point window{};
      for (Index pixel = 0; pixel < pixels; ++pixel, next_window(p.window, window)) {
        for (Index i = 0; i < width; i += kLanes<T>) {
          Vec<T> sum{};
          for (Index c = group * p.channels; c < (group + 1) * p.channels; ++c) {
            const Vec<T> weights = load_up_to(p.weight + c * width + i, width - i);
            sum = fma(splat(p.x[in.at(n, c, pixel)]), weights, sum);
          }
          store(patch + i, sum);
        }
        locate_taps(p.window, window, out.pixel, offsets);
        add_patch(p, patch, offsets, p.y + out.at(n, group * p.filters, 0));
      }
    }
  }
  const Index filters = p.groups * p.filters, plane = image_size(p.window);
  p.channels_last ? finish_rows(p, {0, p.batch * plane}, filters, {0, filters})
                  : finish_rows(p, {0, p.batch * filters}, plane, {0, plane});
}

template <class T>
OPSMITH_INLINE void add_vector(T* target, Vec<T> values, Index remaining) {
  store_up_to(target, load_up_to(target, remaining) + values, remaining);
}

// target[i * step] += source[i]. Here and below, sources may be read a vector past their end.
template <class T>
OPSMITH_INLINE void add_row(const T* source, Index count, Index step, T* target) {
  if (step == 1) {
    for (Index i = 0; i < count; i += kLanes<T>)
      add_vector(target + i, load(source + i), count - i);
  } else {
    for (Index i = 0; i < count; ++i) target[i * step] += source[i];
  }
}

// target[2 * i] += even[i] and target[2 * i + 1] += odd[i], for `count` elements of the target.
template <class T>
OPSMITH_INLINE void add_interleaved(const T* even, const T* odd, Index count, T* target) {
  constexpr Index kW = kLanes<T>;
  for (; count >= 2 * kW; count -= 2 * kW, even += kW, odd += kW, target += 2 * kW) {
    add_vector(target, zip<0>(load(even), load(odd)), kW);
    add_vector(target + kW, zip<1>(load(even), load(odd)), kW);
  }
  if (count > 0) add_vector(target, zip<0>(load(even), load(odd)), count);
  if (count > kW) add_vector(target + kW, zip<1>(load(even), load(odd)), count - kW);
}

// Adds what a tap contributes from each of the pixels to a box of an output plane. At stride 2 it
// goes with `between`, the contributions to the outputs right after its own.
template <class T>
[[gnu::noinline]] void scatter_tap(const Window& g, const T* values, const T* between, Point window,
                                   Index pixels, Point tap, const Box& box, Range flat, T* y) {
  const Index left = position(g.w, 0, tap.w) - box.w.begin, step = g.w.stride, width = size(box.w);
  const Range in_row = inside(left, step, width, g.w.windows);
  for (Index done = 0, count; done < pixels; done += count, next_window_row(g, window)) {
    count = min(g.w.windows - window.w, pixels - done);
    Index row = row_under(g, window, tap);
    if (row < 0) continue;
    row += box.w.begin;
    if (row < flat.begin || row >= flat.end) continue;
    if (step == 2) {
      const Index start = left + 2 * window.w, cut = max(-start, 0), at = done + cut / 2;
      const Index outputs = min(2 * count, width - start) - cut;
      add_interleaved(cut % 2 ? between + at : values + at,
                      cut % 2 ? values + at + 1 : between + at, outputs, y + row + start + cut);
    } else {
      const Index begin = max(in_row.begin, window.w), end = min(in_row.end, window.w + count);
      add_row(values + done + begin - window.w, end - begin, step, y + row + left + begin * step);
    }
  }
}

// The outputs from the first to the last that these consecutive windows may reach.
Range outputs_under(const Window& g, Range windows) {
  const Point first = nth_window(g, windows.begin), last = nth_window(g, windows.end - 1);
  Box box = all_windows(1, g);
  box.d = {first.d, last.d + 1};
  if (first.d == last.d) box.h = {first.h, last.h + 1};
  if (first.d == last.d && first.h == last.h) box.w = {first.w, last.w + 1};
  const Box whole = all_pixels(1, g), real = overlap(pixels_under(g, box), whole);
  return volume(real) ? flat_range(real, whole) : Range{};
}

// The product is (filters * taps, channels) by (channels, pixels).
template <class T>
void scatter_planes(const Convolution<T>& p, Index slab, const Box& box, Range filters,
                    Arena arena) {
  constexpr Index kRowsTogether = 48;
  const Window& g = p.window;
  const Index taps = tap_count(g), plane = window_count(g), width = p.filters * taps;
  const Index channel_step = even_block(p.channels, kChannelBlock);
  const Index blocks = ceil_div(plane, kPixelBlock), stride = padded_stride<T>(kPixelBlock);
  const Index weight_stride = padded_stride<T>(channel_step);
  T *inputs = arena.take<T>(channel_step * stride),
    *patches = arena.take<T>(kRowsTogether * stride);
  T *weights = arena.take<T>(kRowsTogether * weight_stride), *nothing = arena.take<T>(stride);
  fill<T>(nothing, stride, -0.0);  // Adding this changes no value.
  const bool pairs = g.w.stride == 2 && g.w.dilate == 1;
  // So few rows wait for memory, as those of a thin 1x1 convolution do.
  const bool streams = width <= 2 * kMR;
  const T* const x_end = p.x + p.batch * p.groups * p.channels * plane;

  const Range outputs = flat_range(box, all_pixels(1, g));
  const Box windows = windows_over(g, box);
  const Range reaching = volume(windows) ? flat_range(windows, all_windows(1, g)) : Range{};
  const Range planes{slab * p.filters + filters.begin, slab * p.filters + filters.end};
  // Outputs are zeroed and finished as the blocks pass over them, while they are in the cache.
  Range open{outputs.begin, outputs.begin};
  const auto advance = [&](Range next) {
    const Index end = clamp(next.end, open.end, outputs.end);
    const Index begin = clamp(next.begin, open.begin, end);
    for (Index i = planes.begin; i < planes.end; ++i) {
      fill<T>(p.y + i * image_size(g) + open.end, end - open.end, 0);
    }
    finish_rows(p, planes, image_size(g), {open.begin, begin});
    open = {begin, end};
  };

  for (Index block = 0; block < blocks; ++block) {
    const Range pixels = split(plane, blocks, block, kNR<T>);
    if (size(overlap(pixels, reaching)) == 0) continue;
    advance({outputs_under(g, {pixels.begin, plane}).begin, outputs_under(g, pixels).end});
    const Index count = size(pixels);
    const Point window = nth_window(g, pixels.begin);
    for (Index first = 0; first < p.channels; first += channel_step) {
      const Index channels = min(channel_step, p.channels - first);
      const T* x = p.x + (slab * p.channels + first) * plane + pixels.begin;
      const T* weight = p.weight + (slab % p.groups * p.channels + first) * width;
      Point tap{};
      for (Index row = filters.begin * taps; row < filters.end * taps; row += kRowsTogether) {
        const Index rows = min(kRowsTogether, filters.end * taps - row);
        transpose(weight + row, width, channels, rows, weights, weight_stride, true);
        for (Index c = 0, depth; c < channels; c += depth) {
          depth = streams ? min(kStreamedPlanes, channels - c) : channels;
          // The product reads whole vectors, which must not pass the end of the data.
          const Index padded = round_up(count, kLanes<T>);
          const bool in_place = streams && (c + depth - 1) * plane + padded <= x_end - x;
          for (Index i = 0; i < depth && !in_place && row == filters.begin * taps; ++i) {
            gather_row<T>(x + (c + i) * plane, 1, {0, count}, count, 0, inputs + i * stride);
          }
          multiply<T>({rows, padded, depth, weights + c, weight_stride,
                       in_place ? x + c * plane : inputs, in_place ? plane : stride, patches,
                       stride, c > 0});
        }
        for (Index i = 0; i < rows; ++i, next_tap(g, tap)) {
          T* y = p.y + (slab * p.filters + (row + i) / taps) * image_size(g);
          const T* values = patches + i * stride;
          // Paired or not, each output gets its terms in the order of the taps.
          const bool paired = pairs && tap.w + 1 < g.w.kernel && i + 1 < rows;
          scatter_tap(g, values, paired ? values + stride : nothing, window, count, tap, box,
                      outputs, y);
          if (paired) ++i, next_tap(g, tap);
        }
        if (cancelled()) return;
      }
    }
  }
  advance({outputs.end, outputs.end});
}

template <class T>
void scatter_deconvolution(const ScatterDeconvolution<T>& p, const Share& share) {
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index boxes = box_count(p.boxes);
    const Range filters = split(p.filters, p.parts, unit % p.parts);
    if (size(filters) == 0) continue;
    scatter_planes(p, unit / p.parts / boxes, nth_box(p.boxes, unit / p.parts % boxes), filters,
                   Arena(share.scratch));
  }
}

}  // namespace

OPSMITH_KERNEL(WithoutChannels, without_channels);
OPSMITH_KERNEL(SmallDeconvolution, small_deconvolution);
OPSMITH_KERNEL(ScatterDeconvolution, scatter_deconvolution);

}  // namespace opsmith
