#include "ops/convolution/kernels/weight_gradient.h"

#include "ops/convolution/kernels/panel.h"
#include "ops/convolution/kernels/patch.h"
#include "ops/matrix/kernels/dot.h"
#include "ops/matrix/kernels/gemm.h"
#include "ops/spatial/kernels/stencil.h"

namespace opsmith {
namespace {

template <class T>
class GradientBlock {
 public:
  GradientBlock(const WeightGradient<T>& p, Index unit)
      : p_(p),
        all_depth_(p.channels * tap_count(p.window)),
        plane_(window_count(p.window)),
        depth_(split(all_depth_, p.depth_blocks, unit % p.depth_blocks, kMR)) {
    const Index strip = unit / p.depth_blocks, slab = strip / p.filter_blocks;
    filters_ = split(p.filters, p.filter_blocks, strip % p.filter_blocks, p.kFiltersTogether);
    group_ = slab % p.groups;
    positions_ = split(p.batch * plane_, p.slices, slab / p.groups);
    result_ = p.sums + (slab * p.filters + filters_.begin) * all_depth_ + depth_.begin;
  }

  bool is_empty() const { return size(depth_) == 0 || size(filters_) == 0; }

  // Patches times the transposed gradient, which gives the transposed result.
  bool by_tiles(Arena arena) const {
    const Index step = even_block(size(positions_), 1024 / sizeof(T));
    const Index stride = padded_stride<T>(step + kLanes<T>),
                width = padded_stride<T>(size(filters_));
    T* const patches = arena.take<T>(size(depth_) * stride);
    T* const grads = arena.take<T>(step * width);
    T* const sums = arena.take<T>(size(depth_) * width);
    for (Index first = positions_.begin; first < positions_.end; first += step) {
      const Range run{first, min(first + step, positions_.end)};
      each_image(run, [&](Index slab, Range pixels, Index at) {
        gather(slab, pixels, patches + at, stride);
        transpose(grad_of(slab, pixels), plane_, size(filters_), size(pixels), grads + at * width,
                  width, true);
      });
      multiply<T>({size(depth_), round_up(size(filters_), kLanes<T>), size(run), patches, stride,
                   grads, width, sums, width, first > positions_.begin});
      if (first > positions_.begin && cancelled()) return false;
    }
    transpose(sums, width, size(depth_), size(filters_), result_, all_depth_);
    return true;
  }

  bool by_dot_products(Arena arena) const {
    constexpr int kTogether = 3;
    const Index rows = round_up(size(depth_), kTogether);
    const Index step = max(256, (24 << 10) / sizeof(T) / (rows + 1) / 64 * 64);
    const Index stride = padded_stride<T>(step + kLanes<T>);
    T* const patches = arena.take<T>(rows * stride);
    using Totals = double[kTogether][1];
    Totals* const totals = reinterpret_cast<Totals*>(arena.take<double>(size(filters_) * rows));
    __builtin_memset(totals, 0, size(filters_) * rows * sizeof(double));
    fill<T>(patches + size(depth_) * stride, (rows - size(depth_)) * stride, 0);
    for (Index first = positions_.begin; first < positions_.end; first += step) {
      each_image({first, min(first + step, positions_.end)}, [&](Index slab, Range pixels, Index) {
        gather(slab, pixels, patches, stride);
        Totals* total = totals;
        for (Index f = 0; f < size(filters_); ++f) {
          for (Index row = 0; row < rows; row += kTogether) {
            add_dot_products(patches + row * stride, grad_of(slab, pixels) + f * plane_, stride,
                             size(pixels), *total++);
          }
        }
      });
      if ((first + step) >> 16 != first >> 16 && cancelled()) return false;
    }
    for (Index f = 0; f < size(filters_); ++f) {
      for (Index i = 0; i < size(depth_); ++i) {
        result_[f * all_depth_ + i] = totals[(f * rows + i) / kTogether][i % kTogether][0];
      }
    }
    return true;
  }

 private:
  // Calls `visit(image * groups + group, its pixels, how many came before)`.
  template <class Visit>
  void each_image(Range run, Visit visit) const {
    for (Index at = run.begin; at < run.end;) {
      const Index first = at % plane_, count = min(plane_ - first, run.end - at);
      visit(at / plane_ * p_.groups + group_, Range{first, first + count}, at - run.begin);
      at += count;
    }
  }

  void gather(Index slab, Range pixels, T* patches, Index stride) const {
    const Index slab_size = p_.channels * image_size(p_.window);
    gather_panel(p_.window, p_.x + slab * slab_size, p_.x + p_.batch * p_.groups * slab_size,
                 depth_, pixels, patches, stride);
  }

  const T* grad_of(Index slab, Range pixels) const {
    return p_.grad + (slab * p_.filters + filters_.begin) * plane_ + pixels.begin;
  }

  const WeightGradient<T>& p_;
  const Index all_depth_, plane_;
  const Range depth_;
  Range filters_, positions_;
  Index group_;
  T* result_;
};

template <class T>
void weight_gradient(const WeightGradient<T>& p, const Share& share) {
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const GradientBlock<T> block(p, unit);
    if (block.is_empty()) continue;
    const Arena arena(share.scratch);
    if (!(p.by_tiles ? block.by_tiles(arena) : block.by_dot_products(arena))) return;
  }
}

template <class T>
void depthwise_gradient(const DepthwiseGradient<T>& p, const Share& share) {
  const Stencil<T> stencil(p.window, p.x, p.batch * p.groups, share.scratch);
  const Index taps = tap_count(p.window), weights = p.filters * taps;
  const Index plane = window_count(p.window), per_plane = stencil_units_per_plane(p.window);
  double totals[kMostStencilFilters * kStencilTaps];
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Range rows = split(p.batch * per_plane, p.slices, unit / p.groups);
    __builtin_memset(totals, 0, weights * sizeof(double));
    for (Index at = rows.begin; at < rows.end;) {
      const Index slab = at / per_plane * p.groups + unit % p.groups, first = at % per_plane;
      const Index count = min(min(per_plane - first, rows.end - at), 4096);
      stencil.for_each_tile({first, first + count}, [&](const auto& tile, Index offset) {
        stencil.copy_in(tile, slab, 0);
        for (Index f = 0; f < p.filters; ++f) {
          stencil.correlate(tile, p.grad + (slab * p.filters + f) * plane + offset,
                            totals + f * taps);
        }
      });
      if ((at + count) >> 12 != at >> 12 && cancelled()) return;
      at += count;
    }
    for (Index i = 0; i < weights; ++i) p.sums[unit * weights + i] = totals[i];
  }
}

template <class T>
void batch_lane_gradient(const BatchLaneGradient<T>& p, const Share& share) {
  using V = Vec<T>;
  constexpr Index kW = kLanes<T>, kImagesInPiece = 32 * kW;  // Pieces are added up in double.
  const Index taps = tap_count(p.window), pixels = image_size(p.window),
              windows = window_count(p.window);
  const Index inputs = p.channels * pixels, outputs = p.filters * windows,
              weights = p.filters * p.channels * taps;
  Arena arena(share.scratch);
  V *x = arena.take<V>(p.run * inputs), *grad = arena.take<V>(p.run * outputs),
    *sums = arena.take<V>(p.run * weights);
  double* totals = arena.take<double>(p.run * weights);
  Index* offsets = arena.take<Index>(windows * taps);
  for (Index i = 0; i < windows; ++i)
    locate_taps(p.window, nth_window(p.window, i), 1, offsets + i * taps);

  const auto add_products = [&](Index groups) {
    V* sum = sums;
    for (Index f = 0; f < groups * p.filters; ++f) {
      const V *plane = x + f / p.filters * inputs, *factors = grad + f * windows;
      for (Index c = 0; c < p.channels; ++c, plane += pixels) {
        for (Index t = 0; t < taps; ++t) {
          V total{};
          for (Index i = 0; i < windows; ++i) {
            const Index at = offsets[i * taps + t];
            total = fma(factors[i], at < 0 ? V{} : plane[at], total);
          }
          *sum++ += total;
        }
      }
    }
  };
  const Index runs = ceil_div(p.groups, p.run);
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index first = unit % runs * p.run, groups = min(p.run, p.groups - first),
                count = groups * weights;
    const Range images = split(p.batch, p.slices, unit / runs, kW);
    const auto read = [&](const T* array, Index each, Index n, V* target) {
      transpose(array + (n * p.groups + first) * each, p.groups * each, min(kW, images.end - n),
                groups * each, reinterpret_cast<T*>(target), kW, true);
    };
    fill<double>(totals, count, 0);
    for (Index piece = images.begin; piece < images.end; piece += kImagesInPiece) {
      fill<T>(reinterpret_cast<T*>(sums), count * kW, 0);
      for (Index n = piece; n < min(piece + kImagesInPiece, images.end); n += kW) {
        read(p.x, inputs, n, x);
        read(p.grad, outputs, n, grad);
        add_products(groups);
      }
      for (Index i = 0; i < count; ++i) totals[i] += sum_of_lanes(sums[i])[0];
      if (piece > images.begin && cancelled()) return;
    }
    for (Index i = 0; i < count; ++i)
      p.sums[(unit / runs * p.groups + first) * weights + i] = totals[i];
  }
}

}  // namespace

OPSMITH_KERNEL(BatchLaneGradient, batch_lane_gradient);
OPSMITH_KERNEL(DepthwiseGradient, depthwise_gradient);
OPSMITH_KERNEL(WeightGradient, weight_gradient);

}  // namespace opsmith
