// The product of rounded data and panels of 8- or 4-bit weights, tile by tile.
#include "ops/matrix/kernels/finish.h"
#include "ops/quantised/kernels/tile.h"

namespace opsmith {
namespace {

#if defined(OPSMITH_AVX512) && !defined(__AVX512F__)
constexpr int kMostRows = 2;  // Emulated, more would take a minute to compile.
#else
constexpr int kMostRows = kRegisters == 32 ? 6 : 3;
#endif

using Multiply = void (*)(const Tile&);

template <Levels kLevels, class Dot, int kRows = kMostRows>
Multiply for_rows(Index rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return for_rows<kLevels, Dot, kRows - 1>(rows);
  }
  return multiply_rows<kLevels, Dot, kRows>;
}

template <Levels kLevels, class Dot, int kRows = kMostRows>
void multiply_tile(Tile& tile, Index rows) {
  for (Index row = 0;; row += kRows) {
    for_rows<kLevels, Dot, kRows>(rows - row)(tile);
    if (row + kRows >= rows) break;
    tile.data += kRows;
    tile.sums += kRows * kColumns;
    tile.results += kRows * tile.row_bytes;
    tile.lines = 0;
  }
}

template <Levels kLevels>
auto multiply_by(ByteDot dot) {
  // Only tests run the plain code where there is better, so it need not take long to compile.
  constexpr int kPlainRows = kIsa == Isa::kBaseline ? kMostRows : 2;
  if (dot == ByteDot::kPairs) return multiply_tile<kLevels, PairDot>;
  // Another thread may have changed the instruction set since `dot` was chosen.
  const bool has_quads = dot == ByteDot::kQuads && byte_dot_for(kIsa) == dot;
  return has_quads ? multiply_tile<kLevels, QuadDot> : multiply_tile<kLevels, PlainDot, kPlainRows>;
}

// Scales and stores the sums of up to `width` outputs, from a panel's first on.
template <int kRows>
OPSMITH_INLINE void finish(const IntegerProduct& p, Index panel, Index width, Range rows,
                           const float* sums) {
  const Index first = panel * kPanelRows, stride = p.outputs, columns = min(width, stride - first);
  const Index header = header_words(p.data.format), panel_words = p.panel_words;
  const Word* const panels = p.panels + panel * panel_words;
  const Epilogue<float> epilogue = p.epilogue;
  float* const y = p.y + rows.begin * stride + first;
  Vec<float> factors[kRows];
  OPSMITH_UNROLL
  for (int r = 0; r < kRows; ++r) factors[r] = splat(p.data.factors[rows.begin + r]);
  for_each_vector<float>(columns, [&](std::size_t at, Index lanes) __attribute__((always_inline)) {
    const Word* const words = panels + at / kPanelRows * panel_words + at % kPanelRows;
    const auto scales = header > 0 ? (Vec<float>)load(words) : splat(1.0f);
    Vec<float> values[kRows];
    OPSMITH_UNROLL
    for (int r = 0; r < kRows; ++r) values[r] = load(sums + r * kColumns + at);
    if (header > 1) {
      const auto shifts = splat<float>(middle_level(8)) - (Vec<float>)load(words + kPanelRows);
      OPSMITH_UNROLL
      for (int r = 0; r < kRows; ++r) values[r] += shifts * p.data.sums[rows.begin + r];
    }
    OPSMITH_UNROLL
    for (int r = 0; r < kRows; ++r) values[r] = values[r] * scales * factors[r];
    Finisher<float>(epilogue, Along::kFilters, first + at, lanes)
        .store_all(values, [&](int r) { return y + r * stride + at; }, lanes);
  });
  if (!Finisher<float>::is_inlined(epilogue.activation)) {
    activate_rows(epilogue.activation, y, stride, kRows, columns);
  }
}

void multiply(const IntegerProduct& p, const Share& share) {
  constexpr Index kNearBytes = 3072;  // How far ahead the first of few tiles fetches.
  const RoundedRows& data = p.data;
  const IntegerFormat format = data.format;
  const auto multiply_tile = format.bits == 8   ? multiply_by<Levels::kBytes>(data.dot)
                             : format.is_linear ? multiply_by<Levels::kLinear>(data.dot)
                                                : multiply_by<Levels::kTabled>(data.dot);
  const Index panels = ceil_div(p.outputs, kPanelRows), steps = ceil_div(panels, p.streams);
  // Few rows wait for the weights, and memory gives more to distant streams than to one. Many rows
  // do better with their outputs side by side.
  const bool are_adjacent = data.tiles > 2;
  const Index apart = are_adjacent ? 1 : steps, advance = are_adjacent ? p.streams : 1;
  const Index columns = p.streams * kPanelRows, width = advance * kPanelRows;
  const Index lines = ceil_div(span_words(format), (are_adjacent ? data.tiles : 1) * format.terms);
  const Index row_bytes = p.outputs * sizeof(float);
  const Index each = data.rows / data.tiles, longer = data.rows % data.tiles;
  alignas(64) float sums[RoundedRows::kTileRows * kColumns];
  Index step = share.begin / data.tiles, index = share.begin % data.tiles;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    // As `split`, without its divisions.
    const Index first_row = index * each + min(index, longer);
    const Range rows{first_row, first_row + each + (index < longer)};
    const RoundedSpan* const spans = data.memory + rows.begin * data.spans;
    const Index results =
        reinterpret_cast<Index>(p.y) + rows.begin * row_bytes + step * advance * 64;
    Tile tile{format,     spans, size(rows), data.spans, p.streams, {},
              kNearBytes, lines, sums,       results,    row_bytes, p.epilogue.residual_offset};
    if (!are_adjacent) {
      if (index > 0) tile.lines = 0;
    } else {
      // The tiles share out the fetching of the next panels.
      const Index first_line = index * lines * data.spans;
      tile.ahead = advance * p.panel_words * sizeof(Word) + first_line * 64;
      if (step + 1 == steps || first_line * kPanelRows >= p.panel_words) tile.lines = 0;
    }
    for (Index i = 0; i < kMostStreams; ++i) {
      // A stream that has ended repeats the last panel.
      const Index panel = min(step * advance + i * apart, panels - 1);
      tile.panels[i] = p.panels + panel * p.panel_words + header_words(format) * kPanelRows;
    }
    multiply_tile(tile, size(rows));
    for (Index at = 0, panel = step * advance; at < columns && panel < panels; at += width) {
      if (size(rows) == RoundedRows::kTileRows) {
        finish<RoundedRows::kTileRows>(p, panel, width, rows, sums + at);
      } else {
        for (Index r = 0; r < size(rows); ++r) {
          finish<1>(p, panel, width, {rows.begin + r, rows.end}, sums + r * kColumns + at);
        }
      }
      panel += apart;
    }
    if (++index == data.tiles) index = 0, ++step;
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(IntegerProduct, multiply);

}  // namespace opsmith
