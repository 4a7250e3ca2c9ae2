// Chooses the keys and the method that rows are sorted by, and lays out the memory for it.
#pragma once

#include "ops/common/operator.h"
#include "ops/sort/kernels/sort.h"

namespace opsmith {

inline constexpr double kSortCost = 14;  // Cycles for each element.

inline int fraction_bits_of(DType dtype) {
  constexpr int kByFloat[] = {10, 7, 23, 52};
  return kByFloat[static_cast<int>(dtype) - static_cast<int>(DType::kFloat16)];
}

template <class Key>
KeyCode<Key> key_code(DType dtype, bool ascends) {
  const Key sign = std::uint64_t{1} << (8 * item_size(dtype) - 1), flip = ascends ? 0 : -1;
  if (is_float(dtype)) {
    const int fraction_bits = fraction_bits_of(dtype);
    const Key infinity = (static_cast<std::make_unsigned_t<Key>>(sign) - 1) >> fraction_bits
                                                                                   << fraction_bits;
    return {sign, infinity, flip};
  }
  // Zero-extension makes a narrow value unsigned, and keys are signed.
  const bool is_signed = dtype >= DType::kInt8 && dtype <= DType::kInt64;
  const bool is_narrow = item_size(dtype) < static_cast<Index>(sizeof(Key));
  return {0, 0, is_signed == is_narrow ? sign ^ flip : flip};
}

struct SortShape {
  Index rows, count, wanted, key_bytes;
  bool is_strided;    // In the data or in the results.
  bool holds_order;   // A result is contiguous int64 indices of whole rows.
  bool is_of_values;  // Only whole rows of values are wanted, and they are as wide as keys.
};

constexpr Choices<4> choices(SortMethod) { return {"count", "radix", "select", "network"}; }

inline const Registration kSortMethods = register_methods<SortMethod>("sort");

inline bool network_can_sort(const SortShape& shape) {
  const Index lanes = (16 << static_cast<int>(Isa{active_isa})) / shape.key_bytes;
  return shape.is_of_values && !shape.is_strided && shape.count >= kFewestNetworkValues &&
         shape.count <= kMostNetworkVectors * lanes;
}

// It pads a row to a multiple of 16 vectors, and needs an instruction for the keys' minimum.
inline bool network_is_fastest(const SortShape& shape) {
  const Isa least = shape.key_bytes == 4 ? Isa::kAvx2 : Isa::kAvx512;
  return network_can_sort(shape) && active_isa >= least && shape.count > 128;
}

inline SortMethod fastest_sort(const SortShape& shape) {
  if (network_is_fastest(shape)) return SortMethod::kNetwork;
  // Counting takes count^2 steps for a vector of rows, however few of its lanes are used.
  const Index longest_counted = shape.rows >= 4 ? 640 / shape.key_bytes : 24;
  const bool selects = shape.wanted <= shape.count / 8;
  if (shape.count <= (selects ? min(longest_counted, 48) : longest_counted)) {
    return SortMethod::kCount;
  }
  return selects ? SortMethod::kSelect : SortMethod::kRadix;
}

inline SortMethod choose_sort(const SortShape& shape) {
  const auto can_sort = [&](SortMethod method) {
    if (method == SortMethod::kNetwork) return network_can_sort(shape);
    // Counting never looks for an interrupt.
    return method != SortMethod::kCount || shape.count <= 4096;
  };
  return choose_method<SortMethod>(can_sort, [&] { return fastest_sort(shape); });
}

// `threads` is how many share one row.
inline SortPlan plan_sort(SortMethod method, const SortShape& shape, Index block, Index threads) {
  SortPlan plan{};
  plan.method = method;
  plan.block = block;
  plan.in_place = shape.holds_order && plan.method != SortMethod::kSelect;
  const Index ordered = plan.method == SortMethod::kSelect ? shape.wanted : shape.count;
  // An odd number of cache lines keeps a block's rows in different cache sets.
  plan.key_stride = round_up(shape.count, 32) + 16;
  plan.order_stride = plan.in_place || block == 1 ? ordered : round_up(ordered, 16) + 8;

  const auto take = [&](Index bytes) {
    plan.bytes += round_up(bytes, 64);
    return plan.bytes - round_up(bytes, 64);
  };
  plan.order = take(plan.in_place ? 0 : 8 * block * plan.order_stride);
  if (plan.method == SortMethod::kCount) {
    plan.keys = take(64 * shape.count);
    plan.spare = take(64 * shape.count);
    return plan;
  }
  plan.tables = take(split_table_bytes(split_sizes(ordered, threads)));
  plan.spare = take(8 * ordered + 64);
  if (plan.method == SortMethod::kSelect) {
    plan.selectors = clamp(shape.count / max(16 * shape.wanted, 1 << 14), 1, threads);
    plan.candidates = take(plan.selectors * selector_bytes(shape.wanted, shape.key_bytes));
    plan.samples = take(plan.selectors * sample_bytes(shape.count, shape.wanted, shape.key_bytes));
    plan.keys = take(block > 1 ? block * plan.key_stride * shape.key_bytes : 0);
    return plan;
  }
  // Where items hold whole keys, those are done with before the spare items are needed.
  const bool keys_expire = block == 1 && shape.key_bytes == 4 && shape.count <= Index{1} << 31;
  plan.keys = keys_expire ? plan.spare : take(block * plan.key_stride * shape.key_bytes);
  return plan;
}

// For threads that each take rows of their own. Its memory may not fit their scratch.
inline SortPlan plan_sort_by_rows(SortMethod method, const SortShape& shape, Index threads) {
  if (method == SortMethod::kCount) return plan_sort(method, shape, kMaxSortBlock, 1);
  Index block = shape.is_strided ? clamp(ceil_div(shape.rows, threads), 1, kMaxSortBlock) : 1;
  SortPlan plan = plan_sort(method, shape, block, 1);
  while (block > 1 && plan.bytes > kSortWorkspaceBytes) plan = plan_sort(method, shape, --block, 1);
  return plan;
}

}  // namespace opsmith
