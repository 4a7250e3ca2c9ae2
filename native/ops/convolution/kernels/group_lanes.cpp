// Convolution and deconvolution with a group per vector lane, for many groups of few filters.
// A convolution may instead have a channel per lane, and pass the sums round within each group.
// A box of pixels is copied into vectors, whatever the layout, and so are the results copied out.
#include "ops/common/kernels/prefetch.h"
#include "ops/convolution/kernels/convolution.h"
#include "ops/convolution/kernels/patch.h"

namespace opsmith {
namespace {

constexpr int kTogether = 8;               // Enough sums to hide the latency of a multiply-add.
constexpr int kOverreach = 2 * kTogether;  // The pixels that unused windows may read past a box.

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

  // The reverse, for sums.
  void write(Epilogue<T> epilogue, V* source, Index apart, Index positions, T* target) const {
    const Index step = grid.w, lanes = count;
    epilogue = from_filter(epilogue, first * channels);
    if (step == 1) {
      for (Index c = 0; c < channels; ++c, source += apart, target += grid.channel) {
        prefetch_rows(target, channels * grid.channel, lanes, min(positions, 256));
        finish_transposed<Along::kPixels>(from_filter(epilogue, c), channels, values(source), kW,
                                          positions, lanes, target, channels * grid.channel);
      }
    } else if (channels == 1) {
      const Finisher<T> finisher(epilogue, Along::kFilters, 0, lanes);
      for (Index i = 0; i < positions; ++i, target += step) {
        prefetch(target + kTogether * step + kW - 1);
        finisher.store(target, source[i], lanes);
      }
    } else {
      for (Index i = 0; i < positions; ++i) {
        prefetch_rows(target + (i + 4) * step, 0, 1, lanes * channels);
        finish_transposed<Along::kFilters>(epilogue, channels, values(source + i), apart * kW,
                                           channels, lanes, target + i * step, channels);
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
  void write_box(const Convolution<T>& p, V* source, const Box& box) const {
    const Index each = volume(box) / size(box.n);
    for (Index n = box.n.begin; n < box.n.end; ++n, source += each) {
      write(p.epilogue, source, volume(box), each, p.y + at(n, corner(box)));
    }
  }

  static T* values(V* vectors) { return reinterpret_cast<T*>(vectors); }
};

// Calls `begin(box)` on each of the share's boxes, then `visit(box, input, output)` on each
// vector of its groups.
template <class T, class Begin, class Visit>
void for_each_lanes(const GroupLanes<T>& p, const Share& share, const Box& inputs, Begin begin,
                    Visit visit) {
  const Index runs = ceil_div(p.groups, p.run);
  const Grid in = grid_of(inputs, p.groups * p.channels, p.channels_last);
  const Grid out = grid_of(p.boxes.whole, p.groups * p.filters, p.channels_last);
  for (Index unit = share.begin; unit < share.end;) {
    const Box box = nth_box(p.boxes, unit / runs);
    const Index units = min(runs - unit % runs, share.end - unit);
    const Index end = min((unit % runs + units) * p.run, p.groups);
    begin(box);
    for (Index first = unit % runs * p.run; first < end; first += p.lanes) {
      const Index count = min(p.lanes, end - first);
      visit(box, Lanes<T>{in, first, count, p.channels}, Lanes<T>{out, first, count, p.filters});
    }
    unit += units;
  }
}

// Gives the lanes' weights as (`major`, the other count, taps). It needs room for twice as many.
template <class T>
void read_weights(const Convolution<T>& p, const Lanes<T>& lanes, Index major, Vec<T>* weights) {
  const Index taps = tap_count(p.window), each = p.channels * p.filters * taps;
  const Index minor = p.channels * p.filters / major;
  Vec<T>* const stored = p.channels_last && minor > 1 ? weights + each : weights;
  transpose(p.weight + lanes.first * each, each, lanes.count, each, lanes.values(stored), kLanes<T>,
            true);
  for (Index i = 0; stored != weights && i < major * minor; ++i) {
    const Vec<T>* from = stored + i / minor * minor * taps + i % minor;
    for (Index t = 0; t < taps; ++t) weights[i * taps + t] = from[t * minor];
  }
}

// Gives them as (turns, taps). In turn r, the lane of a group's channel c serves filter c + r.
template <class T>
void read_turning_weights(const LaneConvolution<T>& p, const Lanes<T>& lanes, Vec<T>* weights) {
  const Index turns = p.turns, taps = tap_count(p.window), each = turns * taps;
  const Steps steps(turns, taps, p.channels_last);
  if (lanes.count < kLanes<T>) fill<T>(lanes.values(weights), each * kLanes<T>, 0);
  for (Index group = 0; group < lanes.count; group += turns) {
    for (Index f = 0; f < turns; ++f) {
      for (Index c = 0; c < turns; ++c) {
        const T* from = p.weight + steps.at(lanes.first + group + f, c, 0);
        T* to = lanes.values(weights + (f < c ? f - c + turns : f - c) * taps) + group + c;
        for (Index t = 0; t < taps; ++t) to[t * kLanes<T>] = from[t * steps.pixel];
      }
    }
  }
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
  const Index* windows;
  Index count, width;
  const Vec<T>* weights;
  const Index* offsets;  // In bytes.
  Index depth, turns;
  Bits<T> turn;  // For each lane, the one whose sum it takes over.
};

template <class V, class Numbers>
OPSMITH_INLINE V pick_lanes(V value, Numbers numbers) {
#ifdef __clang__
  V picked;
  OPSMITH_UNROLL
  for (int i = 0; i < kLanes<Lane<V>>; ++i) picked[i] = value[numbers[i]];
  return picked;
#else
  return __builtin_shuffle(value, numbers);
#endif
}

// Sums the windows into vectors that lie `step` apart, kPieces of kLength in a row at a time. With
// kRun > 1, each kRun weights are a pixel apart and neighbouring windows kStride, so a pixel is
// loaded once for all that use it.
template <int kRun, int kPieces, int kLength, int kStride, class T>
[[gnu::noinline]] void slide(const Slide<T>& s, Finisher<T> finisher, T* sums, Index step,
                             NextVector next) {
  using V = Vec<T>;
  constexpr int kCount = kPieces * kLength;
  for (Index first = 0, left = s.width; first < s.count;) {
    const char* corners[kPieces];
    Index lengths[kPieces], count = 0;
    OPSMITH_UNROLL
    for (int i = 0; i < kPieces; ++i) {
      corners[i] = reinterpret_cast<const char*>(s.pixels + s.windows[first + count]);
      asm("" : "+r"(corners[i]));
      if constexpr (kLength == 1) {
        lengths[i] = first + i < s.count;
        ++count;
      } else {
        count += lengths[i] = min(min(left, kLength), s.count - first - count);
        left = left > kLength ? left - kLength : s.width;
      }
    }
    count = min(count, s.count - first);
    first += count;
    for (int i = 0; i < kCount; i += kTogether) next.fetch();
    for (Index i = 0; next.pixels && i < count; ++i) {
      prefetch(sums + i * step + kLanes<T> - 1);
      prefetch_far(sums + i * step + 2 * kLanes<T> - 1);
    }
    V totals[kCount] = {};
    const V* weight = s.weights;
    for (Index turn = 0; turn < s.turns; ++turn) {
      const Index *at = s.offsets, *const end = at + s.depth;
      do {
        V weights[kRun];
        OPSMITH_UNROLL
        for (int r = 0; r < kRun; ++r) weights[r] = weight[r];
        OPSMITH_UNROLL
        for (int i = 0; i < kPieces; ++i) {
          const V* row = reinterpret_cast<const V*>(corners[i] + *at);
          OPSMITH_UNROLL
          for (int j = 0; j < (kLength - 1) * kStride + kRun; ++j) {
            const V pixel = kRun > 1 ? in_register(row[j]) : row[j];
            OPSMITH_UNROLL
            for (int r = 0; r < kRun; ++r) {
              if (j < r || (j - r) % kStride || (j - r) / kStride >= kLength) continue;
              V& total = totals[i * kLength + (j - r) / kStride];
              total = fma(weights[r], pixel, total);
            }
          }
        }
        at += kRun, weight += kRun;
      } while (at != end);
      if (s.turns == 1) break;
      OPSMITH_UNROLL
      for (V& total : totals) total = pick_lanes(total, s.turn);
    }
    OPSMITH_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (i % kLength < lengths[i / kLength])
        finisher.store(sums, totals[i], kLanes<T>), sums += step;
    }
  }
}

template <class T>
auto slide_for(const WindowAxis& w, Index width) {
  const Index taps = w.dilate == 1 && w.windows > kTogether / 2 ? w.kernel : 1;
  if constexpr (kRegisters >= 32) {
    // Two pieces keep the multipliers busier, which is worth a few unused windows.
    if (taps == 3 && 8 * round_up(width, 7) <= 9 * round_up(width, kTogether)) {
      if (w.stride == 1) return slide<3, 2, 7, 1, T>;
      if (w.stride == 2) return slide<3, 2, 7, 2, T>;
    }
  }
  const Index run = w.stride == 1 ? taps : 1;
  return run % 7 == 0   ? slide<7, 1, kTogether, 1, T>
         : run % 5 == 0 ? slide<5, 1, kTogether, 1, T>
         : run % 3 == 0 ? slide<3, 1, kTogether, 1, T>
                        : slide<1, kTogether, 1, 1, T>;
}

// Fills the part of `to` that x has, for the lanes of groups that share their channels.
template <class T>
void read_repeated(const LaneConvolution<T>& p, const Lanes<T>& lanes, const Grid& to,
                   Vec<T>* target) {
  const auto channel_of = [&](Index lane) {
    return (lanes.first + lane) / p.turns / p.repeats * p.turns + lane % p.turns;
  };
  const Index first = channel_of(0), count = channel_of(lanes.count - 1) + 1 - first;
  Bits<T> sources{};
  for (Index i = 0; i < lanes.count; ++i) sources[i] = channel_of(i) - first;
  const Grid from = grid_of(lanes.grid.box, p.groups / p.repeats, true);
  const Box real = overlap(from.box, to.box);
  for_each_row(real, [&](Index n, Point point) {
    const T* source = p.x + offset(from, n, point) + first;
    Vec<T>* row = target + offset(to, n, point);
    for (Index i = 0; i < size(real.w); ++i, source += from.w) {
      row[i] = pick_lanes(load_up_to(source, count), sources);
    }
  });
}

template <class T>
void lane_convolution(const LaneConvolution<T>& p, const Share& share) {
  using V = Vec<T>;
  const Window& g = p.window;
  const Index taps = tap_count(g), depth = p.channels * taps;
  const Box whole = all_pixels(p.batch, g), largest = nth_box(p.boxes, 0);
  Arena arena(share.scratch);
  // Turning weights are slow to read, so those of every vector are kept.
  const Index kept = p.turns > 1 ? ceil_div(p.groups, p.lanes) : 0;
  V *all_weights = arena.take<V>(kept ? kept * p.turns * taps : 2 * p.filters * depth),
    *sums = arena.take<V>(p.filters * volume(largest));
  bool* is_read = arena.take<bool>(kept);
  for (Index i = 0; i < kept; ++i) is_read[i] = false;
  Bits<T> turn{};
  for (Index i = 0; kept && i < p.lanes; ++i) turn[i] = (i + 1) % p.turns ? i + 1 : i + 1 - p.turns;
  Index *windows = arena.take<Index>(volume(largest) + kTogether),
        *offsets = arena.take<Index>(depth);
  V* pixels = arena.take<V>(volume(pixels_under(g, largest)) * p.channels + kOverreach);
  V* spare = arena.take<V>(0);
  Grid grid;
  Range inputs;

  const auto begin = [&](const Box& box) {
    grid = grid_of(pixels_under(g, box), p.channels, false);
    const Box real = overlap(grid.box, whole);
    inputs = volume(real) ? flat_range(real, whole) : Range{};
    // The padding stays as it is from one vector of groups to the next.
    fill<T>(Lanes<T>::values(pixels), (volume(grid.box) * p.channels + kOverreach) * kLanes<T>, 0);
    locate_windows(g, box, grid, windows);
    for (int i = 0; i < kTogether; ++i) windows[volume(box) + i] = 0;
    locate_weights(g, p.channels, false, grid, {0, depth}, offsets);
    for (Index i = 0; i < depth; ++i) offsets[i] *= sizeof(V);
  };
  const auto visit = [&](const Box& box, const Lanes<T>& in, const Lanes<T>& out) {
    const Index count = volume(box);
    const bool in_place = out.is_whole_vector();
    NextVector next{};
    if (in_place && p.repeats == 1 && in.is_whole_vector() && in.first + kLanes<T> < p.groups) {
      next = {reinterpret_cast<const char*>(p.x + inputs.begin * p.groups + in.first +
                                            2 * kLanes<T> - 1),
              p.groups * Index{sizeof(T)},
              clamp(size(inputs) * kTogether / count, 1, 4 * kTogether)};
    }
    V* weights = all_weights;
    if (kept) {
      const Index vector = in.first / p.lanes;
      weights += vector * p.turns * taps;
      if (!is_read[vector]) read_turning_weights(p, in, weights);
      is_read[vector] = true;
    } else {
      read_weights(p, in, p.filters, weights);
    }
    p.repeats > 1 ? read_repeated(p, in, grid, pixels) : in.read_box(p.x, grid, pixels, spare);
    // Sums that do not go straight into the output are finished as they are copied out.
    const Finisher<T> finisher(in_place ? p.epilogue : Epilogue<T>{}, Along::kFilters, out.first);
    for (Index f = 0; f < p.filters; ++f) {
      T* const target =
          in_place ? p.y + out.at(box.n.begin, corner(box)) : out.values(sums + f * count);
      slide_for<T>(g.w, size(box.w))(
          {pixels, windows, count, size(box.w), weights + f * depth, offsets, depth, p.turns, turn},
          finisher, target, in_place ? out.grid.w : kLanes<T>, next);
    }
    if (!in_place) out.write_box(p, sums, box);
  };
  for_each_lanes(p, share, whole, begin, visit);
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
    read_weights(p, in, p.channels, weights);
    in.read_box(p.x, from, pixels, pixels + volume(from.box) * p.channels);
    fill<T>(out.values(sums), p.filters * volume(box) * kLanes<T>, 0);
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
    out.write_box(p, sums, box);
  };
  for_each_lanes(p, share, all_windows(p.batch, g), [](const Box&) {}, visit);
}

}  // namespace

OPSMITH_KERNEL(LaneConvolution, lane_convolution);
OPSMITH_KERNEL(LaneDeconvolution, lane_deconvolution);

}  // namespace opsmith
