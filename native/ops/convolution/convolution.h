// What convolution, deconvolution and their gradients take from each other.
#pragma once

#include "ops/matrix/blocking.h"
#include "ops/convolution/checks.h"

namespace opsmith {

// Completes a convolution's window from the data's sizes, and returns the result's.
[[gnu::always_inline]] inline Sizes fit_windows(Filter& filter) {
  const Dims shape = filter.data.shape;
  Sizes result{};
  for (int i = 0; i < filter.spatial.rank; ++i) {
    WindowAxis& a = filter.spatial.axis(filter.window, i);
    a.image = filter.spatial.sizes(shape)[i];
    result[i] = count_windows(a, i, "data", shape);
  }
  return result;
}

// The stencil copies the gaps of a dilation too, so those must be small.
inline bool suits_stencil(const Window& g) {
  return g.h.dilate <= 64 && span(g.w) / g.w.kernel <= 64 * min(g.w.windows, kStencilWidth) &&
         fits_stencil(g);
}

// How much longer a product takes if each of its steps reads from another plane of the data.
inline constexpr double kPlanarCost = 1.2;

// In a box of pixels. Two spare copies, the sums and the weights fit the scratch memory beside it.
inline constexpr double kMostLaneVectors = kScratchBytes / 64 / 6;

// Whether an output pixel's channels can be computed side by side, straight from the data.
template <class T>
bool suits_pixel_depthwise(const Convolution<T>& p) {
  return p.channels_last && p.channels == 1 && p.filters == 1 && p.groups > 1 &&
         tap_count(p.window) <= kStencilTaps;
}

// Whether a group's filters leave more of a vector unused than the groups do.
template <class T>
bool suits_group_lanes(const Convolution<T>& p) {
  const double weights = static_cast<double>(p.channels * p.filters) * tap_count(p.window);
  const Index lanes = active_lanes<T>();
  // Half-empty vectors lose to a matrix product that has any depth.
  if (2 * p.groups <= lanes && p.channels >= 4) return false;
  return p.filters < lanes && min(p.groups, lanes) > p.filters && weights <= 16384;
}

template <class T>
Direct<T> plan_direct(const Convolution<T>& p, const Box& outputs, Index most, double cost) {
  // Boxes repeat the copy of the weights, and parts that of the data.
  const Index least = p.filters > kDirectFilters ? most / 2 : most / 16;
  const Boxes boxes = plan_boxes(p.groups, outputs, least, most, cost);
  return {p, boxes, filter_parts(p.groups * box_count(boxes), p.filters, kDirectFilters, cost)};
}

template <class T>
Index unit_count(const Direct<T>& p) {
  return p.groups * box_count(p.boxes) * p.parts;
}

template <class T>
GroupLanes<T> plan_group_lanes(const Convolution<T>& p, const Box& outputs, Index most, double cost,
                               Index turns = 1) {
  const Index lanes = active_lanes<T>() / turns * turns;
  const Index run = 64 / sizeof(T) / active_lanes<T>() * lanes;  // About a cache line.
  return {p, plan_boxes(ceil_div(p.groups, run), outputs, most / 4, most, cost), lanes, run};
}

template <class T>
Index unit_count(const GroupLanes<T>& p) {
  return ceil_div(p.groups, p.run) * box_count(p.boxes);
}

// Each exists for float and double.
template <class T>
void run_convolution(const Out& out, const Convolution<T>& p);
template <class T>
void run_deconvolution(const Out& out, const Convolution<T>& p);

}  // namespace opsmith
