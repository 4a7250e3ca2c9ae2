// The distances between rows of bits: tiled if there are many on both sides, else row by row.
#pragma once

#include "ops/binary/kernels/tile.h"
#include "ops/common/kernels/copy.h"
#include "ops/common/kernels/gather_bytes.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Some bytes of some rows, with each row's bytes adjacent. They are copied only if they were not.
inline BitRows adjacent_bytes(const BitRows& all, Range rows, Range bytes, Byte* room) {
  const Byte* const first = all.data + rows.begin * all.stride + bytes.begin * all.step;
  if (all.step == 1) return {first, size(rows), size(bytes), all.stride, 1};
  const Index width = size(bytes), count = size(rows);
  gather_bytes(first, all.stride, all.step, count, width, room, width);
  return {room, count, width, width, 1};
}

// Each row becomes a column of the panel.
inline void fill_panel(BitRows rows, Byte* panel) {
  alignas(64) Byte padded[kPanel * 16];
  const Index bytes = rows.bytes;
  if (bytes < 16) {
    for (Index r = 0; r < rows.count; ++r) {
      __builtin_memcpy(padded + 16 * r, rows.data + r * rows.stride, bytes);
    }
    rows = {padded, rows.count, 16, 16, 1};
  }
  for (Index column = 0; column < rows.count; column += kVectorBytes) {
    const Index last = min(rows.count - column, kVectorBytes) - 1;
    for (Index next = 0; next < bytes; next += 16) {
      const Index first = min(next, rows.bytes - 16);
      const Byte* const source = rows.data + column * rows.stride + first;
      Bytes square[16];
      OPSMITH_UNROLL
      for (int i = 0; i < 16; ++i) {
        square[i] =
            load_sixteens([&](int at) { return source + min(16 * at + i, last) * rows.stride; });
      }
      transpose_sixteens(square);
      Byte* const target = panel + 2 * first * kPanel + column;
      OPSMITH_UNROLL
      for (int i = 0; i < 16; ++i) {
        store(target + 2 * i * kPanel, high_nibbles(square[i]));
        store(target + (2 * i + 1) * kPanel, square[i] & 0x0f);
      }
    }
  }
}

OPSMITH_INLINE std::uint64_t read_word(const Byte* source) {
  std::uint64_t word;
  __builtin_memcpy(&word, source, 8);
  return word;
}

// Row-by-row counts take this many bytes at a time, so that each fits 16 bits and a tally.
constexpr Index kRunBytes = ByteTally::kMost * kVectorBytes;

// The bits in which `a` differs from each of kRows rows, 16 bits a row. Whole vectors are followed
// by kWords words, of which the last ends with the row and so may overlap what is before it.
template <int kRows, int kWords, class Tally>
OPSMITH_INLINE std::uint64_t count_few(const Byte* a, const Byte* b, Index stride, Index bytes,
                                       Index in_vectors, Index ahead) {
  std::uint64_t fields = 0;
  if (in_vectors) {
    Tally tallies[kRows];
    const Byte* at = b;
#pragma GCC unroll 2
    for (Index i = 0; i < in_vectors; i += kVectorBytes, at += kVectorBytes) {
      OPSMITH_UNROLL
      for (int r = 0; r < kRows; ++r) {
        tallies[r].add(load(a + i) ^ load(at + r * stride));
        if (i % 64 == 0) prefetch(at + ahead + r * stride);
      }
    }
    Words words{};
    OPSMITH_UNROLL
    for (int r = 0; r < kRows; ++r) words |= tallies[r].by_word() << 16 * r;
    fields = sum_of_lanes(words)[0];
  }
  OPSMITH_UNROLL
  for (int r = 0; r < kRows && kWords; ++r) {
    const Byte* const row = b + r * stride;
    std::uint64_t ones =
        count_ones((read_word(a + bytes - 8) ^ read_word(row + bytes - 8)) >> (-8 * bytes & 63));
    OPSMITH_UNROLL
    for (int i = 0; i < kWords - 1; ++i) {
      ones += count_ones(read_word(a + in_vectors + 8 * i) ^ read_word(row + in_vectors + 8 * i));
    }
    fields += ones << 16 * r;
  }
  return fields;
}

// Adds to `sums` the bits in which `a` differs from each row.
template <class Tally, int kWords = 0>
void count_rows(const Byte* __restrict a, const BitRows& rows, std::int32_t* __restrict sums) {
  const Index bytes = rows.bytes, stride = rows.stride, count = rows.count;
  const Byte* b = rows.data;
  if (kWords == 0 && bytes < 8) {
    for (Index r = 0; r < count; ++r, b += stride) {
      std::uint64_t word = 0;
      for (Index i = 0; i < bytes; ++i) word = word << 8 | (a[i] ^ b[i]);
      sums[r] += count_ones(word);
    }
    return;
  }
  if constexpr (8 * kWords < kVectorBytes) {
    if (8 * kWords < bytes % kVectorBytes) return count_rows<Tally, kWords + 1>(a, rows, sums);
  }
  using Four = VectorOf<std::int32_t, 16>;
  const Index ahead = max(4096 >> (63 - __builtin_clzll(bytes)), 4) * stride;
  Index r = 0;
  const auto by_fours = [&](Index in_vectors) __attribute__((always_inline)) {
    for (; r + 4 <= count; r += 4, b += 4 * stride) {
      const std::uint64_t fields =
          count_few<4, kWords, Tally>(a, b, stride, bytes, in_vectors, ahead);
      *reinterpret_cast<Four::Unaligned*>(sums + r) += (Four::Type)widen_fields(fields);
    }
  };
  // With a constant length, short rows keep `a` in registers and have no inner loop.
  const Index in_vectors = bytes & -kVectorBytes;
  if (in_vectors == kVectorBytes) {
    by_fours(kVectorBytes);
  } else if (in_vectors == 2 * kVectorBytes) {
    by_fours(2 * kVectorBytes);
  } else {
    by_fours(in_vectors);
  }
  for (; r < count; ++r, b += stride)
    sums[r] += count_few<1, kWords, Tally>(a, b, 0, bytes, in_vectors, 0);
}

// Calls `sink(row, columns, sums)` for runs of columns in ascending order; `sums` may be read to a
// whole vector. There are at most kMaxBitRows rows, from an even one. False means abandoned.
template <class Sink>
bool each_distance(const BitProduct& p, Range rows, Range columns, char* scratch, Sink sink) {
  Arena arena(scratch);
  const Index bytes = p.a.bytes;
  std::int32_t* const sums = arena.take<std::int32_t>(kMaxBitRows * kBitColumns);
  Byte* const panel = arena.take<Byte>((kSegment + 32) * kPanel);
  Byte* const room = arena.take<Byte>(kBitColumns * max(kRunBytes, kSegment / 2));

  if (p.pairs) {
    return with_sum_type(bytes, [&](auto zero) {
      auto* const narrow = reinterpret_cast<decltype(zero)*>(sums);
      for (Index first = columns.begin; first < columns.end; first += kPanel) {
        const Range run{first, min(first + kPanel, columns.end)};
        const auto fill = [&](Range steps) {
          fill_panel(adjacent_bytes(p.b, run, {steps.begin / 2, steps.end / 2}, room), panel);
        };
        const Byte* const pairs = p.pairs + rows.begin / 2 * pair_stride(bytes);
        using Sum = decltype(zero);
        // The terms that halving leaves cost as much as a few rows, and as a few steps.
        const auto count = size(rows) >= 16 && bytes >= 40
                               ? count_panel<NibblePair<true>::kIsAvailable, Sum, decltype(fill)>
                               : count_panel<false, Sum, decltype(fill)>;
        if (!count(pairs, size(rows), bytes, size(run), panel, narrow, fill)) return false;
        for (Index r = 0; r < size(rows); ++r) sink(rows.begin + r, run, narrow + r * kPanel);
      }
      return true;
    });
  }

  auto count = count_rows<ByteTally>;
#ifdef OPSMITH_AVX512
  if (p.has_vector_popcount) count = count_rows<WordTally>;
#endif
  for (Index first = columns.begin; first < columns.end; first += kBitColumns) {
    const Range run{first, min(first + kBitColumns, columns.end)};
    const Index stride = round_up(size(run), 16);
    __builtin_memset(sums, 0, size(rows) * stride * sizeof *sums);
    for (Index at = 0; at < bytes; at += kRunBytes) {
      if (at && at / kRunBytes % 64 == 0 && cancelled()) return false;
      const BitRows b = adjacent_bytes(p.b, run, {at, min(at + kRunBytes, bytes)}, room);
      for (Index r = 0; r < size(rows); ++r) {
        count(p.a.data + (rows.begin + r) * p.a.stride + at, b, sums + r * stride);
      }
    }
    for (Index r = 0; r < size(rows); ++r) sink(rows.begin + r, run, sums + r * stride);
  }
  return true;
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
