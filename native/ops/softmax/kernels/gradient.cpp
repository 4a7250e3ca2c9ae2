// Two passes over each row: a sum, then dx = y * (dy - sum(y * dy)), or for the logarithm
// dx = dy - exp(y) * sum(dy). What was left out neither gives nor gets a gradient.
#include "ops/common/kernels/copy.h"
#include "ops/softmax/kernels/rows.h"
#include "simd/maths.h"

namespace opsmith {
namespace {

template <bool kLog, class T>
struct Formula {
  using V = Vec<T>;
  const T *y, *dy;
  T inverse_temperature;

  V term(Index at, Index lanes) const {
    const V grad = load_up_to(dy + at, lanes);
    return kLog ? grad : grad * load_up_to(y + at, lanes);
  }
  V gradient(Index at, Index lanes, V sum) const {
    const V result = load_up_to(y + at, lanes), grad = load_up_to(dy + at, lanes);
    return (kLog ? fma(exp_of_negative(result), -sum, grad) : result * (grad - sum)) *
           inverse_temperature;
  }
};

template <class T, class Formula, class Keep>
OPSMITH_INLINE void differentiate_row(Formula f, T* dx, Index count, Keep keep) {
  double total[1] = {};
  add_sums<T>(count, total, [&](Index at, Index lanes, Vec<T>* sums) {
    sums[0] += keep(at, lanes, f.term(at, lanes), 0);
  });
  const Vec<T> sum = splat<T>(total[0]);
  generate(dx, count,
           [&](Index at, Index lanes) { return keep(at, lanes, f.gradient(at, lanes, sum), 0); });
}

template <class T, class Formula, class Keep>
[[gnu::noinline, gnu::flatten]] void differentiate_strip(Formula f, T* dx, Strip strip, Keep keep) {
  Vec<T> sums[kStripWidth / kLanes<T>];
  const auto term = [&](Index, Index at, Index lanes, auto or_masked) {
    return or_masked(f.term(at, lanes), 0);
  };
  const auto write = [&](Index v, Index at, Index lanes, auto or_masked) {
    store_up_to(dx + at, or_masked(f.gradient(at, lanes, sums[v]), 0), lanes);
  };
  if (sum_rows<T>(strip, keep, term, sums)) sweep<T>(strip, keep, write, [] {});
}

template <bool kLog, class T>
[[gnu::noinline]] void differentiate_transposed(const SoftmaxGradient<T>& p, const Share& rows,
                                                T inverse_temperature) {
  const Index slab = p.count * p.inner;
  for_each_run_of_slabs<T>(p, rows, [&](Index offset, Index slabs, Index pitch) {
    Arena arena(rows.scratch);
    T *y = arena.take<T>(slab * pitch), *dy = arena.take<T>(slab * pitch);
    transpose(p.y + offset, slab, slabs, slab, y, pitch, true);
    transpose(p.dy + offset, slab, slabs, slab, dy, pitch, true);
    for_each_transposed_strip(p, pitch, [&](Index at, Strip strip) {
      const Formula<kLog, T> formula{y + at, dy + at, inverse_temperature};
      differentiate_strip(formula, dy + at, strip, WholeStrip<T>{});
    });
    transpose<T>(dy, pitch, slab, slabs, p.dx + offset, slab);
  });
}

template <bool kLog, class T>
[[gnu::flatten]] void differentiate(const SoftmaxGradient<T>& p, const Share& rows) {
  constexpr double kLargest = kIsSingle<T> ? __FLT_MAX__ : __DBL_MAX__;
  const double exact = 1 / p.temperature;
  const T inverse = __builtin_fabs(exact) > kLargest ? __builtin_copysign(kLargest, exact) : exact;
  const auto from = [&](Index offset) {
    return Formula<kLog, T>{p.y + offset, p.dy + offset, inverse};
  };
  if (p.slabs == Slabs::kTransposed) return differentiate_transposed<kLog>(p, rows, inverse);
  if (p.inner > 1) {
    return for_each_strip<T>(p, rows, [&](Index offset, Strip strip, auto keep) {
      differentiate_strip(from(offset), p.dx + offset, strip, keep);
    });
  }
  for_each_row<T>(p, rows, [&](Index offset, Index length, auto keep) {
    differentiate_row(from(offset), p.dx + offset, length, keep);
    fill<T>(p.dx + offset + length, p.count - length, 0);
  });
}

template <class T>
void softmax_gradient(const SoftmaxGradient<T>& p, const Share& share) {
  p.logarithm ? differentiate<true>(p, share) : differentiate<false>(p, share);
}

}  // namespace

OPSMITH_KERNEL(SoftmaxGradient, softmax_gradient);

}  // namespace opsmith
