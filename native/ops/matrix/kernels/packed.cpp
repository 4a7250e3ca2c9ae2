// Products by the microkernel, with the lanes along the rows or along the columns.
#include "ops/matrix/kernels/product.h"
#include "ops/matrix/kernels/reading.h"

namespace opsmith {
namespace {

// Only for fetching, so it need not be exact.
template <class T>
Upcoming<T> upcoming_lines(const Factor& f, const char* first, Index stride, Index count) {
  constexpr Index kBytes = sizeof(T);
  return {reinterpret_cast<const T*>(reinterpret_cast<Index>(first) & -kBytes),
          stride * f.item_bytes / kBytes, count};
}

// Runs `g` with the rows of `f` from `first` on as A. If they are to be packed, that is done for
// kRows at a time, while the ones after them are fetched.
template <Index kRows, class T>
void multiply_factor(Gemm<T> g, const Factor& f, Index first, Index k, T* room) {
  // Short rows that lie far apart collide with the stores to C, and are cheap to pack for many.
  const bool is_scattered = g.n >= 256 && g.k <= 128 && f.step >= 4 * g.k && g.upcoming.count == 0;
  const bool is_packed = f.dtype != kDTypeOf<T> || !runs_along_depth(f) || is_scattered;
  for (Index row = first, end = first + g.m; row < end; row += g.m, g.c += g.m * g.c_stride) {
    Rows<T> a{reinterpret_cast<const T*>(address(f, row, k)), f.step};
    if (is_packed) {
      g.m = min(kRows, end - row);
      a = {room, padded_stride<T>(g.k)};
      pack_along(f, {row, row + g.m}, {k, k + g.k}, room, a.stride);
    }
    g.a = a.first;
    g.a_stride = a.stride;
    if (is_packed && runs_along_depth(f)) {
      g.upcoming =
          upcoming_lines<T>(f, address(f, row + g.m, k), f.step, min(kRows, end - row - g.m));
    }
    multiply(g);
  }
}

template <class T>
void rows_product(const RowsProduct<T>& p, const Share& share) {
  constexpr Index kWeightRows = 2 * kMR;
  const Product<T>& m = p.product;
  const auto [blocks, parts] = p.blocking;
  Arena arena(share.scratch);
  T* const weight_room = arena.take<T>(kWeightRows * padded_stride<T>(kDenseDepth));
  T* const data_room = arena.take<T>(kDenseBlock * padded_stride<T>(kDenseDepth));
  for (Index unit = share.begin; unit < share.end; ++unit) {
    // Cut finer than the widest tiles, so that the last block is not a lone vector.
    const Range rows = split(m.a.count, blocks, unit / parts, min(kNR<T>, 16));
    const Range outputs = split(m.b.count, parts, unit % parts, kMR);
    if (size(rows) == 0) continue;
    multiply_dense_block(
        size(rows), [&](Range depth) { return read_along(m.a, rows, depth, data_room); },
        [&](const Gemm<T>& g, Index output, Index k) {
          multiply_factor<kWeightRows>(g, m.b, outputs.begin + output, k, weight_room);
        },
        from_filter(m.epilogue, outputs.begin), size(outputs), m.depth,
        m.c + rows.begin * m.b.count + outputs.begin, m.b.count, arena);
  }
}

template <class T>
bool multiply_block(const ColumnsProduct<T>& problem, Index matrix, Range rows, Range columns,
                    Arena arena) {
  constexpr Index kRowsTogether = 8 * kMR;
  const Product<T>& p = problem.product;
  const Operands<T> m(p, matrix);
  const Index step = problem.packed_depth;
  const Index width = size(columns), b_stride = padded_stride<T>(width);
  T* const packed_b = arena.take<T>(step * b_stride);
  T* const packed_a = arena.take<T>(kRowsTogether * padded_stride<T>(step));
  T* const c = m.c + rows.begin * m.b.count + columns.begin;
  // Too few rows may use b to pay for a copy.
  const bool reads_in_place = m.b.dtype == kDTypeOf<T> && runs_across_depth(m.b) &&
                              size(rows) <= 2 * kMR && m.b.depth_step <= 256 &&
                              width % kLanes<T> == 0;

  for (Index k = 0; k < p.depth; k += step) {
    Gemm<T> g{size(rows), width, min(step, p.depth - k), nullptr, 0, packed_b, b_stride, c,
              m.b.count,  k > 0};
    if (k + step >= p.depth) g.epilogue = from_filter(p.epilogue, columns.begin);
    if (reads_in_place) {
      g.b = reinterpret_cast<const T*>(address(m.b, columns.begin, k));
      g.b_stride = m.b.depth_step;
    } else {
      pack_across(m.b, columns, {k, k + g.k}, packed_b, b_stride);
    }
    if (problem.fetches_b && m.a.dtype == kDTypeOf<T> && k + step < p.depth) {
      // A product fetches lines as long as it is deep, so it goes a square at a time.
      for (Index at = 0; at < width; at += step, g.b += step, g.c += step) {
        g.n = min(step, width - at);
        g.upcoming = upcoming_lines<T>(m.b, address(m.b, columns.begin + at, k + step),
                                       m.b.depth_step, step);
        multiply_factor<kRowsTogether>(g, m.a, rows.begin, k, packed_a);
      }
    } else {
      multiply_factor<kRowsTogether>(g, m.a, rows.begin, k, packed_a);
    }
    if ((k + step) >> 12 != k >> 12 && cancelled()) return false;
  }
  return true;
}

template <class T>
void columns_product(const ColumnsProduct<T>& p, const Share& share) {
  const Product<T>& all = p.product;
  const bool is_cut = p.row_blocks * p.column_blocks > 1;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    Range rows{0, all.a.count}, columns{0, all.b.count};
    Index matrix = unit;
    if (is_cut) {  // These divisions take as long as a small matrix.
      const Index strip = unit / p.row_blocks;
      rows = split(all.a.count, p.row_blocks, unit % p.row_blocks, kMR);
      columns = split(all.b.count, p.column_blocks, strip % p.column_blocks, p.kColumnsTogether);
      matrix = strip / p.column_blocks;
    }
    if (size(rows) == 0 || size(columns) == 0) continue;
    if (!multiply_block(p, matrix, rows, columns, Arena(share.scratch))) return;
  }
}

}  // namespace

OPSMITH_KERNEL(RowsProduct, rows_product);
OPSMITH_KERNEL(ColumnsProduct, columns_product);

}  // namespace opsmith
