// What matrix products cost, and how they are cut into units.
#pragma once

#include <numeric>

#include "ops/matrix/kernels/dense.h"
#include "ops/spatial/kernels/box.h"
#include "runtime/isa.h"
#include "runtime/parallel.h"

namespace opsmith {

// The lanes of the vectors that the kernels will use.
inline Index active_lanes(Index item_bytes) {
  const Isa isa = active_isa;
  return (isa == Isa::kAvx512 ? 16 : isa == Isa::kAvx2 ? 8 : 4) / (item_bytes == 4 ? 1 : 2);
}

// Cycles for one multiply-add.
template <class T>
inline constexpr double kProductCost = sizeof(T) / 64.0;

// How much longer a product takes because `count` columns do not fill their vectors, and because a
// single vector of them is too little to keep the multipliers busy.
inline double lane_waste(Index count, Index lanes) {
  return (count <= lanes ? 1.7 * lanes : round_up(count, lanes)) / count;
}

// Transposing a value takes as long as this many multiply-adds.
inline constexpr double kTransposeCost = 12;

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

// Cuts each of `slabs` outputs into boxes of at most `most` positions: smaller ones, down to about
// `least`, if the threads would otherwise be short of work.
inline Boxes plan_boxes(Index slabs, const Box& whole, Index least, Index most, double cost) {
  const Index threads = threads_for(cost);
  Boxes boxes = cut_into_boxes(whole, most);
  for (;;) {
    const Index units = slabs * box_count(boxes), largest = volume(nth_box(boxes, 0));
    if (units % threads == 0 || units >= 6 * threads || largest <= least) return boxes;
    boxes = cut_into_boxes(whole, largest - max(largest / 8, 1));
  }
}

}  // namespace opsmith
