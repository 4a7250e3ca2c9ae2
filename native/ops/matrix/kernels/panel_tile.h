// The register tile of a product with whole panels. Unlike the microkernel of gemm.h, it widens
// 16-bit values as it reads them, and can fetch the next block as fast as it uses this one.
#pragma once

#include "ops/matrix/kernels/gemm.h"
#include "ops/matrix/kernels/panels.h"
#include "simd/accumulate.h"
#include "simd/formats.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

constexpr Index kPanelWidth = kNR<float>;
static_assert(kPanelWidth == panel_width(kIsa) && kMR == TiledPanels::kTileRows);

// A block that tiles fetch into the L2 cache while they multiply the one before it. They go through
// its quarters side by side, because memory serves several streams faster than one.
struct Fetch {
  static constexpr Index kStreams = 4, kBytesPerTurn = 128;  // Of each stream.

  const char *next, *end;  // In the first stream.
  Index apart;
  Index steps;  // Of the depth, from one turn to the next. Even.

  OPSMITH_INLINE void take_turn() {
    OPSMITH_UNROLL
    for (Index i = 0; i < kStreams; ++i) {
      OPSMITH_UNROLL
      for (Index at = 0; at < kBytesPerTurn; at += 64) prefetch_far(next + i * apart + at);
    }
    next += kBytesPerTurn;
  }
};

// A tile of few rows waits on memory at every step, so it asks for its own panels this far ahead.
constexpr Index kLookaheadBytes = 2048;

// A tile fetches one row of its result in so many steps.
constexpr Index kStepsPerRow = 8;

// Rows of a by one block of the depth of a panel, or of several panels side by side.
struct PanelBlock {
  const float* a;
  Index a_stride;
  const void* b;
  Index panel_bytes;
  Index depth, width;
  float* c;
  Index c_stride;
  bool accumulate;
  Epilogue<float> epilogue;  // Empty unless this block completes the sums.
  float* widened;            // Room for the block as floats.
  Fetch fetch{};
  // For a block that is taken in pieces: the tiles' sums so far, and where they wait for the next.
  const Vec<float>* resumed = nullptr;
  Vec<float>* suspended = nullptr;
};

// Some outputs' values at the first (0) or second (1) of the two steps that start at `pair`.
template <int kStep, class S>
OPSMITH_INLINE Vec<float> load_step(const S* pair, Index width, Index output) {
  if constexpr (std::is_same_v<S, BFloat16>) {
    const Naturals both = load_part<Naturals>(pair + 2 * output, 2 * kLanes<float>);
    return (Vec<float>)(kStep ? both & 0xffff0000 : both << 16);
  } else {
    return load_converted<float>(pair + kStep * width + output, kLanes<float>);
  }
}

// Adds step `k` of the rows `a`, times the vectors `right(j)`. The shorter side of the tile waits
// in registers while the longer passes.
template <int kRows, int kVectors, class Right>
OPSMITH_INLINE void add_step(Vec<float> (&sums)[kRows][kVectors], const float* const* a, Index k,
                             Right right) {
  if constexpr (kVectors > kNV) {
    Vec<float> lefts[kRows];
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) lefts[i] = splat(a[i][k]);
    OPSMITH_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      const Vec<float> values = right(j);
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i) add_product(sums[i][j], lefts[i], values);
    }
  } else {
    Vec<float> rights[kVectors];
    OPSMITH_UNROLL
    for (int j = 0; j < kVectors; ++j) rights[j] = right(j);
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Vec<float> left = splat(a[i][k]);
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) add_product(sums[i][j], left, rights[j]);
    }
  }
}

// Finishes sums that lie one column of vectors after another. It is a call so that the epilogue is
// compiled once for each height, and takes no registers from the loop that makes the sums.
template <int kRows>
[[gnu::noinline, gnu::flatten]] void store_tile(const PanelBlock& block, const Vec<float>* tile,
                                                float* c) {
  const Index stride = block.c_stride, width = block.width;
  const bool accumulate = block.accumulate;
  Epilogue<float> epilogue = block.epilogue;
  for (Index column = 0; column < width; column += kLanes<float>, tile += kRows) {
    const auto place = [=](Index i) { return c + i * stride + column; };
    Vec<float> sums[kRows];
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) sums[i] = tile[i];
    if (accumulate) {
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i) sums[i] += load(place(i));
    }
    Finisher<float>(epilogue, Along::kFilters, column).store_all(sums, place);
  }
  if (!Finisher<float>::is_inlined(epilogue.activation)) {
    activate_rows(epilogue.activation, c, stride, kRows, width);
  }
}

// A panel's width of the result at `c`, and of the residual.
OPSMITH_INLINE void fetch_result(const float* c, Index residual_offset) {
  const auto fetch = [](Index address) __attribute__((always_inline)) {
    OPSMITH_UNROLL
    for (Index at = kNV * kVectorBytes - 1; at >= 0; at -= 64) {
      prefetch(reinterpret_cast<const void*>(address + at));
    }
  };
  fetch(reinterpret_cast<Index>(c));
  if (residual_offset) fetch(reinterpret_cast<Index>(c) + residual_offset);
}

// Two steps of each panel.
template <int kPanels, class S>
OPSMITH_INLINE void look_ahead(const S* b, Index panel_stride) {
  constexpr Index kItem = sizeof(S);
  OPSMITH_UNROLL
  for (int panel = 0; panel < kPanels; ++panel) {
    OPSMITH_UNROLL
    for (Index at = 0; at < 2 * kPanelWidth; at += 64 / kItem) {
      prefetch(b + panel * panel_stride + kLookaheadBytes / kItem + at);
    }
  }
}

// Covers the rows [row, end) with tiles, over values of type S. If it `kKeeps` them, it also stores
// them as floats at `widened`, for the tiles that follow.
template <class S, int kRows, int kVectors = kNV, bool kKeeps = false>
[[gnu::noinline, gnu::flatten]] void multiply_tiles(PanelBlock& block, Index row, Index end) {
  using V = Vec<float>;
  constexpr Index kW = kLanes<float>;
  constexpr bool kCanPause = kIsSingle<S> && kVectors == kNV;
  constexpr std::integral_constant<int, 0> kFirst{};
  constexpr std::integral_constant<int, 1> kSecond{};
  for (; row < end; row += kRows) {
    const float* a[kRows];
    V sums[kRows][kVectors];
    const V* const resumed = kCanPause && block.resumed ? block.resumed + row * kNV : nullptr;
    V* const suspended = kCanPause && block.suspended ? block.suspended + row * kNV : nullptr;
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      a[i] = block.a + (row + i) * block.a_stride;
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) sums[i][j] = V{};
    }
    if (resumed) {
      OPSMITH_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) sums[i % kRows][i / kRows] = resumed[i];
    }
    const S* b = static_cast<const S*>(block.b);
    const Index panel_stride = block.panel_bytes / sizeof(S);
    float* widened = block.widened;
    const auto step = [&](auto which, Index k) __attribute__((always_inline)) {
      add_step(sums, a, k, [&](int j) __attribute__((always_inline)) {
        constexpr int kStep = decltype(which)::value;
        const V right = load_step<kStep>(b + j / kNV * panel_stride, kPanelWidth, j % kNV * kW);
        if (kKeeps) store(widened + kStep * kPanelWidth + j * kW, right);
        return right;
      });
    };

    // Fetching for later tiles comes between runs of steps, to keep it out of the inner loop.
    float* const c = block.c + row * block.c_stride;
    const Index paired = block.depth & -2;
    for (Index k = 0, turn = 0; k < paired; ++turn) {
      Index steps = paired - k;
      if (kVectors == kNV && turn < kRows && !suspended) {
        fetch_result(c + turn * block.c_stride, block.epilogue.residual_offset);
        steps = min(steps, kStepsPerRow);
      }
      if (Fetch& fetch = block.fetch; kVectors == kNV && fetch.next < fetch.end) {
        fetch.take_turn();
        steps = min(steps, fetch.steps);
      }
      const Index stop = k + steps;
      do {
        if (kRows <= StreamedPanels::kMostRows) look_ahead<kVectors / kNV>(b, panel_stride);
        step(kFirst, k);
        // Loading a pair again is cheaper than the registers that would keep it.
        if (std::is_same_v<S, BFloat16> && kRows * kVectors >= kRegisters / 2) asm("" : "+r"(b));
        step(kSecond, k + 1);
        b += 2 * kPanelWidth;
        if (kKeeps) widened += 2 * kPanelWidth;
      } while ((k += 2) < stop);
    }
    if (paired < block.depth) step(kFirst, paired);

    V finished[kVectors * kRows];
    V* const tile = suspended ? suspended : finished;
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) {
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) tile[j * kRows + i] = sums[i][j];
    }
    if (!suspended) store_tile<kRows>(block, tile, c);
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
