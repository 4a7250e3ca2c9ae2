// Applies an Epilogue. Every result of a dense layer, a convolution or a deconvolution is a whole
// sum that passes through Finisher on its way into the output, and is never added to afterwards.
#pragma once

#include "ops/activation/kernels/activate.h"
#include "ops/common/kernels/copy.h"
#include "ops/common/kernels/loops.h"
#include "ops/matrix/kernels/epilogue.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// What lies side by side in the output, and so in a vector: filters, or one filter's pixels.
enum class Along { kFilters, kPixels };

// The epilogue of some filters, ready for as many vectors of their sums as there are.
template <class T>
class Finisher {
 public:
  Finisher() = default;

  // From `filter` on, reading nothing of the lanes past `lanes`.
  OPSMITH_INLINE Finisher(const Epilogue<T>& epilogue, Along along, Index filter,
                          Index lanes = kLanes<T>)
      : residual_offset_(epilogue.residual_offset),
        activation_(epilogue.activation),
        is_fused_(is_fused(epilogue)) {
    if (const T* bias = epilogue.bias) {
      bias_ = along == Along::kFilters ? load_up_to(bias + filter, lanes) : splat(bias[filter]);
    }
  }

  // The results that belong at `y` in the output, in up to `lanes` consecutive places.
  OPSMITH_INLINE Vec<T> operator()(Vec<T> sums, const T* y, Index lanes) const {
    if (__builtin_expect(!is_fused_, true)) return sums + bias_;
    sums = before_curve(sums, y, lanes);
    return __builtin_expect(is_curved(activation_), false) ? activate<T>(activation_, sums) : sums;
  }

  // The same with no call, so it leaves out an activation that `is_curved`.
  OPSMITH_INLINE Vec<T> before_curve(Vec<T> sums, const T* y, Index lanes) const {
    sums += bias_;
    if (residual_offset_) sums += residual_at(y, lanes);
    return rectifies() ? rectified(smaller(splat(ceiling()), sums)) : sums;
  }

  OPSMITH_INLINE void store(T* y, Vec<T> sums, Index lanes) const {
    store_up_to(y, (*this)(sums, y, lanes), lanes);
  }

  // Whether store_all applies this activation. It makes no call, for which sums would have to leave
  // their registers, so its caller follows it with `activate_rows` for the others.
  static constexpr bool is_inlined(ActivationType type) {
    return !is_curved(type) || type == ActivationType::kHardSwish;
  }

  // Stores each `sums[i]` at `place(i)`, asking what to do only once for them all.
  template <int kCount, class Place>
  OPSMITH_INLINE void store_all(Vec<T> (&sums)[kCount], Place place,
                                Index lanes = kLanes<T>) const {
    const auto change = [&](auto f) __attribute__((always_inline)) {
      OPSMITH_UNROLL
      for (int i = 0; i < kCount; ++i) sums[i] = f(sums[i], i);
    };
    change([&](Vec<T> sum, int) { return sum + bias_; });
    if (residual_offset_) {
      change([&](Vec<T> sum, int i) { return sum + residual_at(place(i), lanes); });
    }
    if (activation_ == ActivationType::kHardSwish) {
      change([](Vec<T> sum, int) { return flushed(hard_swish(sum)); });
    } else if (rectifies()) {
      change([top = splat(ceiling())](Vec<T> sum, int) { return rectified(smaller(top, sum)); });
    }
    OPSMITH_UNROLL
    for (int i = 0; i < kCount; ++i) store_up_to(place(i), sums[i], lanes);
  }

 private:
  OPSMITH_INLINE Vec<T> residual_at(const T* y, Index lanes) const {
    return load_up_to(reinterpret_cast<const T*>(reinterpret_cast<Index>(y) + residual_offset_),
                      lanes);
  }

  OPSMITH_INLINE bool rectifies() const {
    return activation_ == ActivationType::kRelu || activation_ == ActivationType::kRelu6;
  }

  OPSMITH_INLINE T ceiling() const {
    return activation_ == ActivationType::kRelu6 ? 6 : kInfinity<T>;
  }

  Vec<T> bias_{};
  Index residual_offset_ = 0;
  ActivationType activation_ = ActivationType::kNone;
  bool is_fused_ = false;
};

// For vectors that run on from one pixel's `filters` into the next one's: the epilogue of `count`
// such places, which it keeps in `room`.
template <class T>
Epilogue<T> repeat_filters(Epilogue<T> epilogue, Index filters, Index count, T* room) {
  if (!epilogue.bias) return epilogue;
  for (Index i = 0; i < count; ++i) room[i] = i < filters ? epilogue.bias[i] : room[i - filters];
  epilogue.bias = room;
  return epilogue;
}

// Finishes, in place, a tile of whole sums that has just been stored in the output. Its first
// filter is `filter`. A kernel that keeps many sums in registers needs no more of the epilogue.
template <class T>
void finish_tile(const Epilogue<T>& epilogue, Along along, Index filter, T* y, Index stride,
                 Index rows, Index columns);

// The fused cases of finish_run and finish_transposed, kept out of plain layers' loops.
template <class T>
void finish_fused_run(const Epilogue<T>& epilogue, Along along, Index filter, const T* sums,
                      Index count, T* y);
template <Along kAlong, class T>
void finish_fused_transposed(const Epilogue<T>& epilogue, Index filters_apart, const T* sums,
                             Index stride, Index rows, Index columns, T* y, Index y_stride);

template <class T>
OPSMITH_INLINE void finish_one(const Epilogue<T>& epilogue, Index filter, T sum, T* y) {
  if (__builtin_expect(is_fused(epilogue), false)) {
    *y = sum;
    return finish_tile<T>(Epilogue<T>(epilogue), Along::kPixels, filter, y, 0, 1, 1);
  }
  *y = sum + (epilogue.bias ? epilogue.bias[filter] : 0);
}

// Consecutive results. `sums` may be `y`.
template <Along kAlong, class T>
OPSMITH_INLINE void finish_run(Epilogue<T> epilogue, Index filter, const T* sums, Index count,
                               T* y) {
  if (is_fused(epilogue))
    return finish_fused_run(Epilogue<T>(epilogue), kAlong, filter, sums, count, y);
  for_each_vector<T>(count, [&](Index i, Index lanes) __attribute__((always_inline)) {
    Finisher<T>({epilogue.bias}, kAlong, filter + (kAlong == Along::kFilters ? i : 0), lanes)
        .store(y + i, load_up_to(sums + i, lanes), lanes);
  });
}

// As `transpose`. Each row of `y` starts `filters_apart` after the one before, and the first at 0.
template <Along kAlong, class T>
void finish_transposed(Epilogue<T> epilogue, Index filters_apart, const T* sums, Index stride,
                       Index rows, Index columns, T* y, Index y_stride) {
  if (is_fused(epilogue)) {
    return finish_fused_transposed<kAlong>(epilogue, filters_apart, sums, stride, rows, columns, y,
                                           y_stride);
  }
  const T* const bias = epilogue.bias;
  if (!bias) return transpose(sums, stride, rows, columns, y, y_stride);
  transpose(sums, stride, rows, columns, y, y_stride, false,
            [=](Vec<T> values, const T* at, Index lanes, Index y_row, Index y_column) {
              if (!bias) __builtin_unreachable();  // Saves a test for each vector.
              const Index filter =
                  y_row * filters_apart + (kAlong == Along::kFilters ? y_column : 0);
              return Finisher<T>({bias}, kAlong, filter, lanes)(values, at, lanes);
            });
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
