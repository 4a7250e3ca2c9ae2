// Convolution as a matrix product. Patches exist only a cache-sized block at a time.
#include "ops/convolution/kernels/convolution.h"

#include "ops/convolution/kernels/panel.h"
#include "ops/convolution/kernels/patch.h"
#include "ops/convolution/kernels/pointwise.h"
#include "ops/matrix/kernels/dense_block.h"
#include "ops/matrix/kernels/dot.h"

namespace opsmith {
namespace {

template <class T>
void small_convolution(const SmallConvolution<T>& p, const Share&) {
  const Index depth = p.channels * tap_count(p.window), pixels = window_count(p.window);
  const Steps out(p.groups * p.filters, pixels, p.channels_last);
  T patch[kSmallConvolution];
  Index offsets[kSmallConvolution];
  for (Index n = 0; n < p.batch; ++n) {
    for (Index group = 0; group < p.groups; ++group) {
      Point window{};
      for (Index pixel = 0; pixel < pixels; ++pixel, next_window(p.window, window)) {
        gather_patch(p, n, group, window, offsets, patch);
        for (Index f = group * p.filters; f < (group + 1) * p.filters; ++f) {
          finish_one<T>(p.epilogue, f, dot(patch, p.weight + f * depth, depth),
                        p.y + out.at(n, f, pixel));
        }
      }
    }
  }
}

// The product with the rows of `x` for its B, which are copied a narrow strip at a time. Each value
// is read only once, so the `next` rows are fetched meanwhile.
template <class T>
void multiply_pointwise(const Gemm<T>& whole, const T* x, Index plane, const T* next, T* panel) {
  constexpr Index kStrip = 256 / sizeof(T), kStride = panel_stride<T>(kStrip);
  const Index fetched = ceil_div(whole.k, ceil_div(whole.n, kStrip));
  Gemm<T> strip = whole;
  strip.b_stride = kStride;
  strip.upcoming = {next, plane, fetched};
  for (Index first = 0; first < whole.n; first += kStrip, strip.c += kStrip) {
    strip.n = min(kStrip, whole.n - first);
    const T* source = x + first;
    for (T *row = panel, *end = row + whole.k * kStride; row != end;
         row += kStride, source += plane) {
      if (strip.n < kStrip) {
        gather_row<T>(source, 1, {0, strip.n}, strip.n, 0, row);
        continue;
      }
      OPSMITH_UNROLL
      for (Index i = 0; i < kStrip; i += kLanes<T>) store(row + i, load(source + i));
    }
    multiply(strip);
    strip.upcoming.first += fetched * plane;
  }
}

template <class T>
void patch_convolution(const PatchConvolution<T>& p, const Share& share) {
  constexpr Index kPanelDepth = 1024 / sizeof(T);
  const auto [blocks, parts] = p.blocking;
  const Index depth = p.channels * tap_count(p.window);
  const Index step = even_block(depth, streams_planes(p) ? kStreamedPlanes : kPanelDepth);
  const Index plane = window_count(p.window);
  const T* x_end = p.x + p.batch * p.groups * p.channels * image_size(p.window);
  T* panel = reinterpret_cast<T*>(share.scratch);
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index slab = unit / parts / blocks;  // image * groups + group
    const Range pixels = split(plane, blocks, unit / parts % blocks, kNR<T>);
    const Range filters = split(p.filters, parts, unit % parts, kMR);
    if (size(pixels) == 0 || size(filters) == 0) continue;
    const Index first = slab % p.groups * p.filters + filters.begin;
    const Index stride = padded_stride<T>(size(pixels));
    const T* x = p.x + slab * p.channels * image_size(p.window);
    T* y = p.y + (slab * p.filters + filters.begin) * plane + pixels.begin;
    for (Index k = 0; k < depth; k += step) {
      const Range rows{k, min(k + step, depth)};
      Gemm<T> product{size(filters), size(pixels), size(rows), p.weight + first * depth + k,
                      depth,         panel,        stride,     y,
                      plane,         k > 0};
      product.along = Along::kPixels;
      if (rows.end == depth) product.epilogue = from_filter(p.epilogue, first);
      // The product reads whole vectors, which must not pass the end of the data.
      if (streams_planes(p) && (rows.end - 1) * plane + pixels.end + kLanes<T> <= x_end - x) {
        product.b = x + k * plane + pixels.begin;
        product.b_stride = plane;
        multiply(product);
      } else if (is_pointwise(p.window)) {
        const T* next = x + (rows.end == depth ? pixels.end : rows.end * plane + pixels.begin);
        multiply_pointwise(product, x + k * plane + pixels.begin, plane, next, panel);
      } else {
        gather_panel(p.window, x, x_end, rows, pixels, panel, stride);
        multiply(product);
      }
      if (k / kPanelDepth != rows.end / kPanelDepth && cancelled()) return;
    }
  }
}

// Row i of the result is part of the patch of pixel i, which counts through the whole batch.
template <class T>
Rows<T> gather_rows(const Convolution<T>& p, Index group, Range pixels, Range depth, T* rows) {
  const Window& g = p.window;
  const Index pitch = p.groups * p.channels, stride = padded_stride<T>(size(depth));
  const T* x = p.x + group * p.channels;
  if (is_pointwise(g)) {
    return {x + pixels.begin * pitch + depth.begin, pitch};
  }
  // Without groups or dilation, a row of taps is a single run of memory.
  Window runs = g;
  const Index together = p.groups == 1 && g.w.dilate == 1 ? g.w.kernel : 1;
  runs.w.kernel /= together;
  const Index length = together * p.channels, first_skip = depth.begin % length;
  const Point first_tap = nth_tap(runs, depth.begin / length);
  Point window = nth_window(g, pixels.begin % window_count(g));
  for (Index i = pixels.begin; i < pixels.end; ++i, next_window(g, window)) {
    const T* image = x + i / window_count(g) * image_size(g) * pitch;
    T* target = rows + (i - pixels.begin) * stride;
    Point tap = first_tap;
    for (Index k = 0, skip = first_skip, count; k < size(depth); k += count, skip = 0) {
      count = min(length - skip, size(depth) - k);
      const Index row = row_under(g, window, tap), left = position(g.w, window.w, tap.w);
      const Range real = row < 0 ? Range{0, 0} : inside(left, 1, g.w.image, together);
      const Range valid{clamp(real.begin * p.channels - skip, 0, count),
                        clamp(real.end * p.channels - skip, 0, count)};
      const T* source = size(valid) ? image + (row + left) * pitch + skip : image;
      gather_row<T>(source, 1, valid, count, 0, target + k);
      next_tap(runs, tap);
    }
  }
  return {rows, stride};
}

template <class T>
void row_convolution(const RowConvolution<T>& p, const Share& share) {
  const auto [blocks, parts] = p.blocking;
  const Index depth = p.channels * tap_count(p.window), pitch = p.groups * p.filters;
  Arena arena(share.scratch);
  T* rows = arena.take<T>(kDenseBlock * padded_stride<T>(kDenseDepth));
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index group = unit / parts / blocks;
    const Range pixels =
        split(p.batch * window_count(p.window), blocks, unit / parts % blocks, kNR<T>);
    const Range filters = split(p.filters, parts, unit % parts, kMR);
    if (size(pixels) == 0) continue;
    const Index first = group * p.filters + filters.begin;
    const auto read = [&](Range columns) { return gather_rows(p, group, pixels, columns, rows); };
    multiply_dense_block(size(pixels), read, p.weight + first * depth,
                         from_filter(p.epilogue, first), size(filters), depth,
                         p.y + pixels.begin * pitch + first, pitch, arena);
  }
}

}  // namespace

OPSMITH_KERNEL(SmallConvolution, small_convolution);
OPSMITH_KERNEL(PatchConvolution, patch_convolution);
OPSMITH_KERNEL(RowConvolution, row_convolution);

}  // namespace opsmith
