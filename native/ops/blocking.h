#pragma once

#include <numeric>

#include "kernels/dense.h"
#include "runtime/parallel.h"

namespace opsmith {

// Into how many parts to cut the filters so that `units` units keep every thread busy. Each part
// packs the input again, so it is as few as will do.
inline Index filter_parts(Index units, Index filters, Index least_filters, double cost) {
  constexpr Index kUnitsToEvenOut = 6;
  const Index threads = threads_for(cost);
  if (units >= kUnitsToEvenOut * threads) return 1;
  const Index wanted = units < threads   ? threads / std::gcd(units, threads)
                       : units % threads ? 2
                                         : 1;
  return clamp(filters / least_filters, 1, wanted);
}

// Cuts each of `slabs` independent products of positions by filters.
inline Blocking plan_blocks(Index slabs, Index positions, Index block, Index filters, double cost) {
  const Index threads = threads_for(cost);
  Index blocks = ceil_div(positions, block);
  // A few more blocks, if they stay at least half as large, come out even at no cost.
  if (slabs % threads && blocks > 1 && blocks * 2 > threads) blocks = round_up(blocks, threads);
  return {blocks, filter_parts(slabs * blocks, filters, 16, cost)};
}

}  // namespace opsmith
