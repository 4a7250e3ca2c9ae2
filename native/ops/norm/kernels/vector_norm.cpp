// Sums are taken in double, where the square of any float32 is safe. Squares of float64 that have
// overflowed or faded are summed again, after a scaling.
#include "ops/norm/kernels/vector_norm.h"

#include "ops/common/kernels/loops.h"

namespace opsmith {
namespace {

using V = Vec<double>;
constexpr Index kW = kLanes<double>;

OPSMITH_INLINE V term(V x, bool is_euclidean) { return is_euclidean ? x * x : magnitude(x); }

// From sums of terms to norms. `sum_again(scale)` sums the squares of the elements times `scale`.
template <class T, class SumAgain>
OPSMITH_INLINE V finish(V sums, bool is_euclidean, SumAgain sum_again) {
  if (!is_euclidean) return sums;
  if constexpr (!kIsSingle<T>) {
    const V scale = sums < 0x1p-900             ? splat(0x1p600)
                    : sums == kInfinity<double> ? splat(0x1p-600)
                                                : splat(1.0);
    if (any(scale != 1)) return square_root(sum_again(scale)) / scale;
  }
  return square_root(sums);
}

template <class T>
double norm_of_row(const T* x, Index count, bool is_euclidean) {
  const auto sum = [=](V scale) {
    const auto sums = sum_by_lane<double, 1>(0, count, [=](Index at, Index lanes, V* totals) {
      totals[0] += term(load_as<double>(x + at, lanes) * scale, is_euclidean);
    });
    return splat<double>(sum_of_lanes(sums.of[0])[0]);
  };
  return finish<T>(sum(splat(1.0)), is_euclidean, sum)[0];
}

// Of `kCount` vectors of columns, each with so many lanes. Several use whole cache lines.
template <int kCount, class T>
void norms_of_columns(const SliceNorms<T>& p, const T* x, Index rows, Index lanes, double* y) {
  V sums[kCount] = {};
  for (Index row = 0; row < rows; ++row) {
    OPSMITH_UNROLL
    for (int j = 0; j < kCount; ++j) {
      sums[j] += term(load_as<double>(x + row * p.inner + j * kW, lanes), p.is_euclidean);
    }
  }
  for (int j = 0; j < kCount; ++j) {
    const auto sum_again = [&](V scale) {
      V total{};
      for (Index row = 0; row < rows; ++row) {
        total += term(load_as<double>(x + row * p.inner + j * kW, lanes) * scale, true);
      }
      return total;
    };
    // Spare lanes must not look like columns that have faded.
    const V padded = blend(first_lanes<double>(lanes), sums[j], splat(1.0));
    store_up_to(y + j * kW, finish<T>(padded, p.is_euclidean, sum_again), lanes);
  }
}

template <class T>
[[gnu::flatten]] void slice_norms(const SliceNorms<T>& p, const Share& share) {
  Index strip = share.begin % p.strips, slice = share.begin / p.strips % p.slices;
  Index outer = share.begin / p.strips / p.slices;
  in_blocks(size(share), 16, [&](Index unit, Index end) {
    for (; unit < end; ++unit) {
      const Index first = slice * p.slice_length, length = min(p.slice_length, p.count - first);
      const T* const x = p.x + (outer * p.count + first) * p.inner;
      double* const y = p.y + (outer * p.slices + slice) * p.inner;
      if (p.inner == 1) {
        *y = norm_of_row(x, length, p.is_euclidean);
      } else {
        const Index last = min((strip + 1) * p.kStripWidth, p.inner);
        Index at = strip * p.kStripWidth;
        for (; at + 8 * kW <= last; at += 8 * kW)
          norms_of_columns<8>(p, x + at, length, kW, y + at);
        for (; at < last; at += kW) {
          norms_of_columns<1>(p, x + at, length, min(kW, last - at), y + at);
        }
      }
      if (++strip < p.strips) continue;
      strip = 0;
      if (++slice == p.slices) slice = 0, ++outer;
    }
  });
}

}  // namespace

OPSMITH_KERNEL(SliceNorms, slice_norms);

}  // namespace opsmith
