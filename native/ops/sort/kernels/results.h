// From the order of a block of rows to the values, indices and mask that were asked for.
#pragma once

#include "ops/sort/kernels/radix.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

struct RowBlock {
  Index rows;
  const char* sources[kMaxSortBlock];
  Index outers[kMaxSortBlock], inners[kMaxSortBlock];
  Item* order;  // The first row's; the others follow at the plan's stride.
};

// The float16 bits of a whole number up to 2048.
inline std::uint16_t half_of(Index number) {
  if (number == 0) return 0;
  const int exponent = bit_width(number) - 1;
  return ((exponent + 14) << 10) + (number << 10 >> exponent);
}

// Sets the results in `places` of each row to `make(source of the row, position)`.
template <class Key, class Make>
OPSMITH_INLINE void write_each(const Sort<Key>& p, const RowBlock& block, Range places,
                               void* result, Make make) {
  using T = decltype(make(nullptr, 0));
  const Index inner = p.inner;
  // A few places of each row at a time, while the lines that the rows share are in L1.
  const Index together = inner == 1 || block.rows == 1 ? size(places) : 8;
  for (Index first = places.begin; first < places.end; first += together) {
    const Index count = min(together, places.end - first);
    for (Index r = 0; r < block.rows; ++r) {
      T* target =
          static_cast<T*>(result) + (block.outers[r] * p.wanted + first) * inner + block.inners[r];
      const Item* order = block.order + r * p.plan.order_stride + first;
      const char* source = block.sources[r];
#pragma GCC unroll 2
      for (Index i = 0; i < count; ++i, target += inner) *target = make(source, order[i]);
    }
  }
}

template <class Key>
void write_indices(const Sort<Key>& p, const RowBlock& block, Range places) {
  const auto write_as = [&](auto zero) {
    write_each(p, block, places, p.indices,
               [](const char*, Index at) { return static_cast<decltype(zero)>(at); });
  };
  switch (p.index_dtype) {
    case DType::kInt64:
    case DType::kUInt64:
      return write_as(std::uint64_t{});
    case DType::kInt32:
    case DType::kUInt32:
      return write_as(std::uint32_t{});
    case DType::kInt16:
    case DType::kUInt16:
      return write_as(std::uint16_t{});
    case DType::kFloat64:
      return write_as(double{});
    case DType::kFloat32:
      return write_as(float{});
    case DType::kFloat16:
      return write_each(p, block, places, p.indices,
                        [](const char*, Index at) { return half_of(at); });
    default:
      return write_as(std::uint8_t{});
  }
}

template <class Key>
void write_results(const Sort<Key>& p, const RowBlock& block, Range places) {
  if (p.indices && !p.plan.in_place) write_indices(p, block, places);
  with_raw_type<Key>(p.item_bytes, [&](auto zero) {
    using Raw = decltype(zero);
    // Values are fetched, not decoded from keys, so that zeros and NaN keep their bits.
    if (p.values) {
      write_each(p, block, places, p.values, [step = p.step](const char* source, Index at) {
        return read_raw<Raw>(source + at * step);
      });
    }
    for (Index r = 0; p.mask && r < block.rows; ++r) {
      Raw* row = static_cast<Raw*>(p.mask) + block.outers[r] * p.count * p.inner + block.inners[r];
      const Item* order = block.order + r * p.plan.order_stride;
      for (Index i = places.begin; i < places.end; ++i) row[order[i] * p.inner] = p.one;
    }
  });
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
