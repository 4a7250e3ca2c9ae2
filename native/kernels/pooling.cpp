#include "kernels/pooling.h"

#include "kernels/pooling_box.h"
#include "kernels/pooling_fold.h"
#include "kernels/stencil.h"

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
      for (Index w = 0; w < tile.width; ++w) widths_[w] = counted(g_.w, first_ + w, reduction_);
    }
    const T depth = counted(g_.d, tile.first.d, reduction_);
    for (Index row = 0; row < tile.rows; ++row, y += tile.width) {
      const T area = depth * counted(g_.h, tile.first.h + row, reduction_);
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
  const Window& g_;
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

// A vector whose lanes together hold the total of a run.
template <class Fold, class T>
OPSMITH_INLINE Vec<T> fold_run(const T* x, Index count) {
  constexpr Index kW = kLanes<T>;
  const Index whole = count & -kW;
  Vec<T> total = load_first(x + whole, count - whole, Fold::kStart);
  Index i = 0;
  if (whole >= 4 * kW) {
    Vec<T> chains[4] = {load(x), load(x + kW), load(x + 2 * kW), load(x + 3 * kW)};
    for (i = 4 * kW; i + 4 * kW <= whole; i += 4 * kW) {
      OPSMITH_UNROLL
      for (int j = 0; j < 4; ++j) chains[j] = Fold::add(chains[j], load(x + i + j * kW));
    }
    total = Fold::join(
        total, Fold::join(Fold::join(chains[0], chains[1]), Fold::join(chains[2], chains[3])));
  }
  for (; i < whole; i += kW) total = Fold::add(total, load(x + i));
  return total;
}

// Leaves the total of the i-th vector's lanes in lane i, for a fraction of the shuffles that each
// would take alone.
template <class Fold, int kCount, class V>
OPSMITH_INLINE V join_lanes_of_each(const V* totals) {
  if constexpr (kCount == 1) {
    return *totals;
  } else {
    const V a = join_lanes_of_each<Fold, kCount / 2>(totals);
    const V b = join_lanes_of_each<Fold, kCount / 2>(totals + kCount / 2);
    return Fold::join(every_other<0>(a, b), every_other<1>(a, b));
  }
}

template <class T>
void run_pooling(const RunPooling<T>& p, const Share& share) {
  constexpr Index kW = kLanes<T>;
  const WindowAxis a = p.window.w;
  const Divisor<T> divisor(is_mean(p.reduction) ? a.kernel : 1);
  with_max_or_sum<T>(p.reduction, [&](auto fold) {
    using Fold = decltype(fold);
    const T* plane = p.x + share.begin / a.windows * a.image;
    Index window = share.begin % a.windows;
    Vec<T> totals[kW] = {};
    for (Index unit = share.begin; unit < share.end; unit += kW) {
      const Index count = min(kW, share.end - unit);
      for (Index i = 0; i < count; ++i) {
        totals[i] = fold_run<Fold>(plane + window * a.stride, a.kernel);
        if (++window == a.windows) window = 0, plane += a.image;
      }
      store_up_to(p.y + unit, divisor.divide(join_lanes_of_each<Fold, kW>(totals)), count);
    }
  });
}

template <class T>
[[gnu::flatten]] void window_pooling(const WindowPooling<T>& p, const Share& share) {
  const Window& g = p.window;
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
  const Window& g = p.window;
  const Index pitch = p.channels, runs = ceil_div(pitch, kTogether);
  with_fold<T>(p.reduction, [&](auto fold) {
    using Fold = decltype(fold);
    using Total = typename Fold::Total;
    constexpr Index kW = kLanes<Total>;
    for (Index unit = share.begin; unit < share.end; ++unit) {
      const Index pixel = unit / runs, first = unit % runs * kTogether;
      const Index channels = min(kTogether, pitch - first);
      const T* x = p.x + pixel / window_count(g) * image_size(g) * pitch + first;
      const Box box(g, nth_window(g, pixel % window_count(g)), p.reduction);
      // In long rows, pixels with few channels are taken several abreast.
      const Index abreast = clamp(min(size(box.w) / 16, kTogether / pitch), 1, 32);
      const Index width = abreast * channels, vectors = ceil_div(width, kW);
      // Pixels are totalled in parts, so that a long sum does not drift.
      Vec<Total> totals[kTogether / kW], parts[kTogether / kW];
      const Vec<Total> start = splat<Total>(Fold::kStart);
      for (Index v = 0; v < vectors; ++v) totals[v] = parts[v] = start;
      Index pending = 0;
      const auto settle = [&] {
        for (Index v = 0; v < vectors; ++v) {
          totals[v] = Fold::join(totals[v], parts[v]);
          parts[v] = start;
        }
        pending = 0;
      };
      box.for_each_run(g, kTogether, [&](Range run) {
        for (Index at = run.begin; at < run.end; at += abreast) {
          const T* row = x + at * pitch;
          const Index count = min(abreast, run.end - at) * channels, whole = count / kW;
          for (Index v = 0; v < whole; ++v) {
            parts[v] = Fold::add(parts[v], load_as<Total>(row + v * kW, kW));
          }
          if (const Index lanes = count - whole * kW) {
            const Vec<Total> values = load_as<Total>(row + whole * kW, lanes);
            parts[whole] = Fold::add(parts[whole], blend(first_lanes<Total>(lanes), values, start));
          }
          if (++pending == 256) settle();
        }
      });
      settle();
      const Total* lanes = reinterpret_cast<const Total*>(totals);
      T* y = p.y + pixel * pitch + first;
      for (Index c = 0; c < channels; c += kW) {
        Vec<Total> total = totals[c / kW];
        for (Index at = channels + c; at < width; at += channels) {
          total = Fold::join(total, load_up_to(lanes + at, channels - c));
        }
        store_as(y + c, box.finish(total, p.lowest), channels - c);
      }
    }
  });
}

}  // namespace

OPSMITH_KERNEL(StencilPooling, stencil_pooling);
OPSMITH_KERNEL(RunPooling, run_pooling);
OPSMITH_KERNEL(WindowPooling, window_pooling);
OPSMITH_KERNEL(PixelPooling, pixel_pooling);

}  // namespace opsmith
