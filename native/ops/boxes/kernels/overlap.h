// Intersection over union (IoU), of every pair of boxes or to suppress those that overlap.
#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// An inverted box is empty, except in ONNX's kAnyCorners, which takes either diagonal.
enum class BoxFormat { kCorner, kCenter, kAnyCorners };

// A unit is a box of `lhs` against a block of `rhs`. The units of a block are adjacent.
template <class T>
struct Overlaps {
  static constexpr Index kBlock = 512;

  const T *lhs, *rhs;
  T* y;
  Index rows, columns;
  BoxFormat format;
};

// Keeps each candidate in turn, unless it overlaps one that is kept already. It has one unit.
template <class T>
struct Suppression {
  static constexpr Index room_for(Index kept) { return 5 * (round_up(kept, 16) + 16); }

  const T* boxes;
  const T* classes;  // Null if a box may suppress those of any class.
  Index box_step, class_step;
  BoxFormat format;
  T threshold;
  Index* candidates;  // Box numbers, best first. Those that are kept move to the front.
  Index count, most;
  T* room;  // Of `room_for(most)` elements.
  Index* kept;
};

}  // namespace opsmith
