#include "ops/quantised/product.h"

#include "ops/copy/contiguous.h"
#include "ops/matrix/product.h"
#include "ops/quantised/kernels/problems.h"
#include "ops/quantised/stored.h"

namespace opsmith {
namespace {

// Calls `move(place in the stored rows, place in the panels)` for each word.
template <class Move>
void for_each_word(const IntegerRows& w, const Out& out, Move move) {
  const Index words = w.words();
  parallel_for(out.host, ceil_div(w.rows, kPanelRows), 2.0 * w.rows * words,
               [&](const Share& share) {
                 for (Index panel = share.begin; panel < share.end; ++panel) {
                   const Index first = panel * kPanelRows, rows = min(kPanelRows, w.rows - first);
                   for (Index word = 0; word < words; ++word) {
                     for (Index row = 0; row < rows; ++row) {
                       move((first + row) * words + word, first * words + word * kPanelRows + row);
                     }
                   }
                 }
               });
}

// One form serves every instruction set.
const Word* panels_of(const Weight& weight, const IntegerRows& w, const Out& out) {
  const Index panel_words = kPanelRows * w.words(), panels = ceil_div(w.rows, kPanelRows);
  const auto pack = [&](const void* stored, void* form, const Out& out) {
    Word* const packed = static_cast<Word*>(form);
    std::fill_n(packed + (panels - 1) * panel_words, panel_words, 0);
    for_each_word(
        w, out, [=](Index from, Index to) { packed[to] = static_cast<const Word*>(stored)[from]; });
  };
  const auto unpack = [w](const void* form, void* stored, const Out& out) {
    for_each_word(w, out, [=](Index to, Index from) {
      static_cast<Word*>(stored)[to] = static_cast<const Word*>(form)[from];
    });
  };
  const auto read_row = [w, panel_words](const void* form, Index row, void* values) {
    w.decode_row(static_cast<const Word*>(form) + row / kPanelRows * panel_words + row % kPanelRows,
                 kPanelRows, static_cast<float*>(values));
  };
  return static_cast<const Word*>(weight.packed(
      {"integer panels"}, panels * panel_words * sizeof(Word), pack, unpack, read_row, out));
}

// As many as stay in a small L2 cache, once rounded, while the weights stream past.
Index rows_at_once(Index rows, Index spans) {
  constexpr Index kBytes = 384 << 10, kTileRows = RoundedRows::kTileRows;
  const Index most_tiles =
      clamp(kBytes / (kTileRows * max(spans, 1) * sizeof(RoundedSpan)), 1, 128);
  return min(rows, even_block(ceil_div(rows, kTileRows), most_tiles) * kTileRows);
}

}  // namespace

void run_integer_product(const Out& out, const Factor& x, const Weight& weight,
                         const Epilogue<float>& epilogue, float* y) {
  const IntegerRows w(*integer_format(weight.format()), weight.array().shape);
  const Word* const panels = panels_of(weight, w, out);
  const Index spans = ceil_div(w.depth, kSpan) * w.format.terms;
  const Index at_once = rows_at_once(x.count, spans);
  const Isa isa = active_isa;
  const ByteDot dot = byte_dot_for(isa);
  // Only these sums take so few registers that four vectors of them fit in each row.
  const bool is_wide = w.format.bits == 8 && isa == Isa::kAvx512 && dot == ByteDot::kQuads;
  const Index streams = is_wide ? 4 : 2, steps = ceil_div(w.rows, streams * kPanelRows);
  const bool is_ready = w.depth == 0 || (x.dtype == DType::kFloat32 && runs_along_depth(x));
  const Buffer floats(is_ready ? 0 : at_once * w.depth * sizeof(float), "for a contiguous copy");
  const Buffer rounded(at_once * (spans * sizeof(RoundedSpan) + 2 * sizeof(float)),
                       "for rounded data");
  RoundedSpan* const memory = rounded.data<RoundedSpan>();
  float* const factors = reinterpret_cast<float*>(memory + at_once * spans);

  for (Index first = 0; first < x.count; first += at_once) {
    if (first > 0) check_interrupt(out.host);
    const Index rows = min(at_once, x.count - first),
                tiles = ceil_div(rows, RoundedRows::kTileRows);
    const RoundedRows data{w.format, dot, rows, tiles, spans, memory, factors, factors + at_once};
    const char* const source = x.memory + first * x.step * x.item_bytes;
    RoundData rounding{floats.data<float>(), w.depth, w.depth, data};
    if (is_ready) {
      rounding.x = reinterpret_cast<const float*>(source);
      rounding.row_step = x.step;
    } else {
      const Index shape[] = {rows, w.depth},
                  strides[] = {x.step * x.item_bytes, x.depth_step * x.item_bytes};
      copy_contiguous({const_cast<char*>(source), {shape, 2}, strides, x.dtype}, DType::kFloat32,
                      floats.data(), out);
    }
    solve(out, rounding, tiles, rows * (60.0 * spans + 50));

    // Reading a weight from memory takes as long as multiplying several rows by it.
    const double cost = (rows + 8.0) * w.rows * (1.4 * spans + 0.5);
    const auto flush = FlushToZero::for_product<float>(cost);
    solve(out,
          IntegerProduct{data, panels, kPanelRows * w.words(), w.rows, streams, epilogue,
                         y + first * w.rows},
          steps * tiles, cost);
  }
}

void run_integer_product(const Out& out, const Factor& x, const Weight& weight,
                         const Epilogue<double>& epilogue, double* y) {
  const Index outputs = weight.array().shape[0], depth = weight.array().shape[1];
  run_product<double>(
      out, {x, dense_factor(weight.values<double>(out), outputs, depth), depth, epilogue, y});
}

}  // namespace opsmith
