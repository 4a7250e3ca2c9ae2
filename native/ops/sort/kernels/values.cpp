// Sorts of values, which carry no positions. Ties can differ only as zeros or NaNs, and are mended.
#include "ops/sort/kernels/mend.h"
#include "ops/sort/kernels/network.h"

namespace opsmith {
namespace {

// Undoes `encode_each`, but for the bits of zeros and NaNs.
template <class Key>
OPSMITH_INLINE Vec<Key> decode(KeyCode<Key> code, Vec<Key> keys) {
  if (!code.sign) return keys ^ code.flip;
  return (keys < 0 ? -keys : keys) | ((keys ^ code.flip) & code.sign);
}

// Fills `padded` keys, those past the row with the highest.
template <class Key>
void load_padded(KeyCode<Key> code, const Key* source, Index count, Key* keys, Index padded) {
  constexpr Key kHighest = ~Unsigned<Key>{} >> 1;
  const Index whole = count - count % kLanes<Key>;
  encode_each(code, keys, whole, [&](Index at) { return load(source + at); });
  if (whole < count) {
    // The row's last vector, which overlaps the one before.
    const Index last = count - kLanes<Key>;
    encode_each(code, keys + last, kLanes<Key>, [&](Index) { return load(source + last); });
  }
  for (Index at = count; at < padded; at += kLanes<Key>) store(keys + at, splat(kHighest));
}

// Writes the first `count` keys, which run down the columns of `height` rows.
template <class Key>
void store_columns(KeyCode<Key> code, const Vec<Key>* rows, Index height, Key* target,
                   Index count) {
  using Square = Vec<std::conditional_t<sizeof(Key) == 4, float, double>>;
  constexpr int kWidth = kLanes<Key>;
  Vec<Key> last{};
  for (Index first = 0; first < height; first += kWidth) {
    Square square[kWidth];
    OPSMITH_UNROLL
    for (int i = 0; i < kWidth; ++i) square[i] = (Square)decode(code, rows[first + i]);
    transpose_square(square);
    OPSMITH_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      const Index at = i * height + first;
      if (at + kWidth <= count) {
        store(target + at, (Vec<Key>)square[i]);
      } else if (at < count) {
        last = (Vec<Key>)square[i];
      }
    }
  }
  const Index rest = count % kWidth;
  for (Index i = 0; i < rest; ++i) target[count - rest + i] = last[i];
}

template <class Key>
void sort_values(const SortValues<Key>& p, const Share& share) {
  using Sorter = Network<Key, 16>;
  static_assert(16 * Sorter::kMostBlocks == kMostNetworkVectors);
  const Index height = Sorter::height_for(p.count);
  Vec<Key>* const rows = reinterpret_cast<Vec<Key>*>(share.scratch);
  for (Index row = share.begin; row < share.end; ++row) {
    const char* const source = p.data + row_offset(*p.rows, row);
    Key* const target = p.values + row * p.count;
    load_padded(p.code, reinterpret_cast<const Key*>(source), p.count, reinterpret_cast<Key*>(rows),
                height * kLanes<Key>);
    Sorter::sort(rows, height);
    store_columns(p.code, rows, height, target, p.count);
    if (p.code.sign) mend_row<Key>(p, source, target);
  }
}

template <class Key>
void mend_rows(const Mend<Key>& p, const Share& share) {
  for (Index row = share.begin; row < share.end; ++row) {
    mend_row(p, p.data + row_offset(*p.rows, row),
             p.values + row / p.inner * p.count * p.inner + row % p.inner);
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(SortValues<std::int32_t>, sort_values);
OPSMITH_PLAIN_KERNEL(SortValues<std::int64_t>, sort_values);
OPSMITH_PLAIN_KERNEL(Mend<std::int32_t>, mend_rows);
OPSMITH_PLAIN_KERNEL(Mend<std::int64_t>, mend_rows);

}  // namespace opsmith
