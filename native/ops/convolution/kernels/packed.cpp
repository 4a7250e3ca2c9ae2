// A filter per vector lane, from packed weights. A patch is a run of channels for each tap, which
// the product reads through a table of addresses. The padding is the address of some zeros. Each
// phase of a deconvolution is such a convolution, over its own taps.
#include "ops/convolution/kernels/direct_unit.h"
#include "ops/convolution/kernels/packed_layout.h"

namespace opsmith {
namespace {

constexpr Index kLineBytes = 64;
constexpr Index kStepsTogether = 16;  // Of the depth, between two rounds of fetching.
// Tables repeat their last position so often, for the tile that overhangs and the one after it.
constexpr Index kSpare = 2 * kMR;

// Part of the depth of a product between some positions and a panel.
template <class T>
struct Piece {
  const T* const* addresses;  // [run][position]
  Index pitch, runs;
  Range part;  // Of each run.
  const T* weights;
  const T* skipped;     // A run is skipped if all of a tile's rows have this address.
  const Index* places;  // Of each position, in the box.
  T* sums;              // [place][kNR]
  bool accumulates;
  T* y;  // Null unless the sums are to be finished and stored there, in whole vectors.
  Index y_stride;
  Epilogue<T> epilogue;
};

// What a tile fetches while it computes. Each request waits for memory, so they are spread out.
template <class T>
struct Fetches {
  const char* weights;     // Its share of the next piece's.
  Index step;              // The bytes of those for each step of the depth.
  const T* rows[2 * kMR];  // Each of kNR values.
  Index row_count;
};

template <int kRows, class T>
[[gnu::noinline, gnu::flatten]] void store_tile(const Piece<T>& p, const Index* places,
                                                const Vec<T> (*tile)[kRows], Index vectors) {
  T *partial[kRows], *y[kRows];
  OPSMITH_UNROLL
  for (int i = 0; i < kRows; ++i) {
    partial[i] = p.sums + places[i] * kNR<T>;
    y[i] = p.y ? p.y + places[i] * p.y_stride : partial[i];
  }
  // Even an empty epilogue adds 0, which gives a sum of zeros one sign whichever runs were skipped.
  const Epilogue<T> epilogue = p.y ? p.epilogue : Epilogue<T>{};
  const bool accumulates = p.accumulates;
  for (Index j = 0; j < vectors * kLanes<T>; j += kLanes<T>, ++tile) {
    Vec<T> sums[kRows];
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) sums[i] = (*tile)[i];
    if (accumulates) {
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i) sums[i] += load(partial[i] + j);
    }
    Finisher<T>(epilogue, Along::kFilters, j).store_all(sums, [&](int i) { return y[i] + j; });
  }
}

template <int kRows, int kVectors, class T>
[[gnu::noinline, gnu::flatten]] void multiply_tile(const Piece<T>& p, Index row,
                                                   const Fetches<T>& fetches) {
  using V = Vec<T>;
  constexpr Index kW = kLanes<T>, kLine = kLineBytes / sizeof(T), kWidth = kVectors * kW;
  V sums[kRows][kVectors];
  const auto each = [&](auto visit) {
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) visit(sums[i][j], i, j);
    }
  };
  each([](V& sum, int, int) { sum = V{}; });
  const T* b = p.weights;
  const char* next_weights = fetches.weights;
  const Index fetch_step = fetches.step, first = p.part.begin, end = p.part.end;
  Index fetched = 0, runs = p.runs;
  const T* const* addresses = p.addresses + row;
  do {
    const T* a[kRows];
    bool is_skipped = true;
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      a[i] = addresses[i];
      is_skipped = is_skipped && a[i] == p.skipped;
    }
    const auto step = [&](Index k) {
      V right[kVectors];
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) right[j] = load(b + j * kW);
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const V left = splat(a[i][k]);
        OPSMITH_UNROLL
        for (int j = 0; j < kVectors; ++j) sums[i][j] = fma(left, right[j], sums[i][j]);
      }
      b += kWidth;
    };
    for (Index k = first; k < end;) {
      const Index stop = min(k + kStepsTogether, end);
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i) prefetch_far(addresses[kRows + i] + k);
      for (const Index last = min(fetched + 3, fetches.row_count); fetched < last; ++fetched) {
        OPSMITH_UNROLL
        for (Index j = 0; j < kNR<T>; j += kLine) prefetch_far(fetches.rows[fetched] + j);
      }
      if (is_skipped) {
        for (; k < stop; ++k, b += kWidth) prefetch_far(next_weights += fetch_step);
        continue;
      }
#pragma GCC unroll 1
      for (; k + 2 <= stop; k += 2) {
        asm("" : "+r"(k));  // One index for all rows, not a pointer to advance for each.
        step(k);
        prefetch_far(next_weights += 2 * fetch_step);
        step(k + 1);
      }
      if (k < stop) step(k++);
    }
    addresses += p.pitch;
  } while (--runs > 0);

  V tile[kVectors][kRows];
  each([&](V& sum, int i, int j) { tile[j][i] = sum; });
  store_tile(p, p.places + row, tile, kVectors);
}

// Computes the next tile of the `left` rows, and returns how many it had.
template <int kVectors, class T>
Index multiply_rows(const Piece<T>& p, Index vectors, Index row, Index left,
                    const Fetches<T>& fetches) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return multiply_rows<kVectors - 1>(p, vectors, row, left, fetches);
  }
  if constexpr (kVectors == kNV && sizeof(T) == 4) {
    // Under four rows cannot hide the latency of a multiply-add, so 49 ends 5 + 4 + 4, not 6 + 1.
    if (left <= 4 || left == 7 || left == 8) {
      return multiply_tile<4, kNV>(p, row, fetches), 4;
    }
    if (left == 5 || left == 9 || left == 10 || left == 13) {
      return multiply_tile<5, kNV>(p, row, fetches), 5;
    }
  }
  return multiply_tile<kMR, kVectors>(p, row, fetches), kMR;
}

// Along one axis: the outputs of one phase in a box, and the inputs that its taps give them.
struct PhaseAxis {
  PhaseTaps taps;
  Index first, count, step;  // Of the outputs.
  Index input, input_step, tap_step;

  static Index phases(const WindowAxis& a, bool transposed, Range outputs) {
    return transposed ? min(a.stride, size(outputs)) : 1;
  }

  // Phases are numbered from that of the first tap, which is mostly the order of their weights.
  static PhaseAxis nth(const WindowAxis& a, bool transposed, Range outputs, Index number) {
    if (!transposed) {
      return {{a, 1, 0}, outputs.begin, size(outputs), 1, position(a, outputs.begin, 0),
              a.stride,  a.dilate};
    }
    const Index period = tap_period(a, true), lead = a.stride - (outputs.begin + a.pad) % a.stride;
    const Index first = outputs.begin + (number + lead) % phases(a, true, outputs);
    Index tap = 0;
    while (tap < period && (first + a.pad - tap * a.dilate) % a.stride) ++tap;
    PhaseTaps taps(a, period, tap % period);
    if (tap == period) taps.count = 0;
    return {taps,
            first,
            ceil_div(outputs.end - first, a.stride),
            a.stride,
            (first + a.pad - taps.first * a.dilate) / a.stride,
            1,
            -(period * a.dilate / a.stride)};
  }

  Index input_of(Index output, Index tap) const {
    return input + output * input_step + tap * tap_step;
  }
};

template <class T>
struct Phase {
  Index count, runs, taps_before;
  const T** addresses;
  Index* places;
};

template <class T>
class BoxProduct {
 public:
  BoxProduct(const PackedConvolution<T>& p, Index unit, Arena arena)
      : p_(p),
        g_(p.window),
        unit_(p, unit),
        count_(volume(unit_.box)),
        phases_(arena.take<Phase<T>>(count_)),
        sums_(arena.take<T>(count_ * kNR<T>)),
        zeros_(arena.take<T>(p.channels)) {
    if (size(unit_.filters) == 0) return;
    fill<T>(zeros_, p.channels, 0);
    read_pixels(arena);
    const Box& box = unit_.box;
    const bool transposed = p.transposed;
    for (Index d = 0; d < PhaseAxis::phases(g_.d, transposed, box.d); ++d) {
      for (Index h = 0; h < PhaseAxis::phases(g_.h, transposed, box.h); ++h) {
        for (Index w = 0; w < PhaseAxis::phases(g_.w, transposed, box.w); ++w) {
          add_phase(PhaseAxis::nth(g_.d, transposed, box.d, d),
                    PhaseAxis::nth(g_.h, transposed, box.h, h),
                    PhaseAxis::nth(g_.w, transposed, box.w, w), arena);
        }
      }
    }
  }

  bool run() const {
    for (Index f = unit_.filters.begin; f < unit_.filters.end; f += kNR<T>) {
      const Index width = min(kNR<T>, unit_.filters.end - f);
      if (f > unit_.filters.begin && cancelled()) return false;
      const bool stores = p_.channels_last && width % kLanes<T> == 0;
      for (Index i = 0; i < phase_count_; ++i) {
        if (!multiply_phase(phases_[i], f, width, stores)) return false;
      }
      if (!p_.channels_last) {
        // So few planes at a time that the hardware can fetch them all ahead.
        for (Index i = 0; i < width; i += kLanes<T>) {
          unit_.write_planes(sums_ + i, kNR<T>, {0, count_}, f + i, min(kLanes<T>, width - i));
        }
      } else if (!stores) {
        unit_.write_pixels(sums_, kNR<T>, f, width);
      } else if (!Finisher<T>::is_inlined(p_.epilogue.activation)) {
        activate_rows(p_.epilogue.activation, unit_.y + f, unit_.out.w, count_, width);
      }
    }
    return true;
  }

 private:
  // Sets x_ and grid_ to the data, or for channels first to a transposed copy of what the box sees.
  void read_pixels(Arena& arena) {
    const Box all = p_.transposed ? all_windows(p_.batch, g_) : all_pixels(p_.batch, g_);
    const Grid in = grid_ = grid_of(all, p_.groups * p_.channels, p_.channels_last);
    const T* const x = x_ = p_.x + unit_.group * p_.channels * in.channel;
    if (p_.channels_last) return;
    const Box seen = p_.transposed ? windows_over(g_, unit_.box) : pixels_under(g_, unit_.box);
    const Box real = overlap(seen, all);
    grid_ = grid_of(real, p_.channels, true);
    T* const copy = arena.take<T>(volume(grid_.box) * p_.channels);
    x_ = copy;
    // Whole rows lie end to end, and are moved together.
    Box starts = real;
    Index run = size(real.w);
    if (run == size(all.w) && size(real.h)) {
      run *= size(real.h), starts.h.end = real.h.begin + 1;
    }
    for_each_row(starts, [&](Index n, Point at) {
      transpose(x + offset(in, n, at), in.channel, p_.channels, run, copy + offset(grid_, n, at),
                p_.channels);
    });
  }

  void add_phase(const PhaseAxis& d, const PhaseAxis& h, const PhaseAxis& w, Arena& arena) {
    const Box outputs{unit_.box.n, {0, d.count}, {0, h.count}, {0, w.count}};
    const Index count = volume(outputs), across = w.taps.count;
    const Index runs = d.taps.count * h.taps.count * across;
    const Phase<T> phase = phases_[phase_count_++] = {
        count, runs, taps_before(g_, d.taps, h.taps, w.taps),
        arena.take<const T*>(max(runs, 1) * (count + kSpare)), arena.take<Index>(count + kSpare)};
    const auto repeat_last = [](auto*& end) {
      const auto last = end[-1];
      for (Index i = 0; i < kSpare; ++i) *end++ = last;
    };

    const Grid box = grid_of(unit_.box, 1, true);
    const Index row_length = w.count, step = w.step;
    Index* place = phase.places;
    for_each_row(outputs, [&](Index n, Point at) {
      const Index first =
          offset(box, n, {d.first + at.d * d.step, h.first + at.h * h.step, w.first});
      for (Index i = 0; i < row_length; ++i) *place++ = first + i * step;
    });
    repeat_last(place);

    const auto holds = [](Range range, Index at) { return at >= range.begin && at < range.end; };
    const T **address = phase.addresses, *const zeros = zeros_, *const x = x_;
    for (Index i = 0; !runs && i < count + kSpare; ++i) address[i] = zeros;
    for (Index run = 0; run < runs; ++run) {
      const Point tap{run / across / h.taps.count, run / across % h.taps.count, run % across};
      const Index left = w.input_of(0, tap.w);
      const Range in_row =
          inside(left - grid_.box.w.begin, w.input_step, size(grid_.box.w), row_length);
      const Index pixel_step = min(w.input_step, size(grid_.box.w)) * grid_.w;
      for_each_row(outputs, [&](Index n, Point at) {
        const Point pixel{d.input_of(at.d, tap.d), h.input_of(at.h, tap.h),
                          left + in_row.begin * w.input_step};
        Index i = 0;
        if (holds(grid_.box.d, pixel.d) && holds(grid_.box.h, pixel.h) && size(in_row)) {
          for (; i < in_row.begin; ++i) *address++ = zeros;
          for (Index from = offset(grid_, n, pixel); i < in_row.end; ++i, from += pixel_step) {
            *address++ = x + from;
          }
        }
        for (; i < row_length; ++i) *address++ = zeros;
      });
      repeat_last(address);
    }
  }

  bool multiply_phase(const Phase<T>& phase, Index filter, Index width, bool stores) const {
    constexpr Index kDepth = 1536 / sizeof(T);
    const Index vectors = ceil_div(width, kLanes<T>), stride = vectors * kLanes<T>;
    const Index depth = p_.channels * tap_count(g_), pitch = phase.count + kSpare;
    const Index run_step = even_block(phase.runs, max(kDepth / p_.channels, 1));
    const Index part_step = round_up(even_block(p_.channels, kDepth), 16);
    const T* weights = p_.panels + phase.taps_before * p_.channels * stride +
                       (unit_.group * round_up(p_.filters, kLanes<T>) + filter) * depth;
    const Index tiles = ceil_div(phase.count, kMR);
    // A phase that no tap reaches still has one piece, which finishes its zeros.
    for (Index run = 0; run < max(phase.runs, 1); run += run_step) {
      const Index runs = min(run_step, phase.runs - run);
      for (Index k = 0; k < (runs ? p_.channels : 1); k += part_step) {
        const Range part{k, runs ? min(k + part_step, p_.channels) : 0};
        const bool is_last = !runs || (run + runs == phase.runs && part.end == p_.channels);
        const Piece<T> piece{phase.addresses + run * pitch,
                             pitch,
                             runs,
                             part,
                             weights,
                             p_.skips_padding ? zeros_ : nullptr,
                             phase.places,
                             sums_,
                             run || k,
                             is_last && stores ? unit_.y + filter : nullptr,
                             unit_.out.w,
                             from_filter(unit_.epilogue, filter)};
        const Index steps = runs * size(part);
        weights += steps * stride;
        Fetches<T> fetches;
        fetches.weights = reinterpret_cast<const char*>(weights);
        fetches.step = min(ceil_div(stride * sizeof(T), tiles), kLineBytes / 2);
        for (Index row = 0; row < phase.count; fetches.weights += steps * fetches.step) {
          fetches.row_count = is_last ? list_outputs(phase.places + row, filter, fetches.rows) : 0;
          row += multiply_rows<kNV>(piece, vectors, row, phase.count - row, fetches);
        }
        if (!is_last && cancelled()) return false;
      }
    }
    return true;
  }

  // What a tile will soon write, and its residual. Planes are shared out evenly among the tiles.
  Index list_outputs(const Index* places, Index filter, const T** rows) const {
    const Index residual = p_.epilogue.residual_offset / Index{sizeof(T)};
    const Index pixel_step = unit_.out.w, plane = unit_.out.channel;
    Index count = 0;
    for (Index i = 0; i < kMR; ++i) {
      const Index place = places[i], lane = place & (kNR<T> - 1);
      const T* y = p_.channels_last ? unit_.y + place * pixel_step + filter
                                    : unit_.y + (filter + lane) * plane + (place - lane);
      rows[count++] = y;
      if (residual) rows[count++] = y + residual;
    }
    return count;
  }

  const PackedConvolution<T>& p_;
  const Window& g_;
  const Unit<T> unit_;
  const Index count_;
  Phase<T>* const phases_;
  T *const sums_, *const zeros_;
  Index phase_count_ = 0;
  const T* x_;
  Grid grid_;
};

template <class T>
void packed_convolution(const PackedConvolution<T>& p, const Share& share) {
  for (Index unit = share.begin; unit < share.end; ++unit) {
    if (!BoxProduct<T>(p, unit, Arena(share.scratch)).run()) return;
  }
}

}  // namespace

OPSMITH_KERNEL(PackedConvolution, packed_convolution);

}  // namespace opsmith
