// Rotating pairs of a row's elements, by angles whose cosines and sines are given.
#pragma once

#include "ops/common/kernels/problem.h"

namespace opsmith {

// A unit is a row. Steps are in elements, and 0 where the tables broadcast.
template <class T>
struct RopeByTables {
  static constexpr int kAxes = 3;

  struct Axis {
    Index size, data_step, table_step;
  };

  const T *x, *cosines, *sines;
  T* y;
  Axis axes[kAxes];  // Those before the last, innermost first.
  Index width;
  Index rotated;      // The elements of a row after these are copied.
  Index second_half;  // Where that half's columns start in a table: 0 if the halves share them.
  bool is_interleaved;
};

}  // namespace opsmith
