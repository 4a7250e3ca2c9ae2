// The product of rounded data and panels of 8- or 4-bit weights. A lane is an output. A step
// multiplies four of its weights by four values of a row, which every lane shares.
#include "ops/common/kernels/prefetch.h"
#include "ops/matrix/kernels/finish.h"
#include "ops/quantised/kernels/problems.h"
#include "runtime/byte_dot.h"
#include "simd/byte_dot.h"

namespace opsmith {
namespace {

constexpr int kW = kLanes<float>, kStreams = IntegerProduct::kStreams;
constexpr int kColumns = kStreams * kPanelRows, kPanelVectors = kPanelRows / kW;
// Each of a kernel's rows has two vectors of sums, which PairDot keeps in two widths.
#if defined(OPSMITH_AVX512) && !defined(__AVX512F__)
constexpr int kMostRows = 2;  // Emulated, more would take a minute to compile.
#else
constexpr int kMostRows = kRegisters == 32 ? 6 : 3;
#endif

// Some rows of a tile of data, and a panel from each stream.
struct Tile {
  const RoundedSpan* data;
  Index data_step, spans;
  const Word* panels[kStreams];  // Past their headers.
  // Each span fetches `lines` cache lines of each stream, from this many bytes past its panel on.
  Index ahead, lines;
  float* sums;  // (rows, kColumns)
};

OPSMITH_INLINE Naturals repeat_word(const void* source) {
  Word word;
  __builtin_memcpy(&word, source, sizeof word);
  return splat(word);
}

template <class Dot, int kRows, int kVectors>
struct Microkernel {
  using Sums = typename Dot::Sums;
  static constexpr bool kHasShortSums = sizeof(Lane<Sums>) == 2;

  const RoundedSpan* data;
  const Word* weights[kVectors];
  float* totals;

  template <class Body>
  OPSMITH_INLINE static void for_each_sum(Body body) {
    OPSMITH_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) body(i / kVectors, i % kVectors);
  }

  OPSMITH_INLINE Naturals word(int vector, Index index) const {
    return load(weights[vector] + index * kPanelRows);
  }

  template <class Levels>
  OPSMITH_INLINE void add_step(Sums (&sums)[kRows][kVectors], Index step, Levels levels_of) const {
    Naturals levels[kVectors];
    OPSMITH_UNROLL
    for (int v = 0; v < kVectors; ++v) levels[v] = levels_of(v);
    OPSMITH_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Naturals values = repeat_word(data[r].levels + 4 * step);
      OPSMITH_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Dot::add(sums[r][v], levels[v], values);
    }
  }

  // The registers are taken.
  OPSMITH_INLINE static void keep_totals_in_memory() { asm volatile("" ::: "memory"); }

  OPSMITH_INLINE void add_to_total(int r, int v, Vec<float> sums, Vec<float> scale) const {
    float* const total = totals + r * kColumns + v * kW;
    store(total, fma(sums, scale, load(total)));
  }

  // A group is the four steps whose products share a 16-bit sum.
  template <class Fetch>
  OPSMITH_INLINE void add_bytes(Fetch fetch) const {
    keep_totals_in_memory();
    Ints whole[kRows][kVectors];
    for_each_sum([&](int r, int v) __attribute__((always_inline)) {
      whole[r][v] = splat(kHasShortSums || Dot::kIsSigned ? 0 : data[r].offsets[0]);
    });
    OPSMITH_UNROLL
    for (int group = 0; group < 4; ++group) {
      fetch(group, 4);
      Sums sums[kRows][kVectors];
      for_each_sum([&](int r, int v) __attribute__((always_inline)) {
        sums[r][v] = kHasShortSums ? (Sums)repeat_word(data[r].short_offsets + 2 * group)
                                   : (Sums)whole[r][v];
      });
      OPSMITH_UNROLL
      for (int i = 0; i < 4; ++i) {
        add_step(sums, group + 4 * i, [&](int v) __attribute__((always_inline)) {
          return word(v, group + 4 * i) ^ (Dot::kIsSigned ? 0x8080'8080 : 0);
        });
      }
      for_each_sum([&](int r, int v) __attribute__((always_inline)) {
        whole[r][v] = (kHasShortSums ? whole[r][v] : Ints{}) + widen(sums[r][v]);
      });
    }
    for_each_sum([&](int r, int v) __attribute__((always_inline)) {
      add_to_total(r, v, __builtin_convertvector(whole[r][v], Vec<float>),
                   splat(data[r].scales[0]));
    });
  }

  // These levels are small enough for a whole block's products to share the 16-bit sums.
  template <class Fetch>
  OPSMITH_INLINE void add_nibbles(Fetch fetch) const {
    OPSMITH_UNROLL
    for (int block = 0; block < 2; ++block) {
      fetch(block, 2);
      keep_totals_in_memory();
      Sums sums[kRows][kVectors];
      for_each_sum([&](int r, int v) __attribute__((always_inline)) {
        sums[r][v] = kHasShortSums ? (Sums)repeat_word(data[r].short_offsets + 2 * block)
                                   : (Sums)splat(data[r].offsets[block]);
      });
      OPSMITH_UNROLL
      for (int i = 0; i < 8; ++i) {
        add_step(sums, 8 * block + i / 2 + i % 2 * 4, [&](int v) __attribute__((always_inline)) {
          const Naturals nibbles = word(v, 1 + 4 * block + i / 2) >> (i % 2 * 4) & 0x0f0f'0f0f;
          return (Naturals)look_up<kNibbleLevels>((Bytes)nibbles);
        });
      }
      Vec<float> scales[kVectors];
      OPSMITH_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        scales[v] = (Vec<float>)(block == 0 ? word(v, 0) << 16 : word(v, 0) & 0xffff'0000);
      }
      for_each_sum([&](int r, int v) __attribute__((always_inline)) {
        const auto whole = __builtin_convertvector(widen(sums[r][v]), Vec<float>);
        // The product of the two scales alone might vanish.
        add_to_total(r, v, whole * data[r].scales[block], scales[v]);
      });
    }
  }
};

template <int kBits, class Dot, int kRows>
void multiply_rows(const Tile& tile) {
  constexpr int kAll = kColumns / kW, kVectors = kRows == 1 ? min(kAll, 4) : 2;
  constexpr int kPanels = ceil_div(kVectors, kPanelVectors);
  for (int first = 0; first < kAll; first += kVectors) {
    Microkernel<Dot, kRows, kVectors> kernel{tile.data, {}, tile.sums + first * kW};
    const Word* const* const panels = tile.panels + first / kPanelVectors;
    OPSMITH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int part = kVectors < kPanelVectors ? first % kPanelVectors + v : v % kPanelVectors;
      kernel.weights[v] = panels[v / kPanelVectors] + part * kW;
    }
    kernel.for_each_sum(
        [&](int r, int v) { store(kernel.totals + r * kColumns + v * kW, Vec<float>{}); });
    const Index lines = tile.lines, data_step = tile.data_step;
    Index ahead = tile.ahead;
    const auto fetch = [&](Index part, Index parts) __attribute__((always_inline)) {
      for (Index line = part; line < lines; line += parts, ahead += 64) {
        OPSMITH_UNROLL
        for (int i = 0; i < kPanels; ++i) {
          prefetch(reinterpret_cast<const void*>(reinterpret_cast<Index>(panels[i]) + ahead));
        }
      }
    };
    for (Index span = 0, spans = tile.spans; span < spans; ++span) {
      kernel.data = tile.data + span * data_step;
      if constexpr (kBits == 8) {
        kernel.add_bytes(fetch);
      } else {
        kernel.add_nibbles(fetch);
      }
      OPSMITH_UNROLL
      for (const Word*& weights : kernel.weights) weights += span_words(kBits) * kPanelRows;
    }
  }
}

using Multiply = void (*)(const Tile&);

template <int kBits, class Dot, int kRows = kMostRows>
Multiply for_rows(Index rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return for_rows<kBits, Dot, kRows - 1>(rows);
  }
  return multiply_rows<kBits, Dot, kRows>;
}

template <int kBits, class Dot, int kRows = kMostRows>
void multiply_tile(Tile tile, Index rows) {
  for (Index row = 0; row < rows; row += kRows) {
    if (row > 0) tile.data += kRows, tile.sums += kRows * kColumns, tile.lines = 0;
    for_rows<kBits, Dot, kRows>(rows - row)(tile);
  }
}

template <int kBits>
auto for_this_cpu() {
  const ByteDot dot = byte_dot_for(kIsa);
  return dot == ByteDot::kQuads   ? multiply_tile<kBits, QuadDot>
         : dot == ByteDot::kPairs ? multiply_tile<kBits, PairDot>
                                  : multiply_tile<kBits, PlainDot>;
}

// Scales one panel's sums, and stores them.
void finish_panel(const IntegerProduct& p, Index panel, Range rows, const float* sums) {
  const Index first = panel * kPanelRows, columns = min(kPanelRows, p.outputs - first);
  float* const y = p.y + rows.begin * p.outputs + first;
  for_each_vector<float>(columns, [&](Index at, Index lanes) __attribute__((always_inline)) {
    const auto scales =
        p.data.bits == 8 ? (Vec<float>)load(p.panels + panel * p.panel_words + at) : splat(1.0f);
    for (Index r = 0; r < size(rows); ++r) {
      store_up_to(y + r * p.outputs + at,
                  load(sums + r * kColumns + at) * scales * p.data.factors[rows.begin + r], lanes);
    }
  });
  if (is_empty(p.epilogue)) return;
  finish_tile(p.epilogue, Along::kFilters, first, y, p.outputs, size(rows), columns);
}

void multiply(const IntegerProduct& p, const Share& share) {
  constexpr Index kNearBytes = 3072;  // How far ahead a single tile fetches.
  const RoundedRows& data = p.data;
  const auto multiply_tile = data.bits == 8 ? for_this_cpu<8>() : for_this_cpu<4>();
  const Index panels = ceil_div(p.outputs, kPanelRows), run = ceil_div(panels, kStreams);
  const Index lines = ceil_div(span_words(data.bits), data.tiles);
  const Index each = data.rows / data.tiles, longer = data.rows % data.tiles;
  alignas(64) float sums[RoundedRows::kTileRows * kColumns];
  Index step = share.begin / data.tiles, index = share.begin % data.tiles;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    // As `split`, without its divisions.
    const Index first_row = index * each + min(index, longer);
    const Range rows{first_row, first_row + each + (index < longer)};
    Tile tile{
        data.memory + rows.begin * data.spans, size(rows), data.spans, {}, kNearBytes, lines, sums};
    if (data.tiles > 1) {
      // The tiles share out the fetching of the next panels.
      const Index first_line = index * lines * data.spans;
      tile.ahead = p.panel_words * sizeof(Word) + first_line * 64;
      if (step + 1 == run || first_line * kPanelRows >= p.panel_words) tile.lines = 0;
    }
    for (Index i = 0; i < kStreams; ++i) {
      // A stream that has ended repeats the last panel.
      const Index panel = min(step + i * run, panels - 1);
      tile.panels[i] = p.panels + panel * p.panel_words + header_words(data.bits) * kPanelRows;
      prefetch_rows(p.y + rows.begin * p.outputs + panel * kPanelRows, p.outputs, size(rows),
                    min(kPanelRows, p.outputs - panel * kPanelRows));
    }
    multiply_tile(tile, size(rows));
    for (Index i = 0; i < kStreams && step + i * run < panels; ++i) {
      finish_panel(p, step + i * run, rows, sums + i * kPanelRows);
    }
    if (++index == data.tiles) index = 0, ++step;
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(IntegerProduct, multiply);

}  // namespace opsmith
