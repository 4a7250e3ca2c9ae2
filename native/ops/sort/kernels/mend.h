// Finds the zeros and the NaNs of a sorted row, and overwrites them with the data's, in their
// order.
#pragma once

#include "ops/sort/kernels/keys.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// The first of `count` positions at which `holds` does, given that it then holds to the end.
template <class Test>
Index first_where(Index count, Test holds) {
  Index first = 0;
  for (; count > 1; count -= count / 2) first += holds(first + count / 2 - 1) ? 0 : count / 2;
  return first + !holds(first);
}

template <class Key>
void mend_row(const Mend<Key>& p, const char* source, Key* row) {
  const Index count = p.count, inner = p.inner, step = p.step;
  const Key size_bits = ~p.code.sign, infinity = p.code.infinity;
  const auto is_nan = [&](Index at) { return (row[at * inner] & size_bits) > infinity; };
  const Index numbers = is_nan(count - 1) ? first_where(count, is_nan) : count;
  Index next_nan = numbers, next_zero = 0;
  if (numbers) {
    next_zero = first_where(numbers, [&](Index at) {
      const Key raw = row[at * inner];
      return ((raw ^ p.code.flip) >= 0) | ((raw & size_bits) == 0);
    });
  }
  if (numbers == count && (next_zero == count || row[next_zero * inner] & size_bits)) return;

  constexpr Index kRun = 64, kHeld = 256, kAhead = 2048;
  Key held[kHeld + kRun];
  Index held_count = 0;
  for (Index first = 0; first < count; first += kRun, source += kRun * step) {
    const Index length = min(kRun, count - first);
    const Key* run = reinterpret_cast<const Key*>(source);
    alignas(64) Key copy[kRun];
    if (length < kRun || step != sizeof(Key)) {
      for (Index i = 0; i < kRun; i += kLanes<Key>) store(copy + i, splat(infinity));
      for (Index i = 0; i < length; ++i) copy[i] = read_raw<Key>(source + i * step);
      run = copy;
    }
    std::uint64_t found = 0;
    OPSMITH_UNROLL
    for (int i = 0; i < kRun; i += kLanes<Key>) {
      // A zero wraps round to the largest size.
      const auto less_one = (Vec<Key>)((Vec<Unsigned<Key>>)load(run + i) - 1) & size_bits;
      found |= std::uint64_t{lane_bits(less_one >= infinity)} << i;
    }
    for (std::size_t line = 0; line < kRun * sizeof(Key); line += 64)
      prefetch(source + kAhead + line);
    const auto take_one = [&] {
      held[held_count] = run[__builtin_ctzll(found | std::uint64_t{1} << (kRun - 1))];
      held_count += found != 0;
      found &= found - 1;
    };
    // Most runs have at most three, and a branch on how many would be mispredicted.
    take_one(), take_one(), take_one();
    while (found) take_one();
    if (held_count < kHeld && first + kRun < count) continue;
    for (Index i = 0; i < held_count; ++i) {
      const Index is_zero = (held[i] & size_bits) == 0;
      const Index at = next_nan + ((next_zero - next_nan) & -is_zero);
      if (at >= count) return;  // The row is not the data's.
      row[at * inner] = held[i];
      next_zero += is_zero;
      next_nan += 1 - is_zero;
    }
    held_count = 0;
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
