#include "kernels/matrix_product.h"

#include "kernels/copy.h"
#include "kernels/gemm.h"

namespace opsmith {
namespace {

template <class T>
bool multiply_block(const MatrixProduct<T>& p, Index matrix, Range rows, Range columns,
                    Arena arena) {
  constexpr Index kRowsTogether = 8 * kMR;
  const T* const a = p.a + matrix * p.rows * p.depth;
  const T* const b = p.b + matrix * p.depth * p.columns;
  T* const c = p.c + matrix * p.rows * p.columns + columns.begin;
  const bool streams = p.rows <= p.kMostStreamedRows && !p.transpose_b;
  const Index step = even_block(p.depth, streams ? p.kStreamedDepth : p.kPackedDepth);
  const Index width = size(columns), b_stride = padded_stride<T>(width);
  const Index a_stride = padded_stride<T>(step);
  T* const packed_b = arena.take<T>(step * b_stride);
  T* const packed_a = arena.take<T>(kRowsTogether * a_stride);

  for (Index k = 0; k < p.depth; k += step) {
    Gemm<T> g{0,         width, min(step, p.depth - k), packed_a, a_stride, packed_b, b_stride, c,
              p.columns, k > 0};
    const T* const b_rows = b + k * p.columns + columns.begin;
    if (p.transpose_b) {
      transpose(b + columns.begin * p.depth + k, p.depth, width, g.k, packed_b, b_stride, true);
    } else if (streams && width % kLanes<T> == 0) {
      g.b = b_rows;
      g.b_stride = p.columns;
    } else {
      for (Index i = 0; i < g.k; ++i) {
        gather_row<T>(b_rows + i * p.columns, 1, {0, width}, width, 0, packed_b + i * b_stride);
      }
    }
    for (Index row = rows.begin; row < rows.end; row += kRowsTogether) {
      g.m = min(kRowsTogether, rows.end - row);
      g.c = c + row * p.columns;
      if (p.transpose_a) {
        transpose(a + k * p.rows + row, p.rows, g.k, g.m, packed_a, a_stride, true);
      } else {
        g.a = a + row * p.depth + k;
        g.a_stride = p.depth;
      }
      multiply(g);
    }
    if ((k + step) >> 12 != k >> 12 && cancelled()) return false;
  }
  return true;
}

template <class T>
void matrix_product(const MatrixProduct<T>& p, const Share& share) {
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index strip = unit / p.row_blocks;
    const Range rows = split(p.rows, p.row_blocks, unit % p.row_blocks, kMR);
    const Range columns =
        split(p.columns, p.column_blocks, strip % p.column_blocks, p.kColumnsTogether);
    if (size(rows) == 0 || size(columns) == 0) continue;
    if (!multiply_block(p, strip / p.column_blocks, rows, columns, Arena(share.scratch))) return;
  }
}

}  // namespace

OPSMITH_KERNEL(MatrixProduct, matrix_product);

}  // namespace opsmith
