// Along an inner axis: the formulas of layer_norm.cpp, vectorised across rows, in double.
#include "ops/common/kernels/copy.h"
#include "ops/common/kernels/loops.h"
#include "ops/norm/kernels/layer_norm.h"

namespace opsmith {
namespace {

using Wide = Vec<double>;
constexpr Index kWideLanes = kLanes<double>, kMostVectors = StripLayout::kWidth / kWideLanes;

template <class T>
class Strip {
 public:
  Index first_row, offset, width;
  // The mean is `centre + remainder`, which is more digits than a double has.
  Wide centre[kMostVectors], remainder[kMostVectors];
  Wide deviation[kMostVectors], inverse[kMostVectors];
  // The statistics are those of the rows times this. Only extreme rows of doubles need one.
  Wide gain[kMostVectors];

  Strip(const StripLayout& layout, Index number, const T* x, double eps, bool is_centred)
      : count_(layout.count), stride_(layout.inner), x_(x) {
    const Index across = ceil_div(layout.inner, layout.kWidth), outer = number / across;
    const Index column = number % across * layout.kWidth;
    first_row = outer * layout.inner + column;
    offset = outer * layout.count * layout.inner + column;
    width = min(layout.kWidth, layout.inner - column);
    for (Index v = 0; v < vectors(); ++v) gain[v] = splat(1.0);
    is_centred ? find_statistics(eps) : find_uncentred_statistics(eps);
  }

  Index vectors() const { return ceil_div(width, kWideLanes); }

  // Calls `visit(v, at, lanes)` on the vectors at position j of the rows.
  template <class Visit>
  void across(Index j, Visit visit) const {
    const Index start = offset + j * stride_;
    for_each_vector<double>(width,
                            [&](Index i, Index lanes) { visit(i / kWideLanes, start + i, lanes); });
  }

  template <class Body>
  void along(Body body) const {
    in_blocks(count_, kTermsPerSum, [&](Index j, Index end) {
      for (; j < end; ++j) body(j);
    });
  }

  // The means along each row of what `add(j, v, at, lanes, sums)` adds to two sums.
  template <class Add>
  void find_means(Sums<double, 2>* means, Add add) const {
    for (Index v = 0; v < vectors(); ++v) means[v] = Sums<double, 2>{};
    in_blocks(count_, 4 * kTermsPerSum, [&](Index j, Index end) {
      Sums<double, 2> sums[kMostVectors];
      for (Index v = 0; v < vectors(); ++v) sums[v] = Sums<double, 2>{};
      for (; j < end; ++j) {
        across(j, [&](Index v, Index at, Index lanes) { add(j, v, at, lanes, sums[v].of); });
      }
      for (Index v = 0; v < vectors(); ++v) means[v] += sums[v];
    });
    for (Index v = 0; v < vectors(); ++v) {
      for (Wide& mean : means[v].of) mean /= static_cast<double>(count_);
    }
  }

  Wide with_gain(Index v, Wide value) const { return kIsSingle<T> ? value : value * gain[v]; }

  Wide standard(Index v, Index at, Index lanes) const {
    return (with_gain(v, load_as<double>(x_ + at, lanes)) - centre[v] - remainder[v]) * inverse[v];
  }

 private:
  static Wide finite_or_zero(Wide value) { return value - value == 0 ? value : Wide{}; }

  void find_statistics(double eps) {
    across(0, [&](Index v, Index at, Index lanes) {
      centre[v] = count_ ? finite_or_zero(load_as<double>(x_ + at, lanes)) : Wide{};
    });
    Sums<double, 2> means[kMostVectors];
    for (int passes = kIsSingle<T> ? 1 : 2; passes-- > 0;) {
      find_means(means, [&](Index, Index v, Index at, Index lanes, Wide* sums) {
        const Wide distance = load_as<double>(x_ + at, lanes) - centre[v];
        sums[0] += distance;
        sums[1] = fma(distance, distance, sums[1]);
      });
      for (Index v = 0; passes && v < vectors(); ++v) centre[v] += finite_or_zero(means[v].of[0]);
    }
    for (Index v = 0; v < vectors(); ++v) {
      remainder[v] = means[v].of[0];
      deviation[v] =
          square_root(larger(Wide{}, means[v].of[1] - remainder[v] * remainder[v]) + eps);
      inverse[v] = 1 / deviation[v];
    }
  }

  void find_uncentred_statistics(double eps) {
    constexpr double kLimit = Extreme<T>::kLimit, kGain = Extreme<T>::kGain;
    for (bool may_rescale = !kIsSingle<T>;; may_rescale = false) {
      Sums<double, 2> means[kMostVectors];
      find_means(means, [&](Index, Index v, Index at, Index lanes, Wide* sums) {
        const Wide value = with_gain(v, load_as<double>(x_ + at, lanes));
        sums[0] = fma(value, value, sums[0]);
      });
      bool is_rescaled = false;
      for (Index v = 0; v < vectors(); ++v) {
        const Wide square = means[v].of[0] + eps * gain[v] * gain[v];
        centre[v] = remainder[v] = Wide{};
        deviation[v] = square_root(square);
        inverse[v] = 1 / deviation[v];
        if (!may_rescale) continue;
        gain[v] = square > kLimit ? splat(1 / kGain) : square < 1 / kLimit ? splat(kGain) : gain[v];
        is_rescaled |= any(gain[v] != 1);
      }
      if (!is_rescaled) return;
    }
  }

  Index count_, stride_;
  const T* x_;
};

// Strips too narrow to fill the vectors are copied into contiguous rows, several at a time.
class NarrowStrips {
 public:
  explicit NarrowStrips(const StripLayout& layout)
      : count_(layout.count), inner_(layout.inner), slab_(count_ * inner_) {}

  bool are_used() const { return inner_ < 12 && slab_ > 0 && slab_ <= kScratchBytes / 32; }
  Index together() const { return max(2048 / slab_, 1); }
  GroupLayout as_rows(Range strips) const { return {size(strips) * inner_, 1, count_, 1}; }

  template <class T>
  T* room(Arena& arena) const {
    return arena.take<T>(together() * slab_);
  }
  template <class T>
  void gather(const T* array, Range strips, T* rows) const {
    for_each(strips, [=](Index in_array, Index in_rows) { rows[in_rows] = array[in_array]; });
  }
  template <class T>
  void scatter(const T* rows, Range strips, T* array) const {
    for_each(strips, [=](Index in_array, Index in_rows) { array[in_array] = rows[in_rows]; });
  }

 private:
  template <class Move>
  void for_each(Range strips, Move move) const {
    const Index count = count_, inner = inner_;
    for (Index strip = strips.begin, row = 0; strip < strips.end; ++strip) {
      for (Index i = 0; i < inner; ++i, row += count) {
#pragma GCC unroll 4
        for (Index j = 0; j < count; ++j) move((strip * count + j) * inner + i, row + j);
      }
    }
  }

  Index count_, inner_, slab_;
};

template <class T>
[[gnu::noinline]] void normalize_as_rows(const StripNorm<T>& p, const Share& share) {
  const NarrowStrips narrow(p);
  T* const rows = reinterpret_cast<T*>(share.scratch);
  for (Index first = share.begin; first < share.end; first += narrow.together()) {
    const Range strips{first, min(first + narrow.together(), share.end)};
    const auto from_here = [&](T* values) { return values ? values + first * p.inner : nullptr; };
    const GroupNorm<T> problem{narrow.as_rows(strips),
                               {rows, p.gamma, p.beta, rows, from_here(p.means),
                                from_here(p.deviations), p.eps, p.is_centred}};
    narrow.gather(p.x, strips, rows);
    Kernel<GroupNorm<T>>::template run<kIsa>(problem, {{0, problem.samples}, nullptr});
    narrow.scatter(rows, strips, p.y);
  }
}

template <class T>
[[gnu::noinline]] void differentiate_as_rows(const StripNormGradient<T>& p, Index slice,
                                             char* scratch) {
  const NarrowStrips narrow(p);
  const Range all = split(p.outer, p.slices, slice);
  Arena arena(scratch);
  T *x = narrow.room<T>(arena), *dy = narrow.room<T>(arena);
  T* dx = p.dx ? narrow.room<T>(arena) : nullptr;
  double* sums = p.sums ? p.sums + 2 * slice * p.count : nullptr;
  in_blocks(size(all), narrow.together(), [&](Index begin, Index end) {
    const Range strips{all.begin + begin, all.begin + end};
    const GroupNormGradient<T> problem{narrow.as_rows(strips),
                                       {x, dy, p.gamma, dx, sums, 1, p.eps, p.is_centred}};
    narrow.gather(p.x, strips, x);
    narrow.gather(p.dy, strips, dy);
    Kernel<GroupNormGradient<T>>::template run<kIsa>(problem, {{0, 1}, nullptr});
    if (dx) narrow.scatter(dx, strips, p.dx);
  });
}

template <class T>
[[gnu::flatten]] void strip_norm(const StripNorm<T>& p, const Share& share) {
  if (NarrowStrips(p).are_used()) return normalize_as_rows(p, share);
  T* const y = p.y;
  for (Index number = share.begin; number < share.end; ++number) {
    const Strip<T> strip(p, number, p.x, p.eps, p.is_centred);
    strip.along([&](Index j) {
      const Wide gamma = splat<double>(p.gamma[j]), beta = splat(p.is_centred ? p.beta[j] : -0.0);
      strip.across(j, [&](Index v, Index at, Index lanes) {
        store_as(y + at, fma(strip.standard(v, at, lanes), gamma, beta), lanes);
      });
    });
    for (Index v = 0; p.means && v < strip.vectors(); ++v) {
      const Index row = strip.first_row + v * kWideLanes, remaining = strip.width - v * kWideLanes;
      store_as(p.means + row, strip.centre[v] + strip.remainder[v], remaining);
      store_as(p.deviations + row, strip.deviation[v], remaining);
    }
  }
}

template <class T>
void write_data_gradient(const StripNormGradient<T>& p, const Strip<T>& strip) {
  const T *const dy = p.dy, *const gamma = p.gamma;
  T* const dx = p.dx;
  Sums<double, 2> means[kMostVectors];
  strip.find_means(means, [&](Index j, Index v, Index at, Index lanes, Wide* sums) {
    const Wide h = load_as<double>(dy + at, lanes) * static_cast<double>(gamma[j]);
    sums[0] = fma(h, strip.standard(v, at, lanes), sums[0]);
    sums[1] += h;
  });
  for (Index v = 0; !p.is_centred && v < strip.vectors(); ++v) means[v].of[1] = Wide{};
  strip.along([&](Index j) {
    const double factor = gamma[j];
    strip.across(j, [&](Index v, Index at, Index lanes) {
      const Wide h = load_as<double>(dy + at, lanes) * factor;
      const Wide through_row = fma(strip.standard(v, at, lanes), means[v].of[0], means[v].of[1]);
      store_as(dx + at, strip.with_gain(v, (h - through_row) * strip.inverse[v]), lanes);
    });
  });
}

template <class T>
void add_parameter_gradients(const StripNormGradient<T>& p, const Strip<T>& strip, double* totals) {
  strip.along([&](Index j) {
    Wide dgamma{}, dbeta{};
    strip.across(j, [&](Index v, Index at, Index lanes) {
      const Wide grad = load_as<double>(p.dy + at, lanes),
                 term = grad * strip.standard(v, at, lanes);
      dgamma += lanes == kWideLanes ? term : blend(first_lanes<double>(lanes), term, Wide{});
      dbeta += grad;
    });
    totals[j] += sum_of_lanes(dgamma)[0];
    totals[p.count + j] += sum_of_lanes(dbeta)[0];
  });
}

template <class T>
[[gnu::flatten]] void strip_norm_gradient(const StripNormGradient<T>& p, const Share& share) {
  const Index strips = p.outer * ceil_div(p.inner, p.kWidth);
  for (Index slice = share.begin; slice < share.end; ++slice) {
    if (NarrowStrips(p).are_used()) {
      differentiate_as_rows(p, slice, share.scratch);
      continue;
    }
    const Range numbers = split(strips, p.slices, slice);
    in_blocks(size(numbers), 1, [&](Index i, Index) {
      const Strip<T> strip(p, numbers.begin + i, p.x, p.eps, p.is_centred);
      if (p.dx) write_data_gradient(p, strip);
      if (p.sums) add_parameter_gradients(p, strip, p.sums + 2 * slice * p.count);
    });
  }
}

}  // namespace

OPSMITH_KERNEL(StripNorm, strip_norm);
OPSMITH_KERNEL(StripNormGradient, strip_norm_gradient);

}  // namespace opsmith
