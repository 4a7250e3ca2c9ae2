// How the values under a pooling window are combined.
#pragma once

#include "ops/pooling/kernels/pooling.h"
#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// A fold has a neutral `kStart`, `add` for a value and `join` for two totals. Windows of any size
// are totalled in `Total`: double for sums, which would otherwise stall. A few dozen values
// may first be totalled in `Part`.
template <class T>
struct Max {
  using Part = T;
  using Total = T;
  static constexpr T kStart = -kInfinity<T>;

  // larger() keeps a NaN that is already in the total, and a mask of ones is itself a NaN.
  template <class V>
  static V add(V total, V x) {
    return (V)(bits_of(larger(x, total)) | (x != x));
  }
  template <class V>
  static V join(V a, V b) {
    return add(a, b);
  }
};

template <class T, int kPower>
struct Sum {
  using Part = std::conditional_t<kPower == 1, T, double>;
  using Total = double;
  static constexpr T kStart = 0;

  template <class V>
  static V add(V total, V x) {
    return kPower == 1 ? total + x : fma(kPower == 2 ? x : x * x, x, total);
  }
  template <class V>
  static V join(V a, V b) {
    return a + b;
  }
};

// For the kernels that leave norms to others.
template <class T, class Body>
OPSMITH_INLINE void with_max_or_sum(Reduction reduction, Body body) {
  reduction == Reduction::kMax ? body(Max<T>{}) : body(Sum<T, 1>{});
}

// Divides by a count. For a power of two, a product is as exact and much quicker.
template <class T>
class Divisor {
 public:
  explicit Divisor(Index count)
      : is_inverted_((count & (count - 1)) == 0), value_(is_inverted_ ? T{1} / count : count) {}

  Vec<T> divide(Vec<T> total) const { return is_inverted_ ? total * value_ : total / value_; }

 private:
  bool is_inverted_;
  T value_;
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
