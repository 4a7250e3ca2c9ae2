// From values to keys that order as the values do: -0.0 ties with 0.0, and NaN comes last.
#pragma once

#include "ops/sort/kernels/sort.h"
#include "simd/shuffle.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

using Item = std::int64_t;  // A key above its position. Never negative.

template <class Key>
using Unsigned = std::make_unsigned_t<Key>;

// Calls `body` with a zero of the unsigned type of that size, which is at most a Key's.
template <class Key, class Body>
OPSMITH_INLINE void with_raw_type(Index bytes, Body body) {
  if constexpr (sizeof(Key) == 8) {
    body(std::uint64_t{});
  } else {
    bytes == 4 ? body(std::uint32_t{}) : bytes == 2 ? body(std::uint16_t{}) : body(std::uint8_t{});
  }
}

template <class Raw>
OPSMITH_INLINE Raw read_raw(const char* source) {
  Raw raw;
  __builtin_memcpy(&raw, source, sizeof raw);
  return raw;
}

// Fills `keys` from `fetch(at)`, a vector of raw bits. It may write a vector past `count`.
template <class Key, class Fetch>
OPSMITH_INLINE void encode_each(KeyCode<Key> code, Key* keys, Index count, Fetch fetch) {
  using V = Vec<Key>;
  if (!code.sign) {
    for (Index i = 0; i < count; i += kLanes<Key>) store(keys + i, fetch(i) ^ code.flip);
    return;
  }
  const V nan_key = splat<Key>(code.infinity + 1);
  for (Index i = 0; i < count; i += kLanes<Key>) {
    const V raw = fetch(i), size = raw & ~code.sign;
    const V negate = (raw == size) ^ ~code.flip;
    // Unsigned, since the largest NaN overflows before it is replaced.
    const V key = (V)((Vec<Unsigned<Key>>)(size ^ negate) - (Vec<Unsigned<Key>>)negate);
    store(keys + i, size > code.infinity ? nan_key : key);
  }
}

template <class Key>
void encode_in_place(KeyCode<Key> code, Key* keys, Index count) {
  encode_each(code, keys, count, [&](Index at) { return load(keys + at); });
}

// Reads `count` values of one row. It may write a vector past them.
template <class Key>
void load_keys(const Sort<Key>& p, const char* source, Index count, Key* keys) {
  with_raw_type<Key>(p.item_bytes, [&](auto zero) {
    using Raw = decltype(zero);
    using Narrow = typename VectorOf<Raw, sizeof(Raw) * kLanes<Key>>::Unaligned;
    const auto raw = [=](Index at) {
      return __builtin_convertvector(*reinterpret_cast<const Narrow*>(source + at * sizeof(Raw)),
                                     Vec<Key>);
    };
    const Index step = p.step;
    Index whole = 0;
    if (step == sizeof(Raw)) {
      whole = count - count % kLanes<Key>;
      encode_each(p.code, keys, whole, raw);
    } else if (step == 2 * sizeof(Raw) && count > 0) {
      whole = (count - 1) / kLanes<Key> * kLanes<Key>;  // The loads reach past the last they keep.
      encode_each(p.code, keys, whole,
                  [=](Index at) { return every_other<0>(raw(2 * at), raw(2 * at + kLanes<Key>)); });
    } else if (step == 0 && count > 0) {
      whole = count - count % kLanes<Key>;
      const Vec<Key> repeated = splat<Key>(read_raw<Raw>(source));
      encode_each(p.code, keys, whole, [=](Index) { return repeated; });
    }
    for (Index i = whole; i < count; ++i) keys[i] = read_raw<Raw>(source + i * step);
    encode_in_place(p.code, keys + whole, count - whole);
  });
}

// Reads several rows side by side: value i of row r goes to keys[r * row_stride + i * stride].
template <class Key>
OPSMITH_INLINE void gather_raw(const Sort<Key>& p, const char* const* sources, Index rows,
                               Key* keys, Index row_stride, Index stride) {
  with_raw_type<Key>(p.item_bytes, [&](auto zero) {
    // A few steps along each row at a time, while the lines that the rows share are in L1.
    constexpr Index kSteps = 8;
    const Index count = p.count, step = p.step;
    for (Index first = 0; first < count; first += kSteps) {
      const Index steps = min(kSteps, count - first);
      if (first + 3 * kSteps <= count) {
        OPSMITH_UNROLL
        for (Index i = 2 * kSteps; i < 3 * kSteps; ++i) {
          prefetch(sources[0] + (first + i) * step);
          prefetch(sources[rows - 1] + (first + i) * step);
        }
      }
      for (Index r = 0; r < rows; ++r) {
        const char* source = sources[r] + first * step;
        Key* target = keys + r * row_stride + first * stride;
        OPSMITH_UNROLL
        for (Index i = 0; i < kSteps; ++i) {
          if (i == steps) break;
          target[i * stride] = read_raw<decltype(zero)>(source + i * step);
        }
      }
    }
  });
}

template <class Key>
struct Summary {
  Key low, high;
  bool ascends;

  Unsigned<Key> span() const { return static_cast<Unsigned<Key>>(high) - low; }

  // `later` follows directly. If both ascend, their extremes are also their ends.
  void extend(Summary later) {
    ascends = ascends && later.ascends && high <= later.low;
    low = low < later.low ? low : later.low;
    high = high > later.high ? high : later.high;
  }
};

template <class Key>
Summary<Key> summarize(const Key* keys, Index count) {
  Summary<Key> summary{keys[0], keys[0], true};
  Index i = 1;
  if (count > 2 * kLanes<Key>) {
    Vec<Key> low = splat(keys[0]), high = low, descents{};
    for (; i + kLanes<Key> <= count; i += kLanes<Key>) {
      const Vec<Key> next = load(keys + i);
      low = smaller(low, next);
      high = larger(high, next);
      descents |= load(keys + i - 1) > next;
    }
    for (int lane = 0; lane < kLanes<Key>; ++lane) summary.extend({low[lane], high[lane], true});
    summary.ascends = !any(descents);
  }
  for (; i < count; ++i) summary.extend({keys[i], keys[i], true});
  return summary;
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
