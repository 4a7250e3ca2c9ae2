#include "ops/matrix/kernels/product.h"

#include "ops/matrix/kernels/gemm.h"

namespace opsmith {
namespace {

template <class T>
bool multiply_block(const MatrixProduct<T>& p, Index matrix, Range rows, Range columns,
                    Arena arena) {
  constexpr Index kRowsTogether = 8 * kMR;
  const T* const a = p.a + matrix * p.rows * p.depth;
  const T* const b = p.b + matrix * p.depth * p.columns;
  T* const c = p.c + matrix * p.rows * p.columns + columns.begin;
  const Index step = even_block(p.depth, p.kPackedDepth);
  const Index width = size(columns), b_stride = padded_stride<T>(width);
  const Index a_stride = padded_stride<T>(step);
  T* const packed_b = arena.take<T>(step * b_stride);
  T* const packed_a = arena.take<T>(kRowsTogether * a_stride);

  for (Index k = 0; k < p.depth; k += step) {
    Gemm<T> g{0,         width, min(step, p.depth - k), packed_a, a_stride, packed_b, b_stride, c,
              p.columns, k > 0};
    if (k + step >= p.depth) g.epilogue = from_filter(p.epilogue, columns.begin);
    const T* const b_rows = b + k * p.columns + columns.begin;
    if (p.transpose_b) {
      transpose(b + columns.begin * p.depth + k, p.depth, width, g.k, packed_b, b_stride, true);
    } else if (size(rows) <= 2 * kMR && p.columns <= 256 && width % kLanes<T> == 0) {
      // Too few rows use b to pay for a copy.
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

// Sets or adds to `c` the sum of kCount rows of b, each times its factor.
template <int kCount, class T>
void add_scaled_rows(const T* factors, Index factor_step, const T* b, Index b_stride, T* c,
                     Index width, bool adds) {
  Vec<T> scales[kCount];
  OPSMITH_UNROLL
  for (int i = 0; i < kCount; ++i) scales[i] = splat(factors[i * factor_step]);
  for_each_vector<T>(width, [&](Index at, Index lanes) {
    Vec<T> sum{};
    OPSMITH_UNROLL
    for (int i = 0; i < kCount; ++i)
      sum = fma(scales[i], load_up_to(b + i * b_stride + at, lanes), sum);
    store_up_to(c + at, adds ? load_up_to(c + at, lanes) + sum : sum, lanes);
  });
}

template <class T>
bool stream_block(const MatrixProduct<T>& p, Index matrix, Range rows, Range columns, Arena) {
  constexpr Index kTogether = 8;
  const T* const a = p.a + matrix * p.rows * p.depth;
  const T* const b = p.b + matrix * p.depth * p.columns + columns.begin;
  T* const c = p.c + matrix * p.rows * p.columns + columns.begin;
  const Index row_step = p.transpose_a ? 1 : p.depth, depth_step = p.transpose_a ? p.rows : 1;
  for (Index k = 0; k < p.depth;) {
    const bool is_whole = k + kTogether <= p.depth;
    for (Index row = rows.begin; row < rows.end; ++row) {
      (is_whole ? add_scaled_rows<kTogether, T>
                : add_scaled_rows<1, T>)(a + row * row_step + k * depth_step, depth_step,
                                         b + k * p.columns, p.columns, c + row * p.columns,
                                         size(columns), k > 0);
    }
    k += is_whole ? kTogether : 1;
    if (k % 4096 == 0 && cancelled()) return false;
  }
  return true;
}

template <class T>
void matrix_product(const MatrixProduct<T>& p, const Share& share) {
  const auto block = p.streams ? stream_block<T> : multiply_block<T>;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index strip = unit / p.row_blocks;
    const Range rows = split(p.rows, p.row_blocks, unit % p.row_blocks, kMR);
    const Range columns =
        split(p.columns, p.column_blocks, strip % p.column_blocks, p.kColumnsTogether);
    if (size(rows) == 0 || size(columns) == 0) continue;
    if (!block(p, strip / p.column_blocks, rows, columns, Arena(share.scratch))) return;
  }
}

}  // namespace

OPSMITH_KERNEL(MatrixProduct, matrix_product);

}  // namespace opsmith
