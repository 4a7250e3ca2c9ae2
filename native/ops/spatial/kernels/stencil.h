// Slides a small window over each plane of channels-first data: depthwise convolution and pooling.
#pragma once

#include "ops/common/kernels/copy.h"
#include "ops/common/kernels/prefetch.h"
#include "ops/spatial/kernels/window.h"
#include "runtime/share.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Stores totals as they are. A convolution has a Finisher in its place.
struct PlainStore {
  template <class V, int kCount, class Place>
  OPSMITH_INLINE void store_all(V (&totals)[kCount], Place place, Index lanes) const {
    OPSMITH_UNROLL
    for (int i = 0; i < kCount; ++i) store_up_to(place(i), totals[i], lanes);
  }
};

// The copy of a tile is laid out as [depth tap][image row][phase][pitch]. A phase holds every
// stride-th pixel, so each tap of a vector of windows is one load at a fixed offset.
template <class T>
class Stencil {
 public:
  // Windows that are consecutive in the output: whole rows, or a piece of one.
  struct Tile {
    Index plane;
    Point first;
    Index rows, width;
  };

  Stencil(const Window& g, const T* x, Index planes, char* scratch)
      : g_(g),
        x_(x),
        x_size_(planes * image_size(g)),
        width_(min(g.w.windows, kStencilWidth)),
        phases_(min(g.w.stride, span(g.w))),
        overhang_((span(g.w) - 1) / g.w.stride),
        pitch_(round_up(width_ + overhang_, kW)),
        row_pitch_(phases_ * pitch_) {
    constexpr Index kTileBytes = 16 << 10;
    const Index affordable = kTileBytes / sizeof(T) / (g.d.kernel * row_pitch_);
    const Index rows = max((affordable - span(g.h)) / g.h.stride + 1, kTogether);
    // Several rows only if they are whole, and if the copy is then still small.
    const bool tall = width_ == g.w.windows && image_rows(kTogether) <= 32 * affordable;
    rows_ = tall ? min(rows / kTogether * kTogether, g.h.windows) : 1;
    depth_pitch_ = image_rows(rows_) * row_pitch_;

    Arena arena(scratch);
    Column* column = columns_ = arena.take<Column>(g.d.kernel * g.w.kernel);
    for (Index d = 0; d < g.d.kernel; ++d) {
      for (Index w = 0, at = 0; w < g.w.kernel; ++w, at += g.w.dilate) {
        *column++ = {d * g.h.kernel * g.w.kernel + w,
                     d * depth_pitch_ + at % g.w.stride * pitch_ + at / g.w.stride};
      }
    }
    copy_ = arena.take<T>(g.d.kernel * depth_pitch_);
  }

  // Calls `visit(tile, offset of its output)` on tiles that cover the units.
  template <class Visit>
  void for_each_tile(Range units, Visit visit) const {
    const Index pieces = stencil_pieces(g_), rows_per_plane = g_.d.windows * g_.h.windows;
    // Dividing anew for each tile would take a tenth of a small plane's time.
    Index row = units.begin / pieces, plane = row / rows_per_plane;
    Point first{row % rows_per_plane / g_.h.windows, row % g_.h.windows,
                units.begin % pieces * kStencilWidth};
    for (Index unit = units.begin, rows; unit < units.end; unit += rows) {
      rows = min(min(rows_, g_.h.windows - first.h), units.end - unit);
      visit(Tile{plane, first, rows, min(width_, g_.w.windows - first.w)},
            row * g_.w.windows + first.w);
      if ((first.w += kStencilWidth) < g_.w.windows) continue;
      row += rows, first.h += rows - 1;
      next_window_row(g_, first);
      plane += first.d == 0 && first.h == 0;
    }
  }

  // Returns true if the tile surely holds no NaN.
  bool copy_in(const Tile& tile, Index plane, T padding) const {
    bool clean = true;
    const Index top = position(g_.h, tile.first.h, 0), rows = image_rows(tile.rows);
    for (Index tap = 0; tap < g_.d.kernel; ++tap) {
      const Index d = position(g_.d, tile.first.d, tap);
      const Range real = in_image(g_.d, d) ? inside(top, 1, g_.h.image, rows) : Range{0, 0};
      T* target = copy_ + tap * depth_pitch_;
      fill(target, real.begin * row_pitch_, padding);
      if (size(real)) {
        const Index row = (plane * g_.d.image + d) * g_.h.image + top + real.begin;
        clean &= copy_rows(tile, row * g_.w.image, size(real), padding,
                           target + real.begin * row_pitch_);
        uncopied_ = x_ + (row + size(real)) * g_.w.image;
      }
      fill(target + real.end * row_pitch_, (rows - real.end) * row_pitch_, padding);
    }
    return clean;
  }

  // Folds every window of the copied tile. `step_for(tap)` gives f(total, values) -> total.
  // All the variants take the taps in the same order, so the tiling does not show in the result.
  template <class StepFor, class Finish = PlainStore>
  void reduce(const Tile& tile, T start, StepFor step_for, T* y, const Finish& finish = {}) const {
    if (tile.rows < kTogether / 2) return reduce_along_rows(tile, start, step_for, y, finish);
    const WindowAxis& h = g_.h;
    if (h.dilate > 1 || h.kernel != 3 || h.stride > 2) {
      return reduce_down_columns<1, 1>(tile, start, step_for, y, finish);
    }
    h.stride == 1 ? reduce_down_columns<3, 1>(tile, start, step_for, y, finish)
                  : reduce_down_columns<3, 2>(tile, start, step_for, y, finish);
  }

  // Adds to totals[tap] the sum, over the copied tile's windows, of `y` times what the tap sees.
  [[gnu::flatten]] void correlate(const Tile& tile, const T* y, double* totals) const {
    constexpr int kTaps = 9;
    const Index taps = tap_count(g_), whole = tile.width / kW * kW;
    const Bits<T> tail = first_lanes<T>(tile.width - whole);
    const Column* column = columns_;
    for (Index first = 0, h = 0; first < taps; first += kTaps) {
      const Index count = min(kTaps, taps - first);
      Index offsets[kTaps] = {}, numbers[kTaps];
      for (Index i = 0; i < count; ++i) {
        offsets[i] = column->offset + h * g_.h.dilate * row_pitch_;
        numbers[i] = column->tap + h * g_.w.kernel;
        if (++h == g_.h.kernel) h = 0, ++column;
      }
      Vec<T> sums[kTaps] = {};
      for (Index row = 0; row < tile.rows; ++row) {
        const T *x = copy_ + row * g_.h.stride * row_pitch_, *factors = y + row * tile.width;
        const auto add = [&](Vec<T> factor, auto values) {
          OPSMITH_UNROLL
          for (int i = 0; i < kTaps; ++i) sums[i] = fma(factor, values(x + offsets[i]), sums[i]);
        };
        for (const T* end = x + whole; x != end; x += kW, factors += kW) {
          add(load(factors), [](const T* at) { return load(at); });
        }
        if (whole == tile.width) continue;
        add(load_first(factors, tile.width - whole),
            [&](const T* at) { return (Vec<T>)(bits_of(load(at)) & tail); });
      }
      OPSMITH_UNROLL
      for (int i = 0; i < kTaps; ++i) {
        if (i < count) totals[numbers[i]] += sum_of_lanes(sums[i])[0];
      }
    }
  }

 private:
  static constexpr Index kW = kLanes<T>;
  // Vectors of windows in flight, enough to hide the latency of a multiply-add.
  static constexpr int kTogether = 8;

  // The taps above one another: the top one's number, and its offset in the copy.
  struct Column {
    Index tap, offset;
  };

  Index image_rows(Index rows) const { return (rows - 1) * g_.h.stride + span(g_.h); }

  [[gnu::noinline, gnu::flatten]] bool copy_rows(const Tile& tile, Index offset, Index rows,
                                                 T padding, T* target) const {
    const Index left = position(g_.w, tile.first.w, 0), step = g_.w.stride, image = g_.w.image;
    const Index count = tile.width + overhang_, row_pitch = row_pitch_;
    const T* source = x_ + offset + left;
    const Index reach = offset + left + (rows - 1) * image + (round_up(count, kW) + 1) * step;
    if (step > 2 || offset + left < 0 || reach > x_size_) {
      for (Index row = 0; row < rows; ++row) {
        for (Index phase = 0; phase < phases_; ++phase) {
          gather_row(source + row * image + phase, step, inside(left + phase, step, image, count),
                     count, padding, target + row * row_pitch + phase * pitch_);
        }
      }
      return false;
    }
    // Away from the array's ends, whole vectors can be read and the padding blended over them.
    const Range even = step == 1 ? inside(left, 1, image, count) : inside(left, 2, image, count);
    const Range odd = inside(left + 1, 2, image, count);
    // These only carry a NaN along. From 0, tiny values could cancel to slow, subnormal sums.
    Vec<T> sum = splat<T>(1), second_sum = sum;
    for (Index i = 0; i < count; i += kW) {
      const auto lanes_of = [&](Range valid) {
        return first_lanes<T>(clamp(valid.end - i, 0, kW)) &
               ~first_lanes<T>(clamp(valid.begin - i, 0, kW));
      };
      const Bits<T> even_lanes = lanes_of(even), odd_lanes = lanes_of(odd);
      const Vec<T> outside = splat(padding);
      const T* from = source + i * step;
      T* to = target + i;
      const Index odd_phase = phases_ > 1 ? pitch_ : 0;
      const auto for_each_row = [&](auto copy) {
#pragma GCC unroll 2
        for (Index row = 0; row < rows; ++row, from += image, to += row_pitch) {
          copy(load(from));
        }
      };
      if (step == 1) {
        for_each_row([&](Vec<T> a) {
          sum += a;
          store(to, blend(even_lanes, a, outside));
        });
      } else {
        for_each_row([&](Vec<T> a) {
          const Vec<T> b = load(from + kW);
          sum += a;
          second_sum += b;
          // With a single phase, the even one overwrites the odd.
          store(to + odd_phase, blend(odd_lanes, every_other<1>(a, b), outside));
          store(to, blend(even_lanes, every_other<0>(a, b), outside));
        });
      }
    }
    sum += second_sum;
    return !any(sum != sum);
  }

  // Folds kCount vectors of windows that lie `apart` in the copy. kShared taps above one another
  // are taken together, so that a row is loaded once for all the windows that hold it; windows
  // must then be kStride rows apart.
  template <int kCount, int kShared, int kStride, class StepFor>
  OPSMITH_INLINE void fold(const T* source, Index apart, T start, StepFor step_for,
                           Vec<T> (&totals)[kCount]) const {
    const Index across = g_.w.kernel, down = g_.h.kernel, tap_pitch = g_.h.dilate * row_pitch_;
    OPSMITH_UNROLL
    for (int i = 0; i < kCount; ++i) totals[i] = splat(start);
    for (const Column *column = columns_, *end = column + g_.d.kernel * across; column != end;
         ++column) {
      for (Index h = 0; h < (kShared > 1 ? 1 : down); ++h) {
        const auto step = [&](int k) { return step_for(column->tap + (h + k) * across); };
        const decltype(step(0)) steps[] = {step(0), step(kShared / 2), step(kShared - 1)};
        static_assert(kShared == 1 || kShared == 3);
        const T* at = source + column->offset + h * tap_pitch;
        OPSMITH_UNROLL
        for (int row = 0; row < (kCount - 1) * kStride + kShared; ++row, at += apart / kStride) {
          const Vec<T> values = load(at);
          asm("" : "+r"(at));  // One running pointer, not a spilled one for each row.
          OPSMITH_UNROLL
          for (int k = 0; k < kShared; ++k) {
            const int i = (row - k) / kStride;
            if (row >= k && (row - k) % kStride == 0 && i < kCount) {
              totals[i] = steps[k](totals[i], values);
            }
          }
        }
      }
    }
  }

  template <int kShared, int kStride, class StepFor, class Finish>
  [[gnu::noinline, gnu::flatten]] void reduce_down_columns(const Tile& tile, T start,
                                                           StepFor step_for, T* y,
                                                           const Finish& given) const {
    const Finish finish = given;  // A copy, which no store can change.
    const Index apart = g_.h.stride * row_pitch_, width = tile.width;
    const char* upcoming = reinterpret_cast<const char*>(uncopied_);
    const auto reduce_rows = [&](auto& totals, Index row) {
      constexpr int kCount = sizeof totals / sizeof(Vec<T>);
      for (Index next = 0; next < width; next += kW) {
        // A last vector that overlaps the one before it is quicker than a partial one.
        const Index w = max(min(next, width - kW), 0);
        fold<kCount, kShared, kStride>(copy_ + row * apart + w, apart, start, step_for, totals);
        T* first = y + row * width + w;
        Index step = width;
        asm("" : "+r"(first), "+r"(step));  // Or each row's address would be kept, on the stack.
        const auto place = [=](int i) { return first + i * step; };
        // Memory is otherwise idle until the next tile's copy, which would wait for it.
        OPSMITH_UNROLL
        for (int i = 0; i < kCount * kStride * kStride * kVectorBytes; i += 64)
          prefetch_far(upcoming + i);
        upcoming += kCount * kStride * kStride * min(width, kW) * sizeof(T);
        width < kW ? finish.store_all(totals, place, min(width, kW - 1))
                   : finish.store_all(totals, place, kW);
      }
    };
    Vec<T> whole[kTogether], half[kTogether / 2];
    Index row = 0;
    for (; row + kTogether <= tile.rows; row += kTogether) reduce_rows(whole, row);
    for (; row < tile.rows; row += kTogether / 2) {
      reduce_rows(half, min(row, tile.rows - kTogether / 2));
    }
  }

  template <class StepFor, class Finish>
  [[gnu::noinline, gnu::flatten]] void reduce_along_rows(const Tile& tile, T start,
                                                         StepFor step_for, T* y,
                                                         const Finish& given) const {
    const Finish finish = given;  // A copy, which no store can change.
    for (Index row = 0; row < tile.rows; ++row, y += tile.width) {
      const T* source = copy_ + row * g_.h.stride * row_pitch_;
      Index w = 0;
      for (Vec<T> totals[kTogether]; w + kTogether * kW <= tile.width; w += kTogether * kW) {
        fold<kTogether, 1, 1>(source + w, kW, start, step_for, totals);
        finish.store_all(totals, [=](int i) { return y + w + i * kW; }, kW);
      }
      for (Vec<T> total[1]; w < tile.width; w += kW) {
        fold<1, 1, 1>(source + w, kW, start, step_for, total);
        finish.store_all(total, [=](int) { return y + w; }, tile.width - w);
      }
    }
  }

  const Window g_;
  const T* const x_;
  const Index x_size_, width_, phases_, overhang_, pitch_, row_pitch_;
  Index rows_, depth_pitch_;
  Column* columns_;
  T* copy_;
  mutable const T* uncopied_ = x_;  // What follows the rows that were copied last.
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
