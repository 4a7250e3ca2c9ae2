#include "ops/matrix/kernels/panel_tile.h"
#include "ops/matrix/kernels/reading.h"

namespace opsmith {
namespace {

template <class Body>
OPSMITH_INLINE void with_panel_type(DType dtype, Body body) {
  if (dtype == DType::kFloat16) return body(Float16{});
  if (dtype == DType::kBFloat16) return body(BFloat16{});
  body(float{});
}

// One tile, of up to kRows rows.
template <class S, int kRows = kMR>
void multiply_tile(PanelBlock& block, Index row, Index rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return multiply_tile<S, kRows - 1>(block, row, rows);
  }
  multiply_tiles<S, kRows>(block, row, row + kRows);
}

template <class S>
void multiply_whole(PanelBlock& block, Index row, Index end) {
  // A tile of under four rows cannot hide the latency of a multiply-add: 8 is 4 + 4, not 6 + 2.
  Index left = (end - row) % kMR;
  if (left > 0 && left < 4 && end - row > kMR) left += kMR;
  multiply_tiles<S, kMR>(block, row, end - left);
  if (left > kMR) multiply_tile<S>(block, end - left, left - left / 2), left /= 2;
  if (left > 0) multiply_tile<S>(block, end - left, left);
}

// The last panel goes to the microkernel, which takes any width.
template <class S>
void multiply_narrow(const PanelBlock& block, Index rows) {
  Gemm<float> g{rows,           block.width,
                block.depth,    block.a,
                block.a_stride, static_cast<const float*>(block.b),
                block.width,    block.c,
                block.c_stride, block.accumulate,
                block.epilogue};
  if constexpr (!kIsSingle<S>) {
    g.b = block.widened;
    g.b_stride = round_up(block.width, kLanes<float>);
    for (Index k = 0; k < block.depth; k += 2) {
      const S* const pair = static_cast<const S*>(block.b) + k * block.width;
      for (Index j = 0; j < block.width; j += kLanes<float>) {
        store(block.widened + k * g.b_stride + j, load_step<0>(pair, block.width, j));
        store(block.widened + (k + 1) * g.b_stride + j, load_step<1>(pair, block.width, j));
      }
    }
  }
  multiply(g);
}

template <class S>
void multiply_panel(PanelBlock& block, Index rows) {
  if (block.width < kPanelWidth) return multiply_narrow<S>(block, rows);
  if constexpr (!kIsSingle<S>) {
    // Floats are twice as much to read, so it takes several tiles for keeping them to pay.
    if (rows > 6 * kMR) {
      multiply_tiles<S, kMR, kNV, true>(block, 0, kMR);
      block.b = block.widened;
      return multiply_whole<float>(block, kMR, rows);
    }
  }
  multiply_whole<S>(block, 0, rows);
}

struct Bytes {
  const char *begin, *end;
};

// The panel that starts at `output`, in the block of the depth that starts at `k`.
Bytes locate(const PanelProduct& p, Index output, Index k) {
  const PanelLayout& layout = p.layout;
  const Index step_bytes = min(kPanelWidth, layout.outputs - output) * value_bytes(layout);
  const char* const panel = p.panels + output * output_bytes(layout);
  return {panel + k * step_bytes, panel + min(k + p.depth_block, layout.depth) * step_bytes};
}

// `a` starts at `row` and at `k`.
OPSMITH_INLINE PanelBlock block_at(const PanelProduct& p, Rows<float> a, Index row, Index output,
                                   Index k, float* widened) {
  const PanelLayout& layout = p.layout;
  const bool is_last = k + p.depth_block >= layout.depth;
  return {a.first,
          a.stride,
          locate(p, output, k).begin,
          kPanelWidth * output_bytes(layout),
          min(p.depth_block, layout.depth - k),
          min(kPanelWidth, layout.outputs - output),
          p.c + row * layout.outputs + output,
          layout.outputs,
          k > 0,
          is_last ? from_filter(p.epilogue, output) : Epilogue<float>{},
          widened};
}

// Several panels at once make several streams, which memory serves faster than one, and enough
// sums to hide a multiply-add's latency.
template <class S, int kRows>
void stream_rows(const PanelProduct& p, const Share& share) {
  constexpr int kVectors = kRows == 1 ? 8 : 2 * kNV;
  constexpr Index kTogether = kVectors * kLanes<float>;
  const Index end = min(share.end * kPanelWidth, p.layout.outputs), depth = p.layout.depth;
  const Index slab = 128 * p.depth_block;
  Arena arena(share.scratch);
  float* const widened = arena.take<float>(p.depth_block * kPanelWidth);
  float* const room = arena.take<float>(kRows * padded_stride<float>(slab));
  for (Index first = 0; first < depth && (first == 0 || !cancelled()); first += slab) {
    const Range steps{first, min(first + slab, depth)};
    const Rows<float> a = read_along(p.a, {0, kRows}, steps, room);
    for (Index output = share.begin * kPanelWidth; output < end;) {
      const bool is_group = output + kTogether <= end;
      for (Index k = first; k < steps.end; k += p.depth_block) {
        PanelBlock block = block_at(p, {a.first + (k - first), a.stride}, 0, output, k, widened);
        if (is_group) block.width = kTogether;
        is_group ? multiply_tiles<S, kRows, kVectors>(block, 0, kRows)
                 : multiply_panel<S>(block, kRows);
      }
      output += is_group ? kTogether : kPanelWidth;
    }
  }
}

void stream_panels(const StreamedPanels& problem, const Share& share) {
  const PanelProduct& p = problem.product;
  with_panel_type(p.layout.dtype, [&](auto value) {
    using S = decltype(value);
    p.a.count == 1   ? stream_rows<S, 1>(p, share)
    : p.a.count == 2 ? stream_rows<S, 2>(p, share)
                     : stream_rows<S, 3>(p, share);
  });
}

// Spreads the fetching of `next` over the tiles of a block.
Fetch paced(Bytes next, const PanelBlock& block, Index rows) {
  const Index turns = ceil_div(next.end - next.begin, Fetch::kStreams * Fetch::kBytesPerTurn);
  const Index apart = turns * Fetch::kBytesPerTurn, steps = ceil_div(rows, kMR) * block.depth;
  return {next.begin, next.begin + apart, apart, max(steps / max(turns, 1) & -2, 2)};
}

// From one tile up to so many rows, reading floats from memory takes as long as multiplying them.
constexpr Index kMostRowsInPieces = 4 * kMR;

// Those take a block in pieces that stay in the L1 cache, and fetch only two pieces ahead, so that
// memory is never idle. The sums run on from piece to piece, and have the whole block's bits.
void multiply_in_pieces(const PanelProduct& p, PanelBlock piece, Index rows) {
  constexpr Index kPieceBytes = 12 << 10, kStepBytes = kNV * kVectorBytes;
  constexpr Index kSteps = kPieceBytes / kStepBytes;
  Vec<float> sums[kMostRowsInPieces * kNV];
  const char* const end = p.panels + p.layout.outputs * output_bytes(p.layout);
  for (Index left = piece.depth; left > 0; left -= kSteps) {
    const char* const b = static_cast<const char*>(piece.b);
    piece.depth = min(kSteps, left);
    const Index bytes = piece.depth * kStepBytes;
    const auto ahead = [&](Index at) { return b + min(2 * kPieceBytes + at, end - b); };
    piece.fetch = paced({ahead(0), ahead(bytes)}, piece, rows);
    piece.suspended = left > kSteps ? sums : nullptr;
    multiply_whole<float>(piece, 0, rows);
    piece.a += piece.depth;
    piece.b = b + bytes;
    piece.resumed = sums;
  }
}

void multiply_slab(const TiledPanels& problem, Range rows, Range outputs, Range steps,
                   Arena arena) {
  const PanelProduct& p = problem.product;
  float* const widened = arena.take<float>(p.depth_block * kPanelWidth);
  Rows<float> a{reinterpret_cast<const float*>(address(p.a, rows.begin, steps.begin)), p.a.step};
  if (problem.copies_a) {
    const Index stride = padded_stride<float>(size(steps));
    float* const copy = arena.take<float>(size(rows) * stride);
    pack_along(p.a, rows, steps, copy, stride);
    a = {copy, stride};
  }
  const auto block_after = [&](Index output, Index k) -> Bytes {
    if (k + p.depth_block < steps.end) return locate(p, output, k + p.depth_block);
    output += kPanelWidth;
    if (output < outputs.end) return locate(p, output, steps.begin);
    if (steps.end < p.layout.depth) return locate(p, outputs.begin, steps.end);
    if (output < p.layout.outputs) return locate(p, output, 0);
    return rows.end < p.a.count ? locate(p, 0, 0) : Bytes{};
  };
  const bool fetches_b = !(problem.is_weight_cached && rows.begin > 0);
  const bool takes_pieces = p.layout.dtype == DType::kFloat32 && !problem.is_weight_cached &&
                            size(rows) >= kMR && size(rows) <= kMostRowsInPieces;
  for (Index output = outputs.begin; output < outputs.end; output += kPanelWidth) {
    for (Index k = steps.begin; k < steps.end; k += p.depth_block) {
      PanelBlock block =
          block_at(p, {a.first + (k - steps.begin), a.stride}, rows.begin, output, k, widened);
      if (takes_pieces && block.width == kPanelWidth) {
        multiply_in_pieces(p, block, size(rows));
        continue;
      }
      if (fetches_b) block.fetch = paced(block_after(output, k), block, size(rows));
      with_panel_type(p.layout.dtype,
                      [&](auto value) { multiply_panel<decltype(value)>(block, size(rows)); });
    }
  }
}

void tile_panels(const TiledPanels& problem, const Share& share) {
  const PanelProduct& p = problem.product;
  const Index parts = problem.parts, depth = p.layout.depth;
  const auto start_of = [&](Index part) {
    return split(p.layout.outputs, parts, part, kPanelWidth).begin;
  };
  for (Index unit = share.begin, count; unit < share.end; unit += count) {
    const Index part = unit % parts;
    count = min(parts - part, share.end - unit);  // These have the same rows.
    const Range rows = split(p.a.count, problem.row_blocks, unit / parts, kMR);
    const Range outputs{start_of(part), start_of(part + count)};
    for (Index k = 0; k < depth && size(rows) > 0; k += problem.slab) {
      if (k > 0 && cancelled()) return;
      multiply_slab(problem, rows, outputs, {k, min(k + problem.slab, depth)},
                    Arena(share.scratch));
    }
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(StreamedPanels, stream_panels);
OPSMITH_PLAIN_KERNEL(TiledPanels, tile_panels);

}  // namespace opsmith
