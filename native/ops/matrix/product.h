// The methods of a plain matrix product: choosing one, and running it.
#pragma once

#include "ops/common/operator.h"
#include "ops/matrix/blocking.h"
#include "ops/matrix/kernels/dense.h"
#include "ops/matrix/kernels/product.h"

namespace opsmith {

enum class ProductMethod { kDotProducts, kPackedRows, kPackedColumns, kStreamed };

constexpr Choices<4> choices(ProductMethod) {
  return {"dot_products", "packed_rows", "packed_columns", "streamed"};
}

inline const Registration kProductMethods = register_methods<ProductMethod>("product");

// Whether both operands run along the depth. A single row or column is stored as its transpose is.
inline bool is_dense(const ProductShape& s) {
  return (!s.transpose_a || s.rows == 1) && (s.transpose_b || s.columns == 1);
}

inline bool can_compute(ProductMethod method, const ProductShape& s) {
  if (method == ProductMethod::kDotProducts) return is_dense(s);
  if (s.depth == 0) return false;
  if (method == ProductMethod::kPackedRows) return is_dense(s) && s.batch == 1;
  // Streaming sums in shorter blocks, so a deep sum would drift.
  return method == ProductMethod::kPackedColumns || (!s.transpose_b && s.depth <= 8192);
}

template <class T>
[[gnu::always_inline]] inline ProductMethod fastest_product(const ProductShape& s) {
  const Index small = min(s.rows, s.columns);
  if (!is_dense(s) || s.batch > 1) {
    // Attention from a few queries: the keys are not worth transposing.
    if (is_dense(s) && small <= 8 && s.depth >= 64) return ProductMethod::kDotProducts;
    // For so few rows, b is not worth copying.
    const bool streams = s.rows <= 4 && can_compute(ProductMethod::kStreamed, s);
    return streams ? ProductMethod::kStreamed : ProductMethod::kPackedColumns;
  }
  // A dot product ends in a sum across lanes, which only a long one pays for.
  const Index lanes = active_lanes(sizeof(T));
  if (small < (s.depth < 64 ? 4 : 14) || 1.0 * s.rows * s.columns * s.depth < 512 ||
      (s.depth >= 128 && small < 24 && 4 * small < 3 * round_up(small, 2 * lanes))) {
    return ProductMethod::kDotProducts;
  }
  // The lanes run along the rows, which transposes a and c, or along the columns, which transposes
  // b and passes over c for each block of the depth.
  const double along_columns = lane_waste(s.columns, lanes) * (1 + 2 * kTransposeCost / s.rows) +
                               (s.depth > MatrixProduct<T>::kPackedDepth ? 0.05 : 0);
  const double along_rows =
      lane_waste(s.rows, lanes) * (1 + kTransposeCost / s.columns + 2 * kTransposeCost / s.depth);
  return along_columns < along_rows ? ProductMethod::kPackedColumns : ProductMethod::kPackedRows;
}

// The result is not empty. Only a single dense product may have no depth.
template <class T>
[[gnu::always_inline]] inline ProductMethod choose_product(const ProductShape& s) {
  return choose_method<ProductMethod>(
      [&](ProductMethod method) { return can_compute(method, s); },
      [&]() __attribute__((always_inline)) { return fastest_product<T>(s); });
}

template <class T>
void run_by_columns(const Out& out, MatrixProduct<T> p) {
  const double outputs = static_cast<double>(p.batch) * p.rows * p.columns;
  const double cost =
      kProductCost<T> * outputs * p.depth * (1 + 6.0 / p.rows) + 0.3 * outputs + 100.0 * p.batch;
  const Index threads = threads_for(cost);
  // The packed part of b fills half of a small L2 cache, so a shallow product takes more columns.
  const Index widest = p.streams ? 2048 : clamp(256 * p.kPackedDepth / p.depth, 256, 2048);
  p.column_blocks = ceil_div(p.columns, widest);
  if (p.batch * p.column_blocks < 4 * threads) {
    const Index most = ceil_div(p.columns, 2 * p.kColumnsTogether);
    p.column_blocks = min(round_up(p.column_blocks, threads), max(most, p.column_blocks));
  }
  const Index strips = p.batch * p.column_blocks;
  p.row_blocks = max(filter_parts(strips, p.rows, 24, cost), ceil_div(p.rows, 2048));
  solve(out, p, strips * p.row_blocks, cost);
}

// Inlined, so that a tiny call builds its problem once, with no copy to wait for.
template <class T>
[[gnu::always_inline]] inline void run_product(const Out& out, const Product<T>& p,
                                               ProductMethod method) {
  const auto dense = [&] {
    return Dense<T>{p.a, p.b, p.epilogue, p.c, p.rows, p.columns, p.depth};
  };
  const auto flush = FlushToZero::for_product<T>(0.1 * p.batch * p.rows * p.columns * p.depth);
  if (running(method) == ProductMethod::kDotProducts) {
    const double small = min(p.rows, p.columns);
    const Index large = max(p.rows, p.columns);
    solve(out, ThinDense<T>{dense()}, p.batch * ceil_div(large, ThinDense<T>::kRowsTogether),
          p.batch * large * (kProductCost<T> * (small + 2) * p.depth + 6 * small));
  } else if (method == ProductMethod::kPackedRows) {
    const double cost = (kProductCost<T> * p.depth + 0.5) * p.rows * p.columns;
    const Blocking blocking = plan_blocks(1, p.rows, kDenseBlock, p.columns, cost);
    solve(out, BlockedDense<T>{dense(), blocking}, blocking.blocks * blocking.parts, cost);
  } else {
    run_by_columns<T>(out, {p, method == ProductMethod::kStreamed, 1, 1});
  }
}

}  // namespace opsmith
