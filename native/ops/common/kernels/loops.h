// Loops along a row of any length. The last, partial vector goes through the same code.
#pragma once

#include "runtime/share.h"
#include "simd/shuffle.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Partial sums are set aside after this many terms, so that long sums neither drift nor stall.
constexpr Index kTermsPerSum = 64;

// Calls `body` on blocks of [0, count). False if the call was cancelled.
template <class Body>
OPSMITH_INLINE bool in_blocks(Index count, Index block, Body body) {
  constexpr Index kBlocksPerPoll = 256;
  for (Index begin = 0, blocks = 1; begin < count; begin += block, ++blocks) {
    body(begin, min(begin + block, count));
    if (blocks % kBlocksPerPoll == 0 && cancelled()) return false;
  }
  return true;
}

// Calls `body(at, lanes)` on each vector of [0, count).
template <class T, class Body>
OPSMITH_INLINE void for_each_vector(Index count, Body body) {
  Index at = 0;
  for (; at + kLanes<T> <= count; at += kLanes<T>) body(at, kLanes<T>);
  if (at < count) body(at, count - at);
}

// Stores `compute(at, lanes)` in each vector of the target, which it may read there.
template <class T, class Compute>
OPSMITH_INLINE void generate(T* target, Index count, Compute compute) {
  constexpr Index kW = kLanes<T>, kTogether = 2;
  in_blocks(count, 1024 * kW, [&](Index at, Index end) {
    for (; at + kTogether * kW <= end; at += kTogether * kW) {
      // All loads before any store, so that the compiler may interleave the chains of maths.
      Vec<T> values[kTogether];
      OPSMITH_UNROLL
      for (int j = 0; j < kTogether; ++j) values[j] = compute(at + j * kW, kW);
      OPSMITH_UNROLL
      for (int j = 0; j < kTogether; ++j) store(target + at + j * kW, values[j]);
    }
    if (at + kW <= end) {
      store(target + at, compute(at, kW));
      at += kW;
    }
    if (at < end) store_first(target + at, compute(at, end - at), end - at);
  });
}

template <class T, int kCount>
struct Sums {
  Vec<T> of[kCount];

  OPSMITH_INLINE void operator+=(const Sums& other) {
    OPSMITH_UNROLL
    for (int k = 0; k < kCount; ++k) of[k] += other.of[k];
  }
};

// Fetches the same part of other rows while a loop that is bound by arithmetic runs along one.
template <class T, int kRows>
struct Lookahead {
  const T* rows[kRows];

  OPSMITH_INLINE void operator()(Index at, Index count) const {
    OPSMITH_UNROLL
    for (const T* row : rows) {
      for (Index i = 0; i < count; i += 64 / sizeof(T)) prefetch(row + at + i);
    }
  }
};

struct NoLookahead {
  void operator()(Index, Index) const {}
};

// Returns the sums that `add(at, lanes, sums)` makes of a run, lane by lane. What it adds in the
// lanes past the end is dropped.
template <class T, int kCount, class Add, class Ahead = NoLookahead>
OPSMITH_INLINE Sums<T, kCount> sum_by_lane(Index at, Index end, Add add, Ahead ahead = {}) {
  constexpr Index kW = kLanes<T>, kChains = kCount <= 2 ? 4 : 2;
  Sums<T, kCount> chains[kChains] = {};
  if (at + kChains * kW <= end) {
    for (; at + kChains * kW <= end; at += kChains * kW) {
      ahead(at, kChains * kW);
      OPSMITH_UNROLL
      for (int j = 0; j < kChains; ++j) add(at + j * kW, kW, chains[j].of);
    }
    OPSMITH_UNROLL
    for (int j = 1; j < kChains; ++j) chains[0] += chains[j];
  }
  for (; at + kW <= end; at += kW) add(at, kW, chains[0].of);
  if (at < end) {
    Sums<T, kCount> last{};
    add(at, end - at, last.of);
    OPSMITH_UNROLL
    for (int k = 0; k < kCount; ++k) {
      chains[0].of[k] += (Vec<T>)(bits_of(last.of[k]) & first_lanes<T>(end - at));
    }
  }
  return chains[0];
}

// The same over a whole row, added to `totals`.
template <class T, int kCount, class Add, class Ahead = NoLookahead>
OPSMITH_INLINE void add_sums(Index count, double (&totals)[kCount], Add add, Ahead ahead = {}) {
  in_blocks(count, 4 * kTermsPerSum * kLanes<T>, [&](Index begin, Index end) {
    const auto sums = sum_by_lane<T, kCount>(begin, end, add, ahead);
    OPSMITH_UNROLL
    for (int k = 0; k < kCount; ++k) totals[k] += sum_of_lanes(sums.of[k])[0];
  });
}

// A sum in each lane, which keeps the digits that adding to a large total would lose.
template <class T>
struct CompensatedSum {
  Vec<T> total, lost;

  OPSMITH_INLINE void add(Vec<T> value) {
    const Vec<T> term = value + lost, next = total + term, error = term - (next - total);
    lost = error - error == 0 ? error : Vec<T>{};  // An infinite total stays infinite.
    total = next;
  }
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
