// What the forward and the backward loop share.
#pragma once

#include "ops/recurrent/kernels/recurrence.h"
#include "runtime/share.h"
#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

template <class T>
struct RowsOf {
  T* first;
  Index stride;

  OPSMITH_INLINE T* operator[](Index row) const { return first + row * stride; }
  OPSMITH_INLINE operator RowsOf<const T>() const { return {first, stride}; }
};

// c = a weight^T + bias for some rows, or c += that. No row's result depends on another.
template <class T>
struct StepProduct {
  RowsOf<const T> a;
  const StepWeight<T>& weight;
  RowsOf<T> c;
  Range rows;
  bool accumulate = false;
  const T* bias = nullptr;
};

template <class T>
void multiply_step(const StepProduct<T>& product, Index time);

// The sequences of a block that have not ended by some time.
class Running {
 public:
  OPSMITH_INLINE Running(const Index* lengths, Range block, Index time)
      : lengths_(lengths), time_(time), span_(block) {
    while (size(span_) > 0 && !has(span_.begin)) ++span_.begin;
    while (size(span_) > 0 && !has(span_.end - 1)) --span_.end;
  }

  OPSMITH_INLINE bool has(Index row) const { return !lengths_ || time_ < lengths_[row]; }

  // Products cover the ended ones in between too, whose results nothing reads.
  OPSMITH_INLINE Range span() const { return span_; }

  template <class Visit>
  OPSMITH_INLINE void each(Visit visit) const {
    for (Index row = span_.begin; row < span_.end; ++row) {
      if (has(row)) visit(row);
    }
  }

 private:
  const Index* const lengths_;
  const Index time_;
  Range span_;
};

// The same vector's worth of any gate in a row of gates.
template <class T>
struct Units {
  Index first, size;

  OPSMITH_INLINE Vec<T> read(const T* row, Index gate = 0) const {
    return load_up_to(row + gate * size + first, size - first);
  }
  OPSMITH_INLINE void write(T* row, Index gate, Vec<T> values) const {
    store_up_to(row + gate * size + first, values, size - first);
  }
};

template <class T>
struct CellBounds {
  const T low, high, of_nan;

  OPSMITH_INLINE explicit CellBounds(const CellClip& clip)
      : low(clip.low), high(clip.high), of_nan(clip.of_nan) {}

  OPSMITH_INLINE Vec<T> operator()(Vec<T> cell) const {
    return cell == cell ? smaller(splat(high), larger(splat(low), cell)) : splat(of_nan);
  }
};

// Looking reads a clock, which takes as long as a narrow step.
OPSMITH_INLINE bool is_cancelled_at(Index step) { return step % 8 == 7 && cancelled(); }

}  // namespace OPSMITH_ISA
}  // namespace opsmith
