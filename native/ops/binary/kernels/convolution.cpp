// Gathers patches of nibbles straight into the panel. The padding is absent nibbles, which differ
// from no weight, so a window's result is its bits inside the image less twice those that differ.
#include "ops/binary/kernels/tile.h"
#include "ops/common/kernels/copy.h"

namespace opsmith {
namespace {

// Adjacent columns of the panel that one tap reads from one row of the image.
struct Run {
  Index column, count, pixel;
};

class Patches {
 public:
  Patches(const Window& window, Range windows) : g_(window), windows_(windows) {}

  // Returns how many runs the tap has inside the image.
  Index find_runs(Index tap, Run* runs) const {
    const Index kw = tap % g_.w.kernel, kh = tap / g_.w.kernel % g_.h.kernel;
    const Index kd = tap / g_.w.kernel / g_.h.kernel;
    Index found = 0;
    for (Index at = windows_.begin; at < windows_.end;) {
      const Index row = at / g_.w.windows, column = at % g_.w.windows;
      const Index count = min(g_.w.windows - column, windows_.end - at);
      const Index d = position(g_.d, row / g_.h.windows, kd),
                  h = position(g_.h, row % g_.h.windows, kh);
      const Index w = position(g_.w, column, kw);
      const Range valid = inside(w, g_.w.stride, g_.w.image, count);
      if (in_image(g_.d, d) && in_image(g_.h, h) && size(valid) > 0) {
        runs[found++] = {at - windows_.begin + valid.begin, size(valid),
                         (d * g_.h.image + h) * g_.w.image + w + valid.begin * g_.w.stride};
      }
      at += count;
    }
    return found;
  }

 private:
  const Window& g_;
  const Range windows_;
};

// One step of the panel for each plane. Stores overshoot into the next run or step, which follows.
void gather_tap(const Byte* plane, Index planes, Index pixels, Index stride, const Run* runs,
                Index run_count, Byte* step) {
  for (; planes > 0; --planes, plane += pixels, step += kPanel) {
    for (const Run* run = runs; run != runs + run_count; ++run) {
      const Byte* const source = plane + run->pixel;
      Byte* const target = step + run->column;
      const Index count = run->count;
      if (stride > 2) {
        for (Index i = 0; i < count; ++i) target[i] = source[i * stride];
        continue;
      }
      for (Index i = 0; i < count; i += kVectorBytes) {
        store(target + i, stride == 1 ? load(source + i)
                                      : every_other<0>(load(source + 2 * i),
                                                       load(source + 2 * i + kVectorBytes)));
      }
    }
  }
}

// Apart from the gathering, whose narrow stores these loads would wait for.
void mark_padding(Byte* step, Index steps, const Byte* is_inside) {
  for (; steps > 0; --steps, step += kPanel) {
    OPSMITH_UNROLL
    for (Index i = 0; i < kPanel; i += kVectorBytes) {
      store(step + i, load(is_inside + i) ? load(step + i) : splat(kAbsentNibble));
    }
  }
}

template <class Sum>
bool convolve_panel(const BitConvolution& p, Index image_and_group, Range filters, Range windows,
                    char* scratch) {
  Arena arena(scratch);
  Sum* const sums = arena.take<Sum>(kMaxBitRows * kPanel);
  Byte* const panel = arena.take<Byte>((kSegment + 3) * kPanel);
  Run* const runs = arena.take<Run>(kPanel);
  alignas(64) std::int32_t bits_inside[kPanel] = {};

  const Window& g = p.window;
  const Patches patches(g, windows);
  const Index nibbles = 2 * ceil_div(p.channels, 8), bytes = tap_count(g) * nibbles / 2;
  const Index pixels = image_size(g);
  const Byte* const planes = p.planes + image_and_group * nibbles * pixels;
  const auto fill = [&](Range steps) {
    for (Index step = steps.begin; step < steps.end;) {
      const Index plane = step % nibbles, count = min(nibbles - plane, steps.end - step);
      const Index run_count = patches.find_runs(step / nibbles, runs);
      alignas(64) Byte is_inside[kPanel] = {};
      for (const Run* run = runs; run != runs + run_count; ++run) {
        __builtin_memset(is_inside + run->column, 1, run->count);
      }
      const std::int32_t channels = plane == 0 ? p.channels : 0;
      for (Index i = 0; i < kPanel; ++i) bits_inside[i] += is_inside[i] * channels;
      Byte* const target = panel + (step - steps.begin) * kPanel;
      gather_tap(planes + plane * pixels, count, pixels, g.w.stride, runs, run_count, target);
      mark_padding(target, count, is_inside);
      step += count;
    }
  };
  const Index group = image_and_group % p.groups;
  const Byte* const pairs =
      p.pairs + (group * ceil_div(p.filters, 2) + filters.begin / 2) * pair_stride(bytes);
  if (!count_panel<false>(pairs, size(filters), bytes, size(windows), panel, sums, fill))
    return false;

  for (Index filter = filters.begin; filter < filters.end; ++filter) {
    const Index channel = group * p.filters + filter;
    const auto convert = [scale = p.scale, bias = p.bias, channel](Vec<std::int32_t> exact, Index) {
      if (!scale && !bias) return (Vec<float>)exact;
      Vec<float> value = __builtin_convertvector(exact, Vec<float>);
      if (scale) value *= scale[channel];
      if (bias) value += bias[channel];
      return value;
    };
    float* const result = static_cast<float*>(p.result) +
                          (image_and_group * p.filters + filter) * window_count(g) + windows.begin;
    finish_row(
        sums + (filter - filters.begin) * kPanel, size(windows),
        [&](Index i) { return load(bits_inside + i); }, -2, result, convert);
  }
  return true;
}

void convolve(const BitConvolution& p, const Share& share) {
  const Index windows = window_count(p.window), across = ceil_div(windows, kBitColumns);
  const Index down = ceil_div(p.filters, p.unit_filters);
  const auto panel = with_sum_type(tap_count(p.window) * ceil_div(p.channels, 8),
                                   [](auto zero) { return &convolve_panel<decltype(zero)>; });
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index filter = unit / across % down * p.unit_filters;
    const Range filters{filter, min(filter + p.unit_filters, p.filters)};
    const Index end = min((unit % across + 1) * kBitColumns, windows);
    for (Index first = unit % across * kBitColumns; first < end; first += kPanel) {
      const Range run{first, min(first + kPanel, end)};
      if (!panel(p, unit / across / down, filters, run, share.scratch)) return;
    }
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(BitConvolution, convolve);

}  // namespace opsmith
