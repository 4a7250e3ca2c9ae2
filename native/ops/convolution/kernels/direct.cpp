// Convolution and deconvolution with a filter per vector lane. The product reads each pixel where
// it lies, through tables of offsets, so no patch is built and neither the layout, the stride nor
// the size of an image matters. The price is a transposed copy of the weights for each box.
#include "ops/convolution/kernels/direct_unit.h"

namespace opsmith {
namespace {

constexpr Index kWidth = kDirectFilters;

template <class T>
void direct_convolution(const DirectConvolution<T>& p, const Share& share) {
  constexpr Index kDepth = 1536 / sizeof(T), kTogether = 16 * kMR;
  const Window& g = p.window;
  const Index depth = p.channels * tap_count(g), step = even_block(depth, kDepth);
  const Grid in = grid_of(all_pixels(p.batch, g), p.groups * p.channels, p.channels_last);
  Arena arena(share.scratch);
  T* weights = arena.take<T>(step * panel_stride<T>(kWidth));
  Index *rows = arena.take<Index>(kDirectBox), *columns = arena.take<Index>(step);
  T *sums = arena.take<T>(kDirectBox * kWidth), *padded = arena.take<T>(0);

  for (Index number = share.begin; number < share.end; ++number) {
    const Unit<T> unit(p, number);
    if (size(unit.filters) == 0) continue;
    const Box seen = pixels_under(g, unit.box);
    const Index count = volume(unit.box);
    const T* x = p.x + unit.group * p.channels * in.channel;
    Grid grid = in;
    if (!is_within(seen, in.box)) {
      grid = grid_of(seen, p.channels, p.channels_last);
      copy_padded(x, in, padded, grid, p.channels, p.channels_last);
      x = padded;
    }
    locate_windows(g, unit.box, grid, rows);

    for (Index f = unit.filters.begin; f < unit.filters.end; f += kWidth) {
      const Index width = min(kWidth, unit.filters.end - f), filter = unit.group * p.filters + f;
      const Index padded_width = round_up(width, kLanes<T>), stride = panel_stride<T>(width);
      for (Index k = 0; k < depth; k += step) {
        const Index length = min(step, depth - k);
        const T* const weight = p.weight + filter * depth + k;
        transpose(weight, depth, width, length, weights, stride, true);
        locate_weights(g, p.channels, p.channels_last, grid, {k, k + length}, columns);
        IndexedGemm<T> product{
            {count, width, length, x, 0, weights, stride, unit.y + f, unit.out.w, k > 0},
            rows,
            columns};
        const bool is_last = k + length == depth;
        product.upcoming = is_last ? Upcoming<T>{weight - k + width * depth, depth,
                                                 min(kWidth, p.filters - f - width)}
                                   : Upcoming<T>{weight + length, depth, width};
        if (p.channels_last && is_last && f + width == p.filters) {
          // After the last weights, this group's share of the next box's pixels.
          const Box real = overlap(seen, in.box);
          const Index part = volume(real) * p.channels;
          const Index next = part ? flat_range(real, in.box).end * in.w + unit.group * part : 0;
          product.upcoming = {p.x + next, length, min(part, p.batch * in.n - next) / length};
        }
        if (p.channels_last && is_last) product.epilogue = from_filter(unit.epilogue, f);
        if (!p.channels_last) product.c = sums, product.c_stride = product.n = padded_width;
        if (p.channels_last || !is_last) {
          multiply_indexed(product);
        } else {
          // A few positions at a time, so that their sums are still in the cache.
          for (Index i = 0; i < count; i += kTogether) {
            product.m = min(kTogether, count - i);
            product.a_rows = rows + i;
            product.c = k ? sums + i * padded_width : sums;
            if (i || !k) product.upcoming = {unit.output(f, i), unit.out.channel, width};
            multiply_indexed(product);
            unit.write_planes(product.c, padded_width, {i, i + product.m}, f, width);
          }
        }
        if ((k || f > unit.filters.begin) && cancelled()) return;
      }
    }
  }
}

// Each tap adds a product into the box of outputs, from just the inputs that reach it.
template <class T>
class TapAdder {
 public:
  TapAdder(const EachTap<T>& p, Arena arena)
      : p_(p),
        g_(p.window),
        taps_(tap_count(g_)),
        // Channels-first weights have their taps innermost, so several are transposed together.
        tap_step_(even_block(taps_, p.joins_taps      ? kWidth / p.filters
                                    : p.channels_last ? 1
                                                      : 16)),
        step_(even_block(p.channels, step_bytes() / sizeof(T))),
        stride_(panel_stride<T>(min(kWidth, p.filters))),
        tap_stride_(padded_stride<T>(step_ * stride_)),
        in_(grid_of(p.transposed ? all_windows(p.batch, g_) : all_pixels(p.batch, g_),
                    p.groups * p.channels, p.channels_last)),
        weights_(arena.take<T>(max(tap_step_ * tap_stride_, step_ * kWidth))),
        sums_(arena.take<T>(kDeconvolutionBox * stride_)),
        columns_(arena.take<Index>(step_)),
        outputs_(arena.take<Index>(kDeconvolutionBox)),
        inputs_(arena.take<Index>(kMostJoinedInputs)),
        products_(arena.take<T>(kMostJoinedInputs * kWidth)) {
    for (Index c = 0; c < step_; ++c) columns_[c] = c * in_.channel;
  }

  bool run(const Unit<T>& unit, Range filters) const {
    const Index count = volume(unit.box), width = size(filters);
    fill<T>(sums_, count * stride_, 0);
    const Index end = (unit.group + 1) * p_.channels;
    for (Index c = end - p_.channels; c < end; c += step_) {
      for (Index t = 0; t < taps_; t += tap_step_) {
        const Range channels{c, min(c + step_, end)}, taps{t, min(t + tap_step_, taps_)};
        p_.joins_taps ? add_joined(unit.box, channels, taps)
                      : add_each(unit, channels, taps, filters);
        if (cancelled()) return false;
      }
    }
    if (p_.channels_last) {
      unit.write_pixels(sums_, stride_, filters.begin, width);
      return true;
    }
    // So few planes at a time that the hardware can fetch them all ahead.
    constexpr Index kPlanes = 16;
    for (Index f = 0; f < width; f += kPlanes) {
      unit.write_planes(sums_ + f, stride_, {0, count}, filters.begin + f, min(kPlanes, width - f));
    }
    return true;
  }

 private:
  // Of the channels in one product. From planes, each takes a line of the L1 cache beside its
  // weights.
  Index step_bytes() const {
    if (tap_step_ <= 4) return 1024;
    return p_.channels_last || p_.filters <= kWidth / 2 ? 512 : 256;
  }

  // Calls `visit(offset in from, offset in sums_)` for each input that the tap puts in the box.
  template <class Visit>
  void for_each_pair(const Box& box, Index number, const Grid& from, Visit visit) const {
    const Point tap = nth_tap(g_, number);
    const bool transposed = p_.transposed;
    const Box windows = transposed ? windows_reaching(g_, box, tap)
                                   : overlap(box, windows_reaching(g_, from.box, tap));
    const Grid to = grid_of(box, stride_, true);
    const Index count = size(windows.w), step = min(g_.w.stride, g_.w.image);
    const Index input_step = (transposed ? 1 : step) * from.w,
                output_step = (transposed ? step : 1) * stride_;
    for_each_row(windows, [&](Index n, Point window) {
      const Point pixel = point_under(g_, window, tap);
      const Index input = offset(from, n, transposed ? window : pixel),
                  output = offset(to, n, transposed ? pixel : window);
      for (Index i = 0; i < count; ++i) visit(input + i * input_step, output + i * output_step);
    });
  }

  // Fills weights_, which is [tap][channel][filter].
  void read_weights(Index group, Range channels, Range taps, Range filters) const {
    const Index width = size(filters), first_channel = channels.begin - group * p_.channels;
    const Steps steps(p_.transposed ? p_.filters : p_.channels, taps_, p_.channels_last);
    const Index channel_step = p_.transposed ? steps.image : steps.channel;
    const Index filter_step = p_.transposed ? steps.channel : steps.image;
    const T* weight = p_.weight + group * p_.channels * p_.filters * taps_ +
                      first_channel * channel_step + filters.begin * filter_step +
                      taps.begin * steps.pixel;
    if (channel_step == 1 && size(taps) == 1) {
      return transpose(weight, filter_step, width, size(channels), weights_, stride_, true);
    }
    for (Index c = 0; c < size(channels); ++c, weight += channel_step) {
      if (p_.channels_last) {
        gather_row<T>(weight, 1, {0, width}, width, 0, weights_ + c * stride_);
      } else {
        transpose(weight, filter_step, width, size(taps), weights_ + c * stride_, tap_stride_,
                  true);
      }
    }
  }

  void add_each(const Unit<T>& unit, Range channels, Range taps, Range filters) const {
    const Index width = size(filters);
    read_weights(unit.group, channels, taps, filters);
    for (Index i = 0; i < size(taps); ++i) {
      Index pairs = 0;
      for_each_pair(unit.box, taps.begin + i, in_, [&](Index input, Index output) {
        inputs_[pairs] = input;
        outputs_[pairs++] = output;
      });
      multiply_indexed<T>(
          {{pairs, round_up(width, kLanes<T>), size(channels), p_.x + channels.begin * in_.channel,
            0, weights_ + i * tap_stride_, stride_, sums_, 0, true},
           inputs_,
           columns_,
           outputs_,
           p_.channels_last});
    }
  }

  // One product for all of these taps' filters, which lie side by side in channels-last weights.
  void add_joined(const Box& box, Range channels, Range taps) const {
    const Index width = size(taps) * p_.filters, stride = round_up(width, kLanes<T>);
    for (Index c = 0; c < size(channels); ++c) {
      gather_row<T>(p_.weight + ((channels.begin + c) * taps_ + taps.begin) * p_.filters, 1,
                    {0, width}, width, 0, weights_ + c * stride);
    }
    const Grid from = grid_of(windows_over(g_, box), stride, true);
    locate_windows(Window{}, from.box, in_, inputs_);
    multiply_indexed<T>({{volume(from.box), stride, size(channels), p_.x + channels.begin, 0,
                          weights_, stride, products_, stride},
                         inputs_,
                         columns_});
    for (Index i = 0; i < size(taps); ++i) {
      // The lanes past the filters take what follows them, and are never written out.
      const T* products = products_ + i * p_.filters;
      for_each_pair(box, taps.begin + i, from, [products, sums = sums_](Index input, Index output) {
        store(sums + output, load(sums + output) + load(products + input));
      });
    }
  }

  const EachTap<T>& p_;
  const Window g_;
  const Index taps_, tap_step_, step_, stride_, tap_stride_;
  const Grid in_;
  T *const weights_, *const sums_;
  Index *const columns_, *const outputs_, *const inputs_;
  T* const products_;
};

template <class T>
void each_tap(const EachTap<T>& p, const Share& share) {
  const TapAdder<T> adder(p, Arena(share.scratch));
  for (Index number = share.begin; number < share.end; ++number) {
    const Unit<T> unit(p, number);
    for (Index f = unit.filters.begin; f < unit.filters.end; f += kWidth) {
      if (!adder.run(unit, {f, min(f + kWidth, unit.filters.end)})) return;
    }
  }
}

}  // namespace

OPSMITH_KERNEL(DirectConvolution, direct_convolution);
OPSMITH_KERNEL(EachTap, each_tap);

}  // namespace opsmith
