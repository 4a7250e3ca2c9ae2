// The methods of a plain matrix product, and which of them is the fastest.
#pragma once

#include "ops/common/operator.h"
#include "ops/matrix/blocking.h"
#include "ops/matrix/kernels/product.h"
#include "ops/matrix/kernels/small.h"

namespace opsmith {

enum class ProductMethod { kDotProducts, kPackedRows, kPackedColumns, kStreamed, kLanes, kSmall };

constexpr Choices<6> choices(ProductMethod) {
  return {"dot_products", "packed_rows", "packed_columns", "streamed", "lanes", "small"};
}

// No choice depends on a factor's dtype, so that a narrow one gives the bits of its cast.
template <class T>
class ProductChoice {
 public:
  explicit ProductChoice(const Product<T>& p)
      : p_(p), rows_(p.a.count), columns_(p.b.count), depth_(p.depth) {}

  // Which factor streams past the other, for a method that needs it to run a certain way.
  bool dots_b() const {
    return runs_along_depth(p_.b) && (columns_ >= rows_ || !runs_along_depth(p_.a));
  }
  bool streams_b() const {
    return runs_across_depth(p_.b) && (columns_ >= rows_ || !runs_across_depth(p_.a));
  }

  bool has_rows_in_lanes() const {
    return p_.batch == 1 || (rows_ >= 32 && !(p_.batch_axes->size >= 16 && fits_a_lane(rows_)));
  }
  Index lane_items() const { return has_rows_in_lanes() ? rows_ : p_.batch_axes->size; }

  // Cycles for each of them.
  double lane_item_cost() const {
    const Index lanes = active_lanes(sizeof(T)), rows = has_rows_in_lanes() ? 1 : rows_;
    const Index moved = rows * (depth_ + columns_) + (has_rows_in_lanes() ? 0 : columns_ * depth_);
    return (9.0 * moved + 2.0 * rows * columns_ * (depth_ + 2)) / lanes;
  }

  [[gnu::always_inline]] bool can_compute(ProductMethod method) const {
    if (depth_ == 0 && method != ProductMethod::kDotProducts) return false;
    switch (method) {
      case ProductMethod::kDotProducts:
        return runs_along_depth(p_.a) || runs_along_depth(p_.b);
      case ProductMethod::kPackedRows:
        return runs_along_depth(p_.b) && p_.batch == 1;
      case ProductMethod::kStreamed:
        return (runs_across_depth(p_.a) || runs_across_depth(p_.b)) &&
               (streams_b() ? rows_ : columns_) <= StreamedProduct<T>::kMostSmallRows;
      case ProductMethod::kLanes:
        return fits_a_lane(has_rows_in_lanes() ? 1 : rows_);
      case ProductMethod::kSmall:
        return p_.batch == 1 && max(max(rows_, columns_), depth_) <= SmallProduct<T>::kLongestSide;
      default:
        return true;
    }
  }

  [[gnu::always_inline]] ProductMethod fastest() const {
    if (depth_ == 0) return ProductMethod::kDotProducts;
    if (can_compute(ProductMethod::kSmall) && rows_ * columns_ * (depth_ + 2) <= 48)
      return ProductMethod::kSmall;
    if (p_.batch * rows_ >= 12 && suits_lanes()) return ProductMethod::kLanes;
    const Index small = min(rows_, columns_), large = max(rows_, columns_);
    const Factor &larger = columns_ >= rows_ ? p_.b : p_.a,
                 &smaller = columns_ >= rows_ ? p_.a : p_.b;
    // A small factor that runs the wrong way is worth transposing only for many rows of the other.
    if (runs_along_depth(larger) && (runs_along_depth(smaller) || large >= 16) &&
        suits_dot_products(small)) {
      return ProductMethod::kDotProducts;
    }
    // So narrow a result would leave the other methods' vectors nearly empty.
    if (large <= 8 && depth_ >= 32 && depth_ <= 1 << 14 &&
        can_compute(ProductMethod::kDotProducts)) {
      return ProductMethod::kDotProducts;
    }
    if (can_compute(ProductMethod::kStreamed) && suits_streaming()) return ProductMethod::kStreamed;
    return can_compute(ProductMethod::kPackedRows) && suits_packed_rows()
               ? ProductMethod::kPackedRows
               : ProductMethod::kPackedColumns;
  }

 private:
  bool fits_a_lane(Index rows) const {
    return max(max(rows, columns_) * depth_, rows * columns_) <= LaneProduct<T>::kMostValues;
  }

  // Against the cycles that a row takes by dot products, or by the microkernel in its mostly empty
  // tiles, and those that they take to start on a matrix.
  [[gnu::noinline]] bool suits_lanes() const {
    if (!can_compute(ProductMethod::kLanes)) return false;
    const Index lanes = active_lanes(sizeof(T)), items = lane_items();
    const double ours = max(items, lanes) * lane_item_cost() + 200;
    const double by_dots = 15 + columns_ * (5 + 1.0 * depth_ / lanes);
    const double by_tiles = 12 + ceil_div(columns_, lanes) * (4.0 + depth_);
    const double matrix =
        std::min(rows_ * by_dots + (runs_along_depth(p_.b) ? 100 : 300), rows_ * by_tiles + 300);
    return has_rows_in_lanes() ? ours < matrix - 100 : ours < items * matrix;
  }

  // A dot product ends in a sum across lanes, which only a long one pays for.
  bool suits_dot_products(Index small) const {
    if (p_.batch > 1) {  // As in attention from a few queries.
      return (small <= 8 && depth_ >= 64) || (small == 1 && depth_ >= (columns_ == 1 ? 16 : 32));
    }
    if (1.0 * rows_ * columns_ * depth_ < 512) return true;
    if (depth_ < 32 && columns_ >= 64) return false;
    const Index lanes = active_lanes(sizeof(T));
    return small < (depth_ < 64 ? 4 : 14) ||
           (depth_ >= 128 && small < 24 && 4 * small < 3 * round_up(small, 2 * lanes));
  }

  // For few rows, the other factor is not worth copying. More than 4 need it to be long both ways.
  bool suits_streaming() const {
    const Index small = streams_b() ? rows_ : columns_, large = streams_b() ? columns_ : rows_;
    if (!streams_b() && large < 16) return false;
    return small <= 4 || (small <= 24 && large >= 64 && depth_ >= 64 && large * depth_ >= 1 << 16);
  }

  // The lanes run along the rows, which transposes a and c, or along the columns, which transposes
  // b and passes over c for each block of the depth.
  [[gnu::noinline]] bool suits_packed_rows() const {
    const Index lanes = active_lanes(sizeof(T));
    const double turning_a = runs_along_depth(p_.a) ? 0 : kTransposeCost;
    const double along_columns = lane_waste(columns_, lanes) * (1 + 2 * kTransposeCost / rows_ +
                                                                turning_a / min(columns_, 256)) +
                                 (depth_ > ColumnsProduct<T>::kPackedDepth ? 0.05 : 0);
    const double along_rows =
        lane_waste(rows_, lanes) *
        (1 + (kTransposeCost + turning_a) / columns_ + 2 * kTransposeCost / depth_);
    return along_rows <= along_columns;
  }

  const Product<T>& p_;
  const Index rows_, columns_, depth_;
};

}  // namespace opsmith
