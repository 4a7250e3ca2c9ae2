// Which rows and columns each bin of each region reads. Positions are computed in the data's own
// precision and in the order that MXNet and torchvision use, since rounding can move a bin's edge.
#pragma once

#include <cmath>
#include <numeric>
#include <vector>

#include "ops/common/operator.h"
#include "ops/regions/kernels/regions.h"

namespace opsmith {

inline constexpr Index kMaxSampleRatio = 1024;

struct RegionOptions {
  PerAxis pooled_size;
  double spatial_scale;
  bool is_maximum;
  Index sample_ratio = 0;
  bool aligned = false;

  Index bins(int axis) const {
    return pooled_size.is_single() ? pooled_size.all : pooled_size.each[axis];
  }
};

// The tables of `Regions`. Making them checks the values of `rois`.
template <class T>
class RegionGeometry {
 public:
  std::vector<Range> spans;
  std::vector<Tap<T>> taps;
  double reads = 0;  // Of pixels, for each channel.

  RegionGeometry(Dims data, const Tensor& rois, const RegionOptions& options, Host& host)
      : options_(options), host_(host) {
    for (Index row = 0; row < rois.shape[0]; ++row) {
      const T* const roi = rois.data<T>() + 5 * row;
      require(!std::isnan(roi[0]), "rois holds NaN as the batch index of row ", row);
      if (roi[0] >= static_cast<double>(data[0]) || std::trunc(roi[0]) != roi[0]) {
        fail(ErrorKind::kIndex, "batch index ", double{roi[0]}, " is out of bounds in row ", row,
             " of rois: it must be a whole number below ", data[0]);
      }
      const double rows = add_axis(roi, row, 0, data[2]);
      reads += rows * add_axis(roi, row, 1, data[3]);
    }
  }

 private:
  // Returns the number of rows or columns that its bins read.
  Index add_axis(const T* roi, Index row, int axis, Index length) {
    const Index bins = options_.bins(axis);
    if (roi[0] < 0) {
      spans.insert(spans.end(), bins, Range{0, 0});
      return 0;
    }
    const T scale = static_cast<T>(options_.spatial_scale), shift = options_.aligned ? 0.5 : 0;
    const T start = roi[2 - axis] * scale - shift, end = roi[4 - axis] * scale - shift;
    require(std::isfinite(end - start), "rois holds NaN, inf or a box that overflows in row ", row,
            ", which runs from ", double{roi[2 - axis]}, " to ", double{roi[4 - axis]});
    Index total = 0;
    for (Index bin = 0; bin < bins; ++bin) {
      spans.push_back(options_.is_maximum ? cover(start, end, bin, bins, length)
                                          : sample(start, end, bin, bins, length));
      total += size(spans.back());
      count_step();
    }
    return total;
  }

  static Range cover(T start, T end, Index bin, Index bins, Index length) {
    const T first = std::round(start), step = std::max<T>(std::round(end) - first + 1, 1) / bins;
    const auto inside = [&](double offset) {
      return static_cast<Index>(std::clamp<double>(first + offset, 0, length));
    };
    return {inside(std::floor(bin * step)), inside(std::ceil((bin + 1) * step))};
  }

  Range sample(T start, T end, Index bin, Index bins, Index length) {
    const T step = (options_.aligned ? end - start : std::max<T>(end - start, 1)) / bins;
    const T samples = options_.sample_ratio > 0 ? options_.sample_ratio : std::ceil(step);
    const T origin = start + bin * step;
    double first = 0, count = samples;
    if (samples > kMaxSampleRatio) {
      // They are about a pixel apart, and only those near the map count.
      const double spacing = double{step} / samples;
      first = std::max(std::floor((-3.0 - origin) / spacing), 0.0);
      count = std::min(samples - first, (length + 6) / spacing);
    }
    const Index begin = taps.size();
    for (Index i = 0; i < count && length > 0; ++i) {
      const T position = origin + static_cast<T>(first + i + 0.5) * step / samples;
      if (position >= -1 && position <= length) interpolate(position, length, 1 / samples, begin);
      count_step();
    }
    return {begin, static_cast<Index>(taps.size())};
  }

  void interpolate(T position, Index length, T weight, Index begin) {
    const Index low = clamp(static_cast<Index>(position), 0, length - 1);
    const T fraction = low < length - 1 ? std::max<T>(position, 0) - low : 0;
    add_tap(low, (1 - fraction) * weight, begin);
    if (low < length - 1) add_tap(low + 1, fraction * weight, begin);
  }

  // Neighbouring samples share pixels, which are then read once.
  void add_tap(Index at, T weight, Index begin) {
    const Index end = taps.size();
    for (Index i = max(begin, end - 2); i < end; ++i) {
      if (taps[i].at != at) continue;
      taps[i].weight += weight;
      return;
    }
    taps.push_back({at, weight});
  }

  void count_step() {
    if (++steps_ % (1 << 20) == 0) check_interrupt(host_);
  }

  const RegionOptions& options_;
  Host& host_;
  Index steps_ = 0;
};

// The regions of each image, in their order. Padding has empty bins, and goes with image 0.
struct RegionsByImage {
  std::vector<Index> starts, order;

  template <class T>
  RegionsByImage(const T* rois, Index count, Index images) : starts(images + 1), order(count) {
    const auto image_of = [&](Index row) {
      return static_cast<Index>(std::max<T>(rois[5 * row], 0));
    };
    for (Index row = 0; row < count; ++row) ++starts[image_of(row)];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (Index row = count; row-- > 0;) order[--starts[image_of(row)]] = row;
  }
};

}  // namespace opsmith
