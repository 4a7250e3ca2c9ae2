// The sums of some rows of rounded data with a few panels of weights. A lane is an output. A step
// multiplies four of its weights by four values of a row, which every lane shares.
#pragma once

#include "ops/quantised/kernels/problems.h"
#include "simd/byte_dot.h"

namespace opsmith {
namespace {

constexpr int kW = kLanes<float>, kMostStreams = IntegerProduct::kMostStreams;
constexpr int kColumns = kMostStreams * kPanelRows, kPanelVectors = kPanelRows / kW;

// Some rows of a tile of data, and a panel from each stream.
struct Tile {
  IntegerFormat format;
  const RoundedSpan* data;
  Index data_step, spans, streams;
  const Word* panels[kMostStreams];  // Past their headers.
  // Each span fetches `lines` cache lines of each stream, from this many bytes past its panel on.
  Index ahead, lines;
  float* sums;  // (rows, kColumns)
  // The addresses of results that are stored soon, of which each span fetches a row.
  Index results, row_bytes, residual_offset;
};

OPSMITH_INLINE Naturals repeat_word(const void* source) {
  Word word;
  __builtin_memcpy(&word, source, sizeof word);
  return splat(word);
}

enum class Levels { kBytes, kTabled, kLinear };

template <Levels kLevels, class Dot, int kRows, int kVectors>
struct Microkernel {
  using Sums = typename Dot::Sums;
  static constexpr bool kHasShortSums = sizeof(Lane<Sums>) == 2;
  static constexpr bool kIsLinear = kLevels == Levels::kLinear;

  IntegerFormat format;
  const RoundedSpan* data;
  const Word* weights[kVectors];  // Past the span's scales.
  float* totals;

  template <class Body>
  OPSMITH_INLINE static void for_each_sum(Body body) {
    OPSMITH_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) body(i / kVectors, i % kVectors);
  }

  OPSMITH_INLINE Naturals word(int vector, Index index) const {
    return load(weights[vector] + index * kPanelRows);
  }

  template <class LevelsOf>
  OPSMITH_INLINE void add_step(Sums (&sums)[kRows][kVectors], Index step,
                               LevelsOf levels_of) const {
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

  OPSMITH_INLINE static Ints start_of_run(const RoundedSpan& span) {
    return splat(Dot::kIsSigned ? 0 : span.offsets[0]);
  }

  // A group is the four steps whose products share a 16-bit sum.
  OPSMITH_INLINE void add_group(Sums (&sums)[kRows][kVectors], Index group) const {
    OPSMITH_UNROLL
    for (int i = 0; i < 4; ++i) {
      add_step(sums, group + 4 * i, [&](int v) __attribute__((always_inline)) {
        return word(v, group + 4 * i) ^ (Dot::kIsSigned ? 0x8080'8080 : 0);
      });
    }
  }

  template <class Fetch>
  OPSMITH_INLINE void add_bytes(Ints (&whole)[kRows][kVectors], const RoundedSpan* next,
                                Fetch fetch) const {
    keep_totals_in_memory();
    if constexpr (kHasShortSums) {
      OPSMITH_UNROLL
      for (int group = 0; group < 4; ++group) {
        fetch(group, 4);
        Sums sums[kRows][kVectors];
        for_each_sum([&](int r, int v) __attribute__((always_inline)) {
          sums[r][v] = (Sums)repeat_word(data[r].short_offsets + 2 * group);
        });
        add_group(sums, group);
        for_each_sum([&](int r, int v) __attribute__((always_inline)) {
          whole[r][v] = (group > 0 ? whole[r][v] : Ints{}) + widen(sums[r][v]);
        });
      }
    } else {
      // If GCC knows that the loop runs at all, it keeps two copies of each sum, and spills them.
      Index groups = 4;
      asm("" : "+r"(groups));
      for (Index group = 0; group < groups; ++group) {
        fetch(group, 4);
        add_group(whole, group);
      }
    }
    OPSMITH_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (!kHasShortSums && data[r].run_goes_on) continue;
      const Vec<float> scale = splat(data[r].scales[0]);
      const Ints start = start_of_run(next[r]);
      OPSMITH_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        add_to_total(r, v, __builtin_convertvector(whole[r][v], Vec<float>), scale);
        whole[r][v] = start;
      }
    }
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
        // The middle of plain nibbles is a quarter of the table's.
        constexpr int kShift = kIsLinear ? 2 : 0;
        sums[r][v] = kHasShortSums
                         ? (Sums)((Shorts)repeat_word(data[r].short_offsets + 2 * block) >> kShift)
                         : (Sums)(splat(data[r].offsets[block]) >> kShift);
      });
      OPSMITH_UNROLL
      for (int i = 0; i < 8; ++i) {
        add_step(sums, 8 * block + i / 2 + i % 2 * 4, [&](int v) __attribute__((always_inline)) {
          const Naturals nibbles = word(v, 4 * block + i / 2) >> (i % 2 * 4) & 0x0f0f'0f0f;
          return kIsLinear ? nibbles : (Naturals)look_up<kNibbleLevels>((Bytes)nibbles);
        });
      }
      scale_block(sums, block);
    }
  }

  OPSMITH_INLINE void scale_block(const Sums (&sums)[kRows][kVectors], int block) const {
    const auto half = [&](Naturals pair) {
      return (Vec<float>)(block == 0 ? pair << 16 : pair & 0xffff'0000);
    };
    Vec<float> whole[kRows][kVectors], scales[kVectors];
    for_each_sum([&](int r, int v) __attribute__((always_inline)) {
      whole[r][v] = __builtin_convertvector(widen(sums[r][v]), Vec<float>);
    });
    if (kIsLinear && format.has_zero_points) {
      // The sums took the zero point for 8. All of this is exact.
      for_each_sum([&](int r, int v) __attribute__((always_inline)) {
        const Vec<float> shift = (half(word(v, -1)) - 8) * (1.0f / middle_level(4));
        const auto offset = __builtin_convertvector(splat(data[r].offsets[block]), Vec<float>);
        whole[r][v] = fma(shift, offset, whole[r][v]);
      });
    }
    OPSMITH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      scales[v] = kIsLinear ? (Vec<float>)word(v, block - scale_words(format)) : half(word(v, -1));
    }
    for_each_sum([&](int r, int v) __attribute__((always_inline)) {
      // The product of the two scales alone might vanish.
      add_to_total(r, v, whole[r][v] * data[r].scales[block], scales[v]);
    });
  }
};

template <int kLines>
OPSMITH_INLINE void fetch_results(const Tile& tile, Index row, Index column) {
  const Index first = tile.results + row * tile.row_bytes + column * sizeof(float);
  OPSMITH_UNROLL
  for (int i = 0; i < kLines; ++i) prefetch(reinterpret_cast<const void*>(first + 64 * i));
  if (!tile.residual_offset) return;
  OPSMITH_UNROLL
  for (int i = 0; i < kLines; ++i) {
    prefetch(reinterpret_cast<const void*>(first + tile.residual_offset + 64 * i));
  }
}

template <Levels kLevels, class Dot, int kRows>
void multiply_rows(const Tile& tile) {
  constexpr int kBits = kLevels == Levels::kBytes ? 8 : 4;
  // PairDot keeps its sums in two widths, and nibbles need room to be unpacked.
  constexpr bool kHasRoom = kBits == 8 && kW == 16 && std::is_same_v<Dot, QuadDot>;
  constexpr int kVectors = kHasRoom ? 4 : kRows == 1 ? min(2 * kPanelVectors, 4) : 2;
  constexpr int kPanels = ceil_div(kVectors, kPanelVectors);
  const IntegerFormat format = kLevels == Levels::kLinear ? tile.format : IntegerFormat{kBits};
  for (int first = 0; first < tile.streams * kPanelVectors; first += kVectors) {
    Microkernel<kLevels, Dot, kRows, kVectors> kernel{
        format, tile.data, {}, tile.sums + first * kW};
    const Word* const* const panels = tile.panels + first / kPanelVectors;
    OPSMITH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int part = kVectors < kPanelVectors ? first % kPanelVectors + v : v % kPanelVectors;
      kernel.weights[v] = panels[v / kPanelVectors] + scale_words(format) * kPanelRows + part * kW;
    }
    kernel.for_each_sum(
        [&](int r, int v) { store(kernel.totals + r * kColumns + v * kW, Vec<float>{}); });
    const Index lines = tile.lines, data_step = tile.data_step;
    Index ahead = tile.ahead;
    const auto fetch = [&](Index part, Index parts) __attribute__((always_inline)) {
      for (Index line = part; line < lines; line += parts) {
        OPSMITH_UNROLL
        for (int i = 0; i < kPanels; ++i) {
          prefetch(reinterpret_cast<const void*>(reinterpret_cast<Index>(panels[i]) + ahead));
        }
        ahead += 64;
      }
    };
    if (tile.spans == 0) continue;
    Ints whole[kRows][kVectors];
    kernel.for_each_sum([&](int r, int v) __attribute__((always_inline)) {
      whole[r][v] = kernel.start_of_run(tile.data[r]);
    });
    for (Index span = 0, term = 0, spans = tile.spans; span < spans; ++span) {
      kernel.data = tile.data + span * data_step;
      for (Index row = span; row < kRows; row += spans) {
        fetch_results<kPanels>(tile, row, first * kW);
      }
      if constexpr (kBits == 8) {
        kernel.add_bytes(whole, span + 1 < spans ? kernel.data + data_step : kernel.data, fetch);
      } else {
        kernel.add_nibbles(fetch);
      }
      if (++term < format.terms) continue;
      term = 0;
      OPSMITH_UNROLL
      for (const Word*& weights : kernel.weights) weights += span_words(format) * kPanelRows;
    }
  }
}

}  // namespace
}  // namespace opsmith
