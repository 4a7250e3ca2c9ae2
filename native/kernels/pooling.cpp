#include "kernels/pooling.h"

#include "kernels/pooling_box.h"
#include "kernels/stencil.h"

namespace opsmith {
namespace {

// A fold has a neutral `kStart`, `add` for a value and `join` for two totals. Windows of any size
// are totalled in `Total`: double for sums, which would otherwise stall.
template <class T>
struct Max {
  using Total = T;
  static constexpr T kStart = -kInfinity<T>;

  // larger() keeps a NaN that is already in the total, and a mask of ones is itself a NaN.
  template <class V>
  static V add(V total, V x) {
    return (V)(bits_of(larger(x, total)) | (x != x));
  }
  template <class V>
  static V join(V a, V b) {
    return add(a, b);
  }
};

template <class T, int kPower>
struct Sum {
  using Total = double;
  static constexpr T kStart = 0;

  template <class V>
  static V add(V total, V x) {
    return kPower == 1 ? total + x : fma(kPower == 2 ? x : x * x, x, total);
  }
  template <class V>
  static V join(V a, V b) {
    return a + b;
  }
};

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
  p.reduction == Reduction::kMax ? pool(Max<T>{}) : pool(Sum<T, 1>{});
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
      const Index width = min(kTogether, pitch - first), vectors = ceil_div(width, kW);
      const T* x = p.x + pixel / window_count(g) * image_size(g) * pitch + first;
      const Box box(g, nth_window(g, pixel % window_count(g)), p.reduction);
      // Pixels are totalled in parts, so that a long sum does not drift.
      Vec<Total> totals[kTogether / kW], parts[kTogether / kW];
      const Vec<Total> start = splat<Total>(Fold::kStart);
      for (Index v = 0; v < vectors; ++v) totals[v] = parts[v] = start;
      const Index whole = width / kW;
      Index pending = 0;
      const auto settle = [&] {
        for (Index v = 0; v < vectors; ++v) {
          totals[v] = Fold::join(totals[v], parts[v]);
          parts[v] = start;
        }
        pending = 0;
      };
      box.for_each_run(g, kTogether, [&](Range run) {
        for (const T* row = x + run.begin * pitch; row != x + run.end * pitch; row += pitch) {
          const auto add = [&](Index v, Index lanes) {
            parts[v] = Fold::add(parts[v], load_as<Total>(row + v * kW, lanes));
          };
          for (Index v = 0; v < whole; ++v) add(v, kW);
          if (whole < vectors) add(whole, width - whole * kW);
          if (++pending == 256) settle();
        }
      });
      settle();
      T* y = p.y + pixel * pitch + first;
      for (Index v = 0; v < vectors; ++v) {
        store_as(y + v * kW, box.finish(totals[v], p.lowest), width - v * kW);
      }
    }
  });
}

}  // namespace

OPSMITH_KERNEL(StencilPooling, stencil_pooling);
OPSMITH_KERNEL(WindowPooling, window_pooling);
OPSMITH_KERNEL(PixelPooling, pixel_pooling);

}  // namespace opsmith
