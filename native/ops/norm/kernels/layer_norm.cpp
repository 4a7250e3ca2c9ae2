// Rows that are contiguous. With s = (x - mean) / deviation and h = dy * gamma, the input's
// gradient is (h - mean(h) - s * mean(h * s)) / deviation. It computes the statistics anew, which
// costs little beside reading the row and needs nothing saved. Without centring, mean(h) drops out.
#include "ops/norm/kernels/layer_norm.h"

#include "ops/common/kernels/loops.h"

namespace opsmith {
namespace {

using Wide = Vec<double>;

// A row's statistics end in a long chain of divisions. Those of several rows overlap.
constexpr Index kMostRowsTogether = 8;
// How far ahead of itself, in elements, the first pass over the data fetches it.
constexpr Index kLead = 1024;

// A row of floats is faint if its mean square is under this share of eps, and of 1. Its differences
// and products could be subnormal, and so slow, unless they are first magnified by the gain.
constexpr double kFaint = 0x1p-160, kFaintGain = 0x1p48;

OPSMITH_INLINE double normal_float_or_zero(double value) {
  return __builtin_fabs(value) < 0x1p-126 ? 0 : value;
}

template <class T>
struct Statistics {
  struct Line {
    T factor, correction;
  };

  // `mean` is magnified and rounded, and a correction makes up for the digits that it lost.
  T gain, mean, deviation, inverse;
  Line plain, magnifying;

  Vec<T> standardize(Vec<T> x) const { return along(plain, x); }
  Vec<T> magnify(Vec<T> x) const { return along(magnifying, x); }  // The same, times a faint gain.
  bool is_faint() const { return gain == kFaintGain; }
  double without_gain(double magnified) const {
    return is_faint() ? magnified / kFaintGain : magnified;
  }

  // What `magnify(x)` is multiplied by to give s * mean(h * s), from mean(h * magnify(x)).
  T slope(double projection) const {
    return is_faint() ? normal_float_or_zero(projection / (kFaintGain * kFaintGain)) : projection;
  }

 private:
  Vec<T> along(Line line, Vec<T> x) const {
    const Vec<T> centred = fma(x, splat(gain), splat(-mean));
    return fma(centred, splat(line.factor), splat(line.correction));
  }
};

template <class T>
[[gnu::cold, gnu::noinline]] Statistics<T> faint_statistics(double mean, double deviation) {
  const T rounded = mean * kFaintGain;
  const double inverse = 1 / deviation, correction = (rounded - mean * kFaintGain) * inverse;
  const auto line = [&](double scale) {
    return typename Statistics<T>::Line{static_cast<T>(inverse * scale),
                                        static_cast<T>(normal_float_or_zero(correction * scale))};
  };
  return {kFaintGain,           rounded, static_cast<T>(deviation), static_cast<T>(inverse),
          line(1 / kFaintGain), line(1)};
}

template <class T>
OPSMITH_INLINE bool is_faint(double mean_square, double eps) {
  return kIsSingle<T> && mean_square < kFaint && mean_square < kFaint * eps && mean_square > 0;
}

template <class T, class Ahead = NoLookahead>
OPSMITH_INLINE double mean_square_of(const T* x, Index count, double gain, Ahead ahead = {}) {
  double total[1] = {};
  add_sums<double>(
      count, total,
      [&](Index at, Index lanes, Wide* sums) {
        const Wide value = load_as<double>(x + at, lanes) * gain;
        sums[0] = fma(value, value, sums[0]);
      },
      ahead);
  return total[0] / count;
}

// `square` is the mean square plus eps, of the row times the gain.
template <class T>
OPSMITH_INLINE Statistics<T> about_zero(double square, double gain) {
  const double root = __builtin_sqrt(square), factor = 1 / root;
  const typename Statistics<T>::Line line{static_cast<T>(factor), -T{0}};
  return {static_cast<T>(gain),          0,    static_cast<T>(root / gain),
          static_cast<T>(factor * gain), line, line};
}

template <class T>
[[gnu::cold, gnu::noinline]] Statistics<T> extreme_statistics(const T* x, Index count, double eps,
                                                              bool is_huge) {
  const double gain = is_huge ? 1 / Extreme<T>::kGain : Extreme<T>::kGain;
  return about_zero<T>(mean_square_of(x, count, gain) + eps * gain * gain, gain);
}

template <class T, class Ahead>
OPSMITH_INLINE Statistics<T> uncentred_statistics(const T* x, Index count, double eps,
                                                  Ahead ahead) {
  const double mean_square = mean_square_of(x, count, 1, ahead), square = mean_square + eps;
  if (square > Extreme<T>::kLimit || square < 1 / Extreme<T>::kLimit) {
    return extreme_statistics(x, count, eps, square > 1);
  }
  if (is_faint<T>(mean_square, eps)) return faint_statistics<T>(0, __builtin_sqrt(square));
  return about_zero<T>(square, 1);
}

// Sums are of the distance from a centre, in double. For float any sample is a good enough centre,
// so one pass will do; for double, a first pass finds the mean.
template <class T, class Ahead>
OPSMITH_INLINE Statistics<T> statistics_of(const T* x, Index count, double eps, bool is_centred,
                                           Ahead ahead) {
  if (!is_centred) return uncentred_statistics(x, count, eps, ahead);
  const double share = 1.0 / count;
  double centre = count && x[0] - x[0] == 0 ? x[0] : 0;
  if (!kIsSingle<T>) {
    double total[1] = {};
    add_sums<double>(count, total, [&](Index at, Index lanes, Wide* sums) {
      sums[0] += load_as<double>(x + at, lanes) - centre;
    });
    if (total[0] - total[0] == 0) centre += total[0] * share;
  }
  double totals[2] = {};
  add_sums<double>(
      count, totals,
      [&](Index at, Index lanes, Wide* sums) {
        const Wide distance = load_as<double>(x + at, lanes) - centre;
        sums[0] += distance;
        sums[1] = fma(distance, distance, sums[1]);
      },
      ahead);
  const double offset = totals[0] * share, variance = totals[1] * share - offset * offset;
  const double deviation = __builtin_sqrt((variance < 0 ? 0 : variance) + eps);
  const double exact_mean = centre + offset, mean_square = exact_mean * exact_mean + variance;
  if (is_faint<T>(mean_square, eps)) return faint_statistics<T>(exact_mean, deviation);
  const double inverse = 1 / deviation;
  const T mean = exact_mean;
  const typename Statistics<T>::Line line{static_cast<T>(inverse),
                                          static_cast<T>((mean - centre - offset) * inverse)};
  return {1, mean, static_cast<T>(deviation), line.factor, line, line};
}

template <class T>
[[gnu::flatten]] void group_norm(const GroupNorm<T>& p, const Share& share) {
  const Index channels = p.channels, spatial = p.spatial, count = channels * spatial;
  const Index together = count > 512 ? 1 : count > 128 ? 4 : kMostRowsTogether;
  Index group = share.begin ? share.begin % p.groups : 0;
  for (Index first = share.begin; first < share.end; first += together) {
    const Index rows = min(together, share.end - first);
    Statistics<T> statistics[kMostRowsTogether];
    for (Index r = 0; r < rows; ++r) {
      const Index at = (first + r) * count;
      statistics[r] = statistics_of(p.x + at, count, p.eps, p.is_centred,
                                    Lookahead<T, 2>{{p.x + at + kLead, p.y + at}});
    }
    for (Index r = 0; r < rows; ++r) {
      const Statistics<T> row = statistics[r];
      const T *x = p.x + (first + r) * count, *gamma = p.gamma + group * channels;
      const T* beta = p.beta + group * channels;
      T* y = p.y + (first + r) * count;
      if (++group == p.groups) group = 0;
      if (p.means) {
        p.means[first + r] = row.without_gain(row.mean);
        p.deviations[first + r] = row.deviation;
      }
      if (!p.is_centred) {
        generate(y, count, [=](Index at, Index lanes) {
          return row.standardize(load_up_to(x + at, lanes)) * load_up_to(gamma + at, lanes);
        });
        continue;
      }
      if (spatial == 1) {
        generate(y, count, [=](Index at, Index lanes) {
          return fma(row.standardize(load_up_to(x + at, lanes)), load_up_to(gamma + at, lanes),
                     load_up_to(beta + at, lanes));
        });
        continue;
      }
      for (Index c = 0; c < channels; ++c, x += spatial, y += spatial) {
        const Vec<T> scale = splat(gamma[c]), shift = splat(beta[c]);
        generate(y, spatial, [=](Index at, Index lanes) {
          return fma(row.standardize(load_up_to(x + at, lanes)), scale, shift);
        });
      }
    }
  }
}

// One group of one sample.
template <class T>
struct Row {
  const T *x, *dy;
  Statistics<T> statistics;

  static Row at_offset(const GroupNormGradient<T>& p, Index at, Index count) {
    const Lookahead<T, 2> ahead{{p.x + at + kLead, p.dy + at}};
    return {p.x + at, p.dy + at, statistics_of(p.x + at, count, p.eps, p.is_centred, ahead)};
  }

  Vec<T> standard(Index at, Index lanes) const {
    return statistics.standardize(load_up_to(x + at, lanes));
  }
  Vec<T> magnified(Index at, Index lanes) const {
    return statistics.magnify(load_up_to(x + at, lanes));
  }
  Vec<T> grad(Index at, Index lanes) const { return load_up_to(dy + at, lanes); }
  Row from(Index at) const { return {x + at, dy + at, statistics}; }

  // Adds the sums of h * s, magnified, and of h. `gamma(at, lanes)` gives the factor in h, and
  // `next` is fetched meanwhile.
  template <class Gamma>
  void add_projections(Index count, Gamma gamma, double (&totals)[2], const T* next) const {
    add_sums<T>(
        count, totals,
        [&](Index at, Index lanes, Vec<T>* sums) {
          const Vec<T> h = grad(at, lanes) * gamma(at, lanes);
          sums[0] = fma(h, magnified(at, lanes), sums[0]);
          sums[1] += h;
        },
        Lookahead<T, 1>{{next}});
  }

  template <class Gamma>
  void write_gradient(T* dx, Index count, Gamma gamma, double projection, T shift) const {
    const T slope = statistics.slope(projection);
    generate(dx, count, [=, row = *this](Index at, Index lanes) {
      const Vec<T> through_row = fma(row.magnified(at, lanes), splat(slope), splat(shift));
      return (row.grad(at, lanes) * gamma(at, lanes) - through_row) * row.statistics.inverse;
    });
  }
};

// Where one unit reads its gamma, and adds to the parameters' gradients if they are wanted.
template <class T>
struct Parameters {
  const T* gamma;
  double *dgamma, *dbeta;
};

template <class T>
OPSMITH_INLINE void add_widened(double* totals, Vec<T> sums, Index lanes) {
  T narrow[kLanes<T>];
  store(narrow, sums);
  OPSMITH_UNROLL
  for (Index i = 0; i < kLanes<T>; i += kLanes<double>) {
    if (i >= lanes) break;
    const Wide wide = load_as<double>(narrow + i, kLanes<double>);
    store_up_to(totals + i, load_up_to(totals + i, lanes - i) + wide, lanes - i);
  }
}

// With a gamma for each element. A few rows are summed before their sums are widened.
template <class T>
void differentiate_by_element(const GroupNormGradient<T>& p, Range samples, Index group,
                              Parameters<T> parameters) {
  const Index count = p.channels;
  const double share = 1.0 / count;
  const auto gamma = [=](Index at, Index lanes) {
    return load_up_to(parameters.gamma + at, lanes);
  };
  const auto offset = [&](Index sample) { return (sample * p.groups + group) * count; };
  in_blocks(size(samples), kMostRowsTogether, [&](Index begin, Index end) {
    Row<T> rows[kMostRowsTogether];
    const Index height = end - begin;
    for (Index r = 0; r < height; ++r) {
      rows[r] = Row<T>::at_offset(p, offset(samples.begin + begin + r), count);
    }
    const auto dx = [&](Index r) { return p.dx + offset(samples.begin + begin + r); };
    double totals[kMostRowsTogether][2] = {};
    for (Index r = 0; p.dx && r < height; ++r)
      rows[r].add_projections(count, gamma, totals[r], dx(r));
    for (Index r = 0; p.dx && r < height; ++r) {
      const double shift = p.is_centred ? totals[r][1] * share : 0;
      rows[r].write_gradient(dx(r), count, gamma, totals[r][0] * share, shift);
    }
    if (!p.sums) return;
    const auto add_columns = [&](Index at, Index lanes, auto vectors) {
      constexpr int kVectors = vectors;
      Sums<T, 2> sums[kVectors] = {};
      for (Index r = 0; r < height; ++r) {
        OPSMITH_UNROLL
        for (int j = 0; j < kVectors; ++j) {
          const Vec<T> grad = rows[r].grad(at + j * kLanes<T>, lanes);
          sums[j].of[0] = fma(grad, rows[r].standard(at + j * kLanes<T>, lanes), sums[j].of[0]);
          sums[j].of[1] += grad;
        }
      }
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        add_widened<T>(parameters.dgamma + at + j * kLanes<T>, sums[j].of[0], lanes);
        add_widened<T>(parameters.dbeta + at + j * kLanes<T>, sums[j].of[1], lanes);
      }
    };
    constexpr int kTogether = 4;
    Index at = 0;
    for (; at + kTogether * kLanes<T> <= count; at += kTogether * kLanes<T>) {
      add_columns(at, kLanes<T>, std::integral_constant<int, kTogether>{});
    }
    for (; at < count; at += kLanes<T>) {
      add_columns(at, min(count - at, kLanes<T>), std::integral_constant<int, 1>{});
    }
  });
}

// With a gamma for each run of `spatial` elements.
template <class T>
void differentiate_by_channel(const GroupNormGradient<T>& p, Range samples, Index group,
                              Parameters<T> parameters) {
  const Index spatial = p.spatial, count = p.channels * spatial;
  const auto constant = [](T value) { return [=](Index, Index) { return splat(value); }; };
  in_blocks(size(samples), 1, [&](Index sample, Index) {
    const Index at = ((samples.begin + sample) * p.groups + group) * count;
    const auto row = Row<T>::at_offset(p, at, count);
    const T* next = (p.dx ? p.dx : p.dy) + at;
    double slope = 0, shift = 0;
    for (Index c = 0; c < p.channels; ++c) {
      double totals[2] = {};
      row.from(c * spatial).add_projections(spatial, constant(1), totals, next + c * spatial);
      slope += parameters.gamma[c] * totals[0];
      shift += parameters.gamma[c] * totals[1];
      if (!p.sums) continue;
      parameters.dgamma[c] += row.statistics.without_gain(totals[0]);
      parameters.dbeta[c] += totals[1];
    }
    for (Index c = 0; p.dx && c < p.channels; ++c) {
      row.from(c * spatial)
          .write_gradient(p.dx + at + c * spatial, spatial, constant(parameters.gamma[c]),
                          slope / count, shift / count);
    }
  });
}

template <class T>
[[gnu::flatten]] void group_norm_gradient(const GroupNormGradient<T>& p, const Share& share) {
  const Index width = p.groups * p.channels;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index slice = unit / p.groups, group = unit % p.groups;
    const Range samples = split(p.samples, p.slices, slice);
    Parameters<T> parameters{p.gamma + group * p.channels, nullptr, nullptr};
    if (p.sums) {
      parameters.dgamma = p.sums + 2 * slice * width + group * p.channels;
      parameters.dbeta = parameters.dgamma + width;
    }
    p.spatial == 1 ? differentiate_by_element(p, samples, group, parameters)
                   : differentiate_by_channel(p, samples, group, parameters);
  }
}

}  // namespace

OPSMITH_KERNEL(GroupNorm, group_norm);
OPSMITH_KERNEL(GroupNormGradient, group_norm_gradient);

}  // namespace opsmith
