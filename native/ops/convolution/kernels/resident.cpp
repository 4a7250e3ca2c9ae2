// A filter per vector lane. Such shallow sums cannot hide the cost of a tile's set-up, so a tile
// does the least that it can: it takes the whole depth at once, reads a row of taps as one run, and
// finishes its sums in their registers. A deconvolution takes a row of taps as more filters.
#include "ops/convolution/kernels/resident.h"

#include "ops/convolution/kernels/direct_unit.h"

namespace opsmith {
namespace {

using V = Vec<float>;

constexpr Index kW = kLanes<float>;
// The windows that each panel takes in turn. They make whole tiles, and stay in the L1 cache.
constexpr Index kTogether = 24;

// The windows of a box. Both tables repeat their last offset, for the tiles that overhang.
struct Windows {
  const float* x;
  const Index *inputs, *outputs;
  const Index* runs;  // Where each starts, from a window's input.
  Index run_count, run_length;
  // Data to fetch meanwhile: so many values for each window, and bytes for each of its steps.
  const float* upcoming;
  Index apart, pace;
};

struct Panel {
  const float* weights;  // Rows of whole vectors.
  Index width;
  float* y;
  Epilogue<float> epilogue;
};

template <int kVectors>
OPSMITH_INLINE void fetch(const float* first, Index bytes_on) {
  OPSMITH_UNROLL
  for (Index at = 0; at < kVectors * kVectorBytes; at += 64) {
    prefetch(reinterpret_cast<const void*>(reinterpret_cast<Index>(first) + bytes_on + at));
  }
}

template <int kRows, int kVectors>
[[gnu::noinline, gnu::flatten]] void multiply_tiles(const Windows& windows, const Panel& panel,
                                                    Range range) {
  for (Index row = range.begin; row < range.end; row += kRows) {
    const float* a[kRows];
    V sums[kVectors][kRows];
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      a[i] = windows.x + windows.inputs[row + i];
      const float* const later = panel.y + windows.outputs[row + i + kTogether];
      fetch<kVectors>(later, 0);
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) sums[j][i] = V{};
    }
    for (int i = 0; panel.epilogue.residual_offset && i < kRows; ++i) {
      fetch<kVectors>(panel.y + windows.outputs[row + i + kTogether],
                      panel.epilogue.residual_offset);
    }
    const float* b = panel.weights;
    const char* upcoming = reinterpret_cast<const char*>(windows.upcoming + row * windows.apart);
    const Index pace = kRows * windows.pace;
    const Index *run = windows.runs, *const last_run = run + windows.run_count;
    const auto step = [&](Index k) {
      V right[kVectors];
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) right[j] = in_register(load(b + j * kW));
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const V left = splat(a[i][k]);
        OPSMITH_UNROLL
        for (int j = 0; j < kVectors; ++j) sums[j][i] = fma(left, right[j], sums[j][i]);
      }
      b += kVectors * kW;
    };
    do {
      Index k = *run;
      const Index last = k + windows.run_length - 1;
      for (; k < last; k += 2) {
        asm("" : "+r"(k));  // One index for all rows, not a pointer to advance for each.
        prefetch(upcoming += 2 * pace);
        step(k);
        step(k + 1);
      }
      if (k == last) {
        prefetch(upcoming += pace);
        step(k);
      }
    } while (++run != last_run);

    asm volatile("" ::: "memory");  // Or the outputs' addresses would take registers meanwhile.
    float* y[kRows];
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) y[i] = panel.y + windows.outputs[row + i];
    const Epilogue<float> epilogue = panel.epilogue;
    const Index last_lanes = panel.width - (kVectors - 1) * kW;
    const auto finish = [&](int j, Index lanes) {
      Finisher<float>(epilogue, Along::kFilters, j * kW, lanes)
          .store_all(sums[j], [&](int i) { return y[i] + j * kW; }, lanes);
    };
    OPSMITH_UNROLL
    for (int j = 0; j + 1 < kVectors; ++j) finish(j, kW);
    last_lanes < kW ? finish(kVectors - 1, last_lanes) : finish(kVectors - 1, kW);
  }
}

template <int kVectors = kNV>
void multiply_panel(const Windows& windows, const Panel& panel, Range range) {
  if constexpr (kVectors > 1) {
    if (panel.width <= (kVectors - 1) * kW)
      return multiply_panel<kVectors - 1>(windows, panel, range);
  }
  multiply_tiles<kVectors == kNV ? kMR : 8, kVectors>(windows, panel, range);
}

class Layer {
 public:
  Layer(const ResidentConvolution& p, Arena arena)
      : p_(p),
        g_(p.window),
        in_(grid_of(p.transposed ? all_windows(p.batch, g_) : all_pixels(p.batch, g_), p.channels,
                    true)),
        out_(grid_of(p.transposed ? all_pixels(p.batch, g_) : all_windows(p.batch, g_), p.filters,
                     true)),
        inputs_(arena.take<Index>(p.kMostBox + 2 * kTogether)),
        outputs_(arena.take<Index>(p.kMostBox + 2 * kTogether)),
        runs_(arena.take<Index>(tap_count(g_))),
        panels_(arena.take<Panel>(tap_count(g_) * ceil_div(p.filters, kNR<float>))) {
    p.transposed ? pack_rows_of_taps(arena) : list_panels();
    padded_ = arena.take<float>(0);
  }

  void run(const Box& box) const {
    const Windows windows = locate(box);
    const Index count = volume(box);
    const ActivationType activation = p_.epilogue.activation;
    const bool is_curved = !Finisher<float>::is_inlined(activation);
    for (Index first = 0; first < count; first += kTogether) {
      const Range range{first, min(first + kTogether, count)};
      for (Index i = 0; i < panel_count_; ++i) multiply_panel(windows, panels_[i], range);
      if (!is_curved || p_.transposed) continue;
      activate_rows(activation, p_.y + outputs_[first], 0, 1, size(range) * p_.filters);
    }
    if (!is_curved || !p_.transposed) return;
    const Box pixels = pixels_under(g_, box);
    for_each_row(pixels, [&](Index n, Point at) {
      activate_rows(activation, p_.y + offset(out_, n, at), 0, 1, size(pixels.w) * p_.filters);
    });
  }

 private:
  void list_panels() {
    for (Index f = 0; f < p_.filters; f += kNR<float>) {
      panels_[panel_count_++] = {p_.panels + f * p_.channels * tap_count(g_),
                                 min(kNR<float>, p_.filters - f), p_.y + f,
                                 from_filter(p_.epilogue, f)};
    }
  }

  void pack_rows_of_taps(Arena& arena) {
    const Index taps = tap_count(g_), length = g_.w.kernel * p_.filters;
    const auto epilogue =
        repeat_filters(p_.epilogue, p_.filters, length, arena.take<float>(length));
    for (Index tap = 0; tap < taps; tap += g_.w.kernel) {
      float* const y = p_.y + tap_offset(out_, g_, nth_tap(g_, tap));
      for (Index f = 0; f < length; f += kNR<float>) {
        const Index width = min(kNR<float>, length - f), stride = round_up(width, kW);
        float* const weights = arena.take<float>(p_.channels * stride);
        for (Index c = 0; c < p_.channels; ++c) {
          const float* const row = p_.weight + (c * taps + tap) * p_.filters + f;
          gather_row<float>(row, 1, {0, width}, width, 0, weights + c * stride);
        }
        panels_[panel_count_++] = {weights, width, y + f, from_filter(epilogue, f)};
      }
    }
  }

  Windows locate(const Box& box) const {
    const Window pointwise{};
    const Window& read = p_.transposed ? pointwise : g_;
    const Box seen = pixels_under(read, box);
    const bool is_padded = !is_within(seen, in_.box);
    const Grid grid = is_padded ? grid_of(seen, p_.channels, true) : in_;
    if (is_padded) copy_padded(p_.x, in_, padded_, grid, p_.channels, true);
    locate_windows(read, box, grid, inputs_);
    locate_windows(p_.transposed ? g_ : pointwise, box, out_, outputs_);
    for (Index i = volume(box), end = i + 2 * kTogether; i < end; ++i) {
      inputs_[i] = inputs_[i - 1], outputs_[i] = outputs_[i - 1];
    }
    const Index joined = read.w.dilate == 1 ? read.w.kernel : 1, runs = tap_count(read) / joined;
    for (Index i = 0; i < runs; ++i) runs_[i] = tap_offset(grid, read, nth_tap(read, i * joined));
    // The next box's new pixels if this one's have been copied, and otherwise the next windows'.
    const Index apart = p_.channels * read.w.stride * (is_padded ? read.h.stride : 1);
    const Index upcoming = is_padded ? flat_range(overlap(seen, in_.box), in_.box).end * p_.channels
                                     : inputs_[0] + runs_[runs - 1] + kTogether * apart;
    const Index pace = ceil_div(apart * sizeof(float), tap_count(read) * p_.channels);
    return {is_padded ? padded_ : p_.x, inputs_,         outputs_, runs_, runs,
            joined * p_.channels,       p_.x + upcoming, apart,    pace};
  }

  const ResidentConvolution& p_;
  const Window& g_;
  const Grid in_, out_;
  Index *const inputs_, *const outputs_, *const runs_;
  Panel* const panels_;
  Index panel_count_ = 0;
  float* padded_;
};

void resident_convolution(const ResidentConvolution& p, const Share& share) {
  const Layer layer(p, Arena(share.scratch));
  for (Index unit = share.begin; unit < share.end; ++unit) layer.run(nth_box(p.boxes, unit));
}

}  // namespace

OPSMITH_PLAIN_KERNEL(ResidentConvolution, resident_convolution);

}  // namespace opsmith
