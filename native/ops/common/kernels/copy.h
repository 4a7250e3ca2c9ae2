// Filling, gathering and transposing: how kernels bring data into the shape that they work on.
#pragma once

#include "simd/shuffle.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Hands out aligned arrays from a thread's scratch memory.
class Arena {
 public:
  explicit Arena(char* scratch) : next_(scratch) {}

  // Followed by room for the stores that overshoot.
  template <class T>
  T* take(Index count) {
    T* array = reinterpret_cast<T*>(next_);
    next_ += round_up(count * sizeof(T), 64) + 128;
    return array;
  }

 private:
  char* next_;
};

template <class T>
OPSMITH_INLINE void fill(T* target, Index count, T value) {
  Index i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) store(target + i, splat(value));
  if (i < count) store_first(target + i, splat(value), count - i);
}

// target[i] = f(source[i]), in place too. The tail goes through the same vector code.
template <class T, class Function>
OPSMITH_INLINE void map(const T* source, T* target, Index count, Function f) {
  constexpr int kTogether = 3;
  Index i = 0;
  for (; i + kTogether * kLanes<T> <= count; i += kTogether * kLanes<T>) {
    // All loads before any store, so that the compiler may interleave the long chains of maths.
    Vec<T> values[kTogether];
    OPSMITH_UNROLL
    for (int j = 0; j < kTogether; ++j) values[j] = f(load(source + i + j * kLanes<T>));
    OPSMITH_UNROLL
    for (int j = 0; j < kTogether; ++j) store(target + i + j * kLanes<T>, values[j]);
  }
  for (; i + kLanes<T> <= count; i += kLanes<T>) store(target + i, f(load(source + i)));
  if (i < count) store_first(target + i, f(load_first(source + i, count - i)), count - i);
}

// Which of i = 0 .. count - 1 put `start + i * step` inside [0, limit).
OPSMITH_INLINE Range inside(Index start, Index step, Index limit, Index count) {
  const Index begin = start >= 0 ? 0 : min(ceil_div(-start, step), count);
  return {begin, clamp(start >= limit ? 0 : ceil_div(limit - start, step), begin, count)};
}

// target[i] = source[i * step] for i in `valid`, and `padding` for the rest of [0, count).
// It may write up to a vector past the end. It is quicker if it `may_overread` by two.
template <class T>
OPSMITH_INLINE void gather_row(const T* source, Index step, Range valid, Index count, T padding,
                               T* target, bool may_overread = false) {
  constexpr Index kW = kLanes<T>;
  const Vec<T> outside = splat(padding);
  // Never a call of memset: these runs are mostly a single vector.
  const auto pad = [&](Index from, Index to) {
    for (; from < to; from += kW) {
      store(target + from, outside);
      asm("");
    }
  };
  pad(0, valid.begin);
  Index i = valid.begin;
  if (may_overread && step <= 2) {
    if (step == 1) {
#pragma GCC unroll 2
      for (; i < valid.end; i += kW) {
        store(target + i, load(source + i));
        asm("");
      }
    } else {
#pragma GCC unroll 2
      for (; i < valid.end; i += kW) {
        store(target + i, every_other<0>(load(source + 2 * i), load(source + 2 * i + kW)));
      }
    }
    i = valid.end;
  } else if (step == 1) {
    for (; i + kW <= valid.end; i += kW) {
      store(target + i, load(source + i));
      asm("");
    }
    if (i < valid.end) {
      store(target + i, load_first(source + i, valid.end - i, padding));
      i += kW;
    }
  } else if (step == 2) {
    for (; i + kW < valid.end; i += kW) {
      store(target + i, every_other<0>(load(source + 2 * i), load(source + 2 * i + kW)));
    }
    if (i < valid.end) {
      const Index reach = 2 * (valid.end - i) - 1;
      const Vec<T> last = every_other<0>(load_first(source + 2 * i, min(reach, kW)),
                                         load_first(source + 2 * i + kW, max(reach - kW, 0)));
      store(target + i, first_lanes<T>(valid.end - i) ? last : outside);
      i += kW;
    }
  } else {
    for (; i < valid.end; ++i) target[i] = source[i * step];
  }
  pad(i, count);
}

// For the loops that let their caller change each vector before it is stored.
struct Unchanged {
  template <class V, class... Place>
  OPSMITH_INLINE V operator()(V values, Place...) const {
    return values;
  }
};

// target[column * target_stride + row] = source[row * source_stride + column], touching nothing
// else. With `whole_vectors`, each target row is instead filled up to a whole vector with zeros.
// What it stores is `finish(vector, its address, its lanes, column, row)`.
template <class T, class Finish = Unchanged>
void transpose(const T* source, Index source_stride, Index rows, Index columns, T* target,
               Index target_stride, bool whole_vectors = false, Finish finish = {}) {
  constexpr Index kW = kLanes<T>;
  for (Index next_row = 0; next_row < rows; next_row += kW) {
    // A last square that overlaps the one before it is quicker than a partial one.
    const Index row = whole_vectors ? next_row : max(min(next_row, rows - kW), 0);
    const Index height = min(kW, rows - row);
    for (Index next_column = 0; next_column < columns; next_column += kW) {
      const Index column = max(min(next_column, columns - kW), 0);
      const T* from = source + row * source_stride + column;
      T* const to = target + column * target_stride + row;
      Vec<T> square[kW];
      const auto finished = [&](int i, Index lanes) __attribute__((always_inline)) {
        return finish(square[i], to + i * target_stride, lanes, column + i, row);
      };
      if (height == kW && columns >= kW) {
        load_columns(from, source_stride, square);
        OPSMITH_UNROLL
        for (int i = 0; i < kW; ++i) store(to + i * target_stride, finished(i, kW));
        continue;
      }
      const Index width = min(kW, columns), stored = whole_vectors ? kW : height;
      OPSMITH_UNROLL
      for (int i = 0; i < kW; ++i) {
        square[i] = i < height ? load_first(from + i * source_stride, width) : Vec<T>{};
      }
      transpose_square(square);
      OPSMITH_UNROLL
      for (int i = 0; i < kW; ++i) {
        if (i < width) store_first(to + i * target_stride, finished(i, stored), stored);
      }
    }
  }
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
