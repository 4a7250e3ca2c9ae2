#include "ops/pooling/kernels/pooling.h"

#include "ops/common/kernels/loops.h"
#include "ops/pooling/kernels/box.h"
#include "ops/pooling/kernels/fold.h"
#include "ops/spatial/kernels/stencil.h"

namespace opsmith {
namespace {

template <class T, class Body>
void with_fold(Reduction reduction, Body body) {
  if (reduction == Reduction::kMax) return body(Max<T>{});
  if (reduction == Reduction::kNorm2) return body(Sum<T, 2>{});
  if (reduction == Reduction::kNorm3) return body(Sum<T, 3>{});
  body(Sum<T, 1>{});
}

// Turns a tile's sums into means.
template <class T>
class TileDivider {
 public:
  explicit TileDivider(const Pooling<T>& p) : g_(p.window), reduction_(p.reduction) {}

  void divide(const typename Stencil<T>::Tile& tile, T* y) {
    if (tile.first.w != first_) {
      first_ = tile.first.w;
      for (Index w = 0; w < tile.width; ++w)
        widths_[w] = counted_columns(g_, first_ + w, reduction_);
    }
    const T depth = counted(g_.d, g_.after.d, tile.first.d, reduction_);
    for (Index row = 0; row < tile.rows; ++row, y += tile.width) {
      const T area = depth * counted(g_.h, g_.after.h, tile.first.h + row, reduction_);
      const auto mean = [&](Index w, Index lanes) {
        return load_up_to(y + w, lanes) / (load_up_to(widths_ + w, lanes) * area);
      };
      // The last vector may overlap the one before it, so it is read before anything is written.
      const Index last = max(tile.width - kLanes<T>, 0);
      const Vec<T> tail = mean(last, tile.width);
      for (Index w = 0; w < last; w += kLanes<T>) store(y + w, mean(w, kLanes<T>));
      store_up_to(y + last, tail, tile.width);
    }
  }

 private:
  const PoolingWindow& g_;
  const Reduction reduction_;
  Index first_ = -1;
  T widths_[kStencilWidth];
};

template <class T>
void stencil_pooling(const StencilPooling<T>& p, const Share& share) {
  const Stencil<T> stencil(p.window, p.x, p.planes, share.scratch);
  TileDivider<T> divider(p);
  const auto larger_for = [](Index) {
    return [](Vec<T> total, Vec<T> x) { return larger(x, total); };
  };
  const auto pool = [&](auto fold) {
    using Fold = decltype(fold);
    const auto step_for = [](Index) {
      return [](Vec<T> total, Vec<T> x) { return Fold::add(total, x); };
    };
    stencil.for_each_tile(share, [&](const auto& tile, Index offset) {
      const bool has_no_nan = stencil.copy_in(tile, tile.plane, Fold::kStart);
      if (p.reduction == Reduction::kMax && has_no_nan) {
        return stencil.reduce(tile, Fold::kStart, larger_for, p.y + offset);
      }
      stencil.reduce(tile, Fold::kStart, step_for, p.y + offset);
      if (is_mean(p.reduction)) divider.divide(tile, p.y + offset);
    });
  };
  with_max_or_sum<T>(p.reduction, pool);
}

template <class T>
[[gnu::flatten]] void window_pooling(const WindowPooling<T>& p, const Share& share) {
  const PoolingWindow g = without_gaps(p.window);
  with_fold<T>(p.reduction, [&](auto fold) {
    using Fold = decltype(fold);
    using Total = typename Fold::Total;
    using V = Vec<Total>;
    constexpr Index kW = kLanes<Total>;
    const V start = splat<Total>(Fold::kStart);
    Point window = nth_window(g, share.begin % window_count(g));
    Box box(g, window, p.reduction);
    const Index windows = window_count(g), plane = image_size(g);
    for (Index unit = share.begin; unit < share.end; ++unit, next_window(g, window)) {
      const T* x = p.x + (windows > 1 ? unit / windows : unit) * plane;
      if (windows > 1) box = Box(g, window, p.reduction);
      V totals[4] = {start, start, start, start};
      box.for_each_run(g, 1, [&](Range run) {
        Index i = run.begin;
        for (; i + 4 * kW <= run.end; i += 4 * kW) {
          OPSMITH_UNROLL
          for (int j = 0; j < 4; ++j) {
            totals[j] = Fold::add(totals[j], load_as<Total>(x + i + j * kW, kW));
          }
        }
        for (; i < run.end; i += kW) {
          const Index lanes = min(kW, run.end - i);
          const V values = load_as<Total>(x + i, lanes);
          totals[0] = Fold::add(totals[0], first_lanes<Total>(lanes) ? values : start);
        }
      });
      const auto join = [](V a, V b) { return Fold::join(a, b); };
      const V total = join(join(totals[0], totals[1]), join(totals[2], totals[3]));
      p.y[unit] = box.finish(across_lanes(total, join), p.lowest)[0];
    }
  });
}

template <class T>
void pixel_pooling(const PixelPooling<T>& p, const Share& share) {
  constexpr Index kTogether = PixelPooling<T>::kChannelsTogether;
  const PoolingWindow& g = p.window;
  const Index pitch = p.channels, runs = ceil_div(pitch, kTogether);
  with_fold<T>(p.reduction, [&](auto fold) {
    using Fold = decltype(fold);
    using Total = typename Fold::Total;
    using Part = typename Fold::Part;
    constexpr Index kW = kLanes<Total>;
    for (Index unit = share.begin; unit < share.end; ++unit) {
      const Index pixel = unit / runs, first = unit % runs * kTogether;
      const Index channels = min(kTogether, pitch - first);
      const T* x = p.x + pixel / window_count(g) * image_size(g) * pitch + first;
      const Box box(g, nth_window(g, pixel % window_count(g)), p.reduction);
      // In long rows, pixels with few channels are taken several abreast.
      const Index abreast =
          g.w.dilate > 1 ? 1 : clamp(min(size(box.w) / 16, kTogether / pitch), 1, 32);
      const Index width = abreast * channels, padded = round_up(width, kLanes<T>);
      // Pixels are totalled in parts, so that a long sum does not drift.
      alignas(64) Total totals[kTogether];
      alignas(64) Part parts[kTogether];
      fill<Total>(totals, padded, Fold::kStart);
      fill<Part>(parts, padded, Fold::kStart);
      Index pending = 0;
      const auto settle = [&] {
        for (Index i = 0; i < width; i += kW) {
          store(totals + i, Fold::join(load(totals + i), load_as<Total>(parts + i, kW)));
        }
        fill<Part>(parts, padded, Fold::kStart);
        pending = 0;
      };
      // Adds some rows of `count` values, which lie `abreast` pixels apart.
      const auto add_rows = [&](auto rows, const T* first, Index count) {
        const Index apart = abreast * pitch;
        for_each_vector<Part>(count, [&](Index i, Index lanes) __attribute__((always_inline)) {
          Vec<Part> part = load(parts + i);
          OPSMITH_UNROLL
          for (int row = 0; row < decltype(rows)::value; ++row) {
            Vec<Part> values = load_as<Part>(first + row * apart + i, lanes);
            if (lanes < kLanes<Part>)
              values = blend(first_lanes<Part>(lanes), values, splat<Part>(Fold::kStart));
            part = Fold::add(part, values);
          }
          store(parts + i, part);
        });
        if ((pending += rows) >= 64) settle();
      };
      box.for_each_run(g, kTogether, [&](Range run) {
        constexpr std::integral_constant<int, 4>
            kRows;  // They share a load and a store of `parts`.
        Index at = run.begin;
        for (; at + kRows * abreast <= run.end; at += kRows * abreast) {
          add_rows(kRows, x + at * pitch, width);
        }
        for (; at < run.end; at += abreast) {
          add_rows(std::integral_constant<int, 1>{}, x + at * pitch,
                   min(abreast, run.end - at) * channels);
        }
      });
      settle();
      T* y = p.y + pixel * pitch + first;
      for (Index c = 0; c < channels; c += kW) {
        Vec<Total> total = load(totals + c);
        for (Index at = channels + c; at < width; at += channels) {
          total = Fold::join(total, load_up_to(totals + at, channels - c));
        }
        store_as(y + c, box.finish(total, p.lowest), channels - c);
      }
    }
  });
}

}  // namespace

OPSMITH_KERNEL(StencilPooling, stencil_pooling);
OPSMITH_KERNEL(WindowPooling, window_pooling);
OPSMITH_KERNEL(PixelPooling, pixel_pooling);

}  // namespace opsmith
