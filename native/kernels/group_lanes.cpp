// Convolution and deconvolution with a group per vector lane, for many groups of few filters.
// A box of pixels is copied into vectors, whatever the layout, and so are the results copied out.
#include "kernels/convolution.h"
#include "kernels/copy.h"
#include "kernels/patch.h"
#include "kernels/prefetch.h"

namespace opsmith {
namespace {

constexpr int kTogether = 8;  // Enough sums to hide the latency of a multiply-add.

// The groups that share a vector, in an array with `channels` in each group.
template <class T>
struct Lanes {
  using V = Vec<T>;
  static constexpr Index kW = kLanes<T>;

  Grid grid;
  Index first, count, channels;

  // Whether a pixel's lanes lie side by side, and the pixels evenly apart.
  bool is_whole_vector() const { return grid.w > 1 && channels == 1 && count == kW; }

  Index at(Index n, Point point) const {
    return first * channels * grid.channel + offset(grid, n, point);
  }

  // Reads consecutive positions of each channel into runs that lie `apart`.
  void read(const T* source, Index positions, V* target, Index apart) const {
    const Index step = grid.w, lanes = count;
    if (step == 1) {
      for (Index c = 0; c < channels; ++c, source += grid.channel, target += apart) {
        transpose(source, channels * grid.channel, lanes, positions, values(target), kW, true);
      }
    } else if (channels == 1) {
      for (Index i = 0; i < positions; ++i) target[i] = load_up_to(source + i * step, lanes);
    } else {
      for (Index i = 0; i < positions; ++i) {
        prefetch_rows(source + (i + 4) * step, 0, 1, lanes * channels);
        transpose(source + i * step, channels, lanes, channels, values(target + i), apart * kW,
                  true);
      }
    }
  }

  // The reverse.
  void write(V* source, Index apart, Index positions, T* target) const {
    const Index step = grid.w, lanes = count;
    if (step == 1) {
      for (Index c = 0; c < channels; ++c, source += apart, target += grid.channel) {
        prefetch_rows(target, channels * grid.channel, lanes, min(positions, 256));
        transpose(values(source), kW, positions, lanes, target, channels * grid.channel);
      }
    } else if (channels == 1) {
      for (Index i = 0; i < positions; ++i, target += step) {
        prefetch(target + kTogether * step + kW - 1);
        store_up_to(target, source[i], lanes);
      }
    } else {
      for (Index i = 0; i < positions; ++i) {
        prefetch_rows(target + (i + 4) * step, 0, 1, lanes * channels);
        transpose(values(source + i), apart * kW, channels, lanes, target + i * step, channels);
      }
    }
  }

  // Fills the part of `to` that the array has. `spare` is twice as large as all of `to`.
  void read_box(const T* array, const Grid& to, V* target, V* spare) const {
    Box real = overlap(grid.box, to.box);
    if (volume(real) == 0) return;
    const Index width = size(real.w), pitch = size(grid.box.w);
    // Short rows would waste most of a transposed square, so they go together.
    const Index rows = grid.w == 1 && pitch <= size(to.box.w) + 1 ? size(real.h) : 1;
    const Index run = (rows - 1) * pitch + width;
    if (rows > 1) real.h.end = real.h.begin + 1;
    for_each_row(real, [&](Index n, Point point) {
      V* const first_row = target + offset(to, n, point);
      if (rows == 1) return read(array + at(n, point), width, first_row, to.channel);
      read(array + at(n, point), run, spare, run);
      for (Index c = 0; c < channels; ++c) {
        V* row = first_row + c * to.channel;
        for (const V *from = spare + c * run, *end = from + run; from < end;
             from += pitch, row += to.h) {
          for (Index i = 0; i < width; ++i) {
            row[i] = from[i];
            asm("");  // Not a call of memcpy.
          }
        }
      }
    });
  }

  // `source` is (channels, the box's positions).
  void write_box(V* source, const Box& box, T* array) const {
    const Index each = volume(box) / size(box.n);
    for (Index n = box.n.begin; n < box.n.end; ++n, source += each) {
      write(source, volume(box), each, array + at(n, corner(box)));
    }
  }

  static T* values(V* vectors) { return reinterpret_cast<T*>(vectors); }
};

// Calls `begin(box)` on each of the share's boxes, then `visit(box, input, output)` on each
// vector of its groups, once `weights` holds theirs as (`major`, the other count, taps). That has
// room for twice as many.
template <class T, class Begin, class Visit>
void for_each_vector(const GroupLanes<T>& p, const Share& share, const Box& inputs, Index major,
                     Vec<T>* weights, Begin begin, Visit visit) {
  const Index runs = ceil_div(p.groups, p.kGroupsTogether);
  const Index taps = tap_count(p.window), each = p.channels * p.filters * taps;
  const Index minor = p.channels * p.filters / major;
  Vec<T>* const stored = p.channels_last && minor > 1 ? weights + each : weights;
  const Grid in = grid_of(inputs, p.groups * p.channels, p.channels_last);
  const Grid out = grid_of(p.boxes.whole, p.groups * p.filters, p.channels_last);
  for (Index unit = share.begin; unit < share.end;) {
    const Box box = nth_box(p.boxes, unit / runs);
    const Index units = min(runs - unit % runs, share.end - unit);
    const Index end = min((unit % runs + units) * p.kGroupsTogether, p.groups);
    begin(box);
    for (Index first = unit % runs * p.kGroupsTogether; first < end; first += kLanes<T>) {
      const Index count = min(kLanes<T>, end - first);
      transpose(p.weight + first * each, each, count, each, Lanes<T>::values(stored), kLanes<T>,
                true);
      for (Index i = 0; stored != weights && i < major * minor; ++i) {
        const Vec<T>* from = stored + i / minor * minor * taps + i % minor;
        for (Index t = 0; t < taps; ++t) weights[i * taps + t] = from[t * minor];
      }
      visit(box, Lanes<T>{in, first, count, p.channels}, Lanes<T>{out, first, count, p.filters});
    }
    unit += units;
  }
}

template <class T>
Vec<T> bias_of(const Convolution<T>& p, const Lanes<T>& lanes, Index filter) {
  Vec<T> bias{};
  for (Index i = 0; p.bias && i < lanes.count; ++i) {
    bias[i] = p.bias[(lanes.first + i) * p.filters + filter];
  }
  return bias;
}

// In channels-last data a vector of groups takes a little of every pixel, which the hardware does
// not foresee. So the next vector's part is fetched at the pace that this one is computed.
struct NextVector {
  const char* input;
  Index step, pixels;  // The last for each kTogether windows.

  OPSMITH_INLINE void fetch() {
    for (Index i = 0; i < pixels; ++i, input += step) prefetch_far(input);
  }
};

// The windows of a box, and the weights of a filter.
template <class T>
struct Slide {
  const Vec<T>* pixels;
  const Index* windows;  // Padded to a multiple of kTogether.
  Index count, width;
  const Vec<T>* weights;
  const Index* offsets;  // In bytes.
  Index depth;
};

// Sums the windows into vectors that lie `step` apart. With kRun > 1, neighbouring windows and
// each kRun weights are a pixel apart, so a pixel is loaded once for all that use it.
template <int kRun, class T>
[[gnu::noinline]] void slide(const Slide<T>& s, Vec<T> bias, T* sums, Index step, NextVector next) {
  using V = Vec<T>;
  constexpr int kCorners = kRun > 1 ? 1 : kTogether;
  const Index width = kRun > 1 ? s.width : s.count;
  for (Index first = 0, left = width, count; first < s.count; first += count) {
    count = min(left, kTogether);
    left = left > count ? left - count : width;
    next.fetch();
    for (Index i = 0; next.pixels && i < count; ++i) {
      prefetch(sums + i * step + kLanes<T> - 1);
      prefetch_far(sums + i * step + 2 * kLanes<T> - 1);
    }
    const char* corners[kCorners];
    OPSMITH_UNROLL
    for (int i = 0; i < kCorners; ++i) {
      corners[i] = reinterpret_cast<const char*>(s.pixels + s.windows[first + i]);
      asm("" : "+r"(corners[i]));
    }
    V totals[kTogether];
    OPSMITH_UNROLL
    for (int i = 0; i < kTogether; ++i) totals[i] = bias;
    const V* weight = s.weights;
    for (const Index *at = s.offsets, *end = at + s.depth; at != end; at += kRun, weight += kRun) {
      V weights[kRun];
      OPSMITH_UNROLL
      for (int r = 0; r < kRun; ++r) weights[r] = weight[r];
      OPSMITH_UNROLL
      for (int j = 0; j < kTogether + kRun - 1; ++j) {
        const V pixel = reinterpret_cast<const V*>(corners[j % kCorners] + *at)[kRun > 1 ? j : 0];
        OPSMITH_UNROLL
        for (int r = 0; r < kRun; ++r) {
          if (j >= r && j - r < kTogether) totals[j - r] = fma(weights[r], pixel, totals[j - r]);
        }
      }
    }
    OPSMITH_UNROLL
    for (int i = 0; i < kTogether; ++i) {
      if (i < count) store(sums, totals[i]), sums += step;
    }
  }
}

template <class T>
auto slide_for(const WindowAxis& w) {
  const bool has_runs = w.stride == 1 && w.dilate == 1 && w.windows > kTogether / 2;
  const Index taps = has_runs ? w.kernel : 1;
  return taps % 7 == 0   ? slide<7, T>
         : taps % 5 == 0 ? slide<5, T>
         : taps % 3 == 0 ? slide<3, T>
                         : slide<1, T>;
}

template <class T>
void lane_convolution(const LaneConvolution<T>& p, const Share& share) {
  using V = Vec<T>;
  const Window& g = p.window;
  const Index taps = tap_count(g), depth = p.channels * taps;
  const Box whole = all_pixels(p.batch, g), largest = nth_box(p.boxes, 0);
  Arena arena(share.scratch);
  V *weights = arena.take<V>(2 * p.filters * depth),
    *sums = arena.take<V>(p.filters * volume(largest));
  Index *windows = arena.take<Index>(volume(largest) + kTogether),
        *offsets = arena.take<Index>(depth);
  V* pixels = arena.take<V>(volume(pixels_under(g, largest)) * p.channels + kTogether);
  V* spare = arena.take<V>(0);
  Grid grid;
  Range inputs;

  const auto begin = [&](const Box& box) {
    grid = grid_of(pixels_under(g, box), p.channels, false);
    const Box real = overlap(grid.box, whole);
    inputs = volume(real) ? flat_range(real, whole) : Range{};
    // The padding stays as it is from one vector of groups to the next.
    fill<T>(Lanes<T>::values(pixels), (volume(grid.box) * p.channels + kTogether) * kLanes<T>, 0);
    locate_windows(g, box, grid, windows);
    for (int i = 0; i < kTogether; ++i) windows[volume(box) + i] = 0;
    locate_weights(g, p.channels, false, grid, {0, depth}, offsets);
    for (Index i = 0; i < depth; ++i) offsets[i] *= sizeof(V);
  };
  const auto visit = [&](const Box& box, const Lanes<T>& in, const Lanes<T>& out) {
    const Index count = volume(box);
    const bool in_place = out.is_whole_vector();
    NextVector next{};
    if (in_place && in.is_whole_vector() && in.first + kLanes<T> < p.groups) {
      next = {reinterpret_cast<const char*>(p.x + inputs.begin * p.groups + in.first +
                                            2 * kLanes<T> - 1),
              p.groups * Index{sizeof(T)},
              clamp(size(inputs) * kTogether / count, 1, 4 * kTogether)};
    }
    in.read_box(p.x, grid, pixels, spare);
    for (Index f = 0; f < p.filters; ++f) {
      T* const target =
          in_place ? p.y + out.at(box.n.begin, corner(box)) : out.values(sums + f * count);
      slide_for<T>(g.w)({pixels, windows, count, size(box.w), weights + f * depth, offsets, depth},
                        bias_of(p, out, f), target, in_place ? out.grid.w : kLanes<T>, next);
    }
    if (!in_place) out.write_box(sums, box, p.y);
  };
  for_each_vector(p, share, whole, p.filters, weights, begin, visit);
}

template <class T>
void lane_deconvolution(const LaneDeconvolution<T>& p, const Share& share) {
  using V = Vec<T>;
  const Window& g = p.window;
  const Index taps = tap_count(g);
  Arena arena(share.scratch);
  V* weights = arena.take<V>(2 * p.channels * p.filters * taps);
  V *sums = arena.take<V>(p.filters * volume(nth_box(p.boxes, 0))), *pixels = arena.take<V>(0);

  const auto visit = [&](const Box& box, const Lanes<T>& in, const Lanes<T>& out) {
    const Grid from = grid_of(windows_over(g, box), p.channels, false), to = grid_of(box, 1, false);
    in.read_box(p.x, from, pixels, pixels + volume(from.box) * p.channels);
    for (Index f = 0, count = volume(box); f < p.filters; ++f) {
      const V bias = bias_of(p, out, f);
      for (Index i = 0; i < count; ++i) sums[f * count + i] = bias;
    }
    Point tap{};
    for (Index t = 0; t < taps; ++t, next_tap(g, tap)) {
      const Box windows = windows_reaching(g, box, tap);
      const Index count = size(windows.w), step = min(g.w.stride, g.w.image);
      for (Index i = 0; i < p.channels * p.filters; ++i) {
        const V weight = weights[i * taps + t], *plane = pixels + i / p.filters * from.channel;
        V* const totals = sums + i % p.filters * volume(box);
        for_each_row(windows, [&](Index n, Point window) {
          const V* x = plane + offset(from, n, window);
          V* sum = totals + offset(to, n, point_under(g, window, tap));
          for (const V* end = x + count; x != end; ++x, sum += step) *sum = fma(weight, *x, *sum);
        });
      }
    }
    out.write_box(sums, box, p.y);
  };
  for_each_vector(p, share, all_windows(p.batch, g), p.channels, weights, [](const Box&) {}, visit);
}

}  // namespace

OPSMITH_KERNEL(LaneConvolution, lane_convolution);
OPSMITH_KERNEL(LaneDeconvolution, lane_deconvolution);

}  // namespace opsmith
