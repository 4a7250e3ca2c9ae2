// Resizing the spatial axes. The gradient is another resampling, by the transposed tables.
#include "ops/resize/interpolation.h"
#include "ops/resize/resample.h"
#include "ops/resize/signals.h"
#include "ops/spatial/checks.h"

namespace opsmith {
namespace {

using Number = std::optional<double>;

// A packed value cannot be a list of floats, so scales that differ by axis come one by one.
struct Scale {
  Number all;
  std::array<Number, 3> each;

  int count() const { return each[0].has_value() + each[1].has_value() + each[2].has_value(); }
};

class Resize {
 public:
  Resize(Dims data, const Option& size, const Scale& scale, ResizeFilter filter,
         std::optional<Layout> layout)
      : data_(data), spatial_(data, layout), filter_(filter) {
    if (filter.mode == ResizeMode::kNearest) {
      require(!filter.align_corners, "align_corners needs mode 'linear' or 'cubic', got 'nearest'");
      require(!filter.antialias, "antialias needs mode 'linear' or 'cubic', got 'nearest'");
    }
    require(size.has_value() + scale.all.has_value() + (scale.count() > 0) == 1,
            "exactly one of size and scale is needed, got ",
            size || scale.all ? "both" : "neither");
    size ? read_size(size) : read_scale(scale);
    spatial_.result_shape(data[0], spatial_.channels(data), sizes_, result_);
  }

  Dims result() const { return result_; }

  template <class T>
  Tables<T> tables(DType dtype, Host& host) const {
    // PyTorch has a second kernel for small images. In nearest mode it works in float32, and
    // ignores a scale that keeps or doubles a size.
    const bool is_small =
        filter_.mode == ResizeMode::kNearest && spatial_.rank == 2 && sizes_[0] + sizes_[1] <= 128;
    const bool in_single =
        is_small || (filter_.mode == ResizeMode::kNearest ? dtype != DType::kFloat64
                                                          : std::is_same_v<T, float>);
    Tables<T> tables;
    tables.reserve(spatial_.rank);
    for (int i = 0; i < spatial_.rank; ++i) {
      const Index inputs = spatial_.sizes(data_)[i], outputs = sizes_[i];
      const bool ignores_scale = is_small && (outputs == inputs || outputs == 2 * inputs);
      const Interpolation axis(filter_, inputs, outputs, ignores_scale ? 0 : scales_[i], in_single);
      if (axis.changes_nothing()) continue;
      tables.push_back(axis.table<T>(i + (spatial_.channels_last ? 1 : 2), host));
    }
    return tables;
  }

  // For float32 or float64 data that is best resized without a table.
  std::optional<Signals> as_signals(DType dtype) const {
    const bool is_native = dtype == DType::kFloat32 || dtype == DType::kFloat64;
    if (spatial_.rank != 1 || filter_.antialias || !is_native) return std::nullopt;
    const Index inputs = spatial_.sizes(data_)[0], channels = spatial_.channels_last ? data_[2] : 1;
    const Interpolation axis(filter_, inputs, sizes_[0], scales_[0], dtype == DType::kFloat32);
    const Signals signals{axis, data_.product() / (inputs * channels), channels};
    if (axis.changes_nothing() || !signals.are_few_and_long()) return std::nullopt;
    return signals;
  }

 private:
  void read_size(const Option& size) {
    sizes_ = spatial_.read(size, "size", 1, 1);
    require(spatial_.sizes(data_).product() > 0, "data of shape ", data_,
            " has no values to fill a size with");
  }

  void read_scale(const Scale& scale) {
    require(scale.all || scale.count() == spatial_.rank, "scale must be a number or have ",
            spatial_.rank, " entries, one per spatial axis of data, got ", scale.count());
    for (int i = 0; i < spatial_.rank; ++i) {
      const double factor = scales_[i] = scale.all ? *scale.all : scale.each[i].value_or(0);
      require(factor > 0 && std::isfinite(factor), "scale must be positive and finite, got ",
              factor);
      const double size = spatial_.sizes(data_)[i] * factor;
      require(size <= kMaxExtent, "scale is too large: ", factor);
      sizes_[i] = static_cast<Index>(size);
      require(sizes_[i] > 0 || spatial_.sizes(data_)[i] == 0, "scale ", factor,
              " leaves nothing of spatial axis ", i, " of data of shape ", data_);
    }
  }

  const Dims data_;
  const Spatial spatial_;
  const ResizeFilter filter_;
  Sizes sizes_{};
  std::array<double, 3> scales_{};
  Shape result_;
};

void resize(const Contiguous& data, const Option& size, Number scale, ResizeMode mode,
            bool align_corners, bool antialias, std::optional<Layout> layout, Out out,
            Number scale_0, Number scale_1, Number scale_2) {
  const Resize resize(data.shape, size, {scale, {scale_0, scale_1, scale_2}},
                      {mode, align_corners, antialias}, layout);
  const bool picks = mode == ResizeMode::kNearest;
  void* const y = out.allocate(resize.result(), picks ? data.dtype : dtype_of_sums(data.dtype));
  if (data.size() == 0) return;
  if (const auto signals = resize.as_signals(data.dtype)) {
    return with_float_type(data.dtype, [&](auto zero) {
      using T = decltype(zero);
      signals->resample(data.data<T>(), static_cast<T*>(y), out.host);
    });
  }
  if (picks) return resample_by_picks(data, resize.tables<float>(data.dtype, out.host), y, out);
  with_sum_type(data.dtype, [&](auto zero) {
    resample_by_sums(data, resize.tables<decltype(zero)>(data.dtype, out.host), y, out);
  });
}

// Only the shape of `data` is read.
void resize_gradient(const Floats& grad, const Strided& data, const Option& size, Number scale,
                     ResizeMode mode, bool align_corners, bool antialias,
                     std::optional<Layout> layout, Out out, Number scale_0, Number scale_1,
                     Number scale_2) {
  const Resize resize(data.shape, size, {scale, {scale_0, scale_1, scale_2}},
                      {mode, align_corners, antialias}, layout);
  require(grad.shape == resize.result(), "grad must have the result's shape ", resize.result(),
          ", got ", grad.shape);
  with_float_type(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const dx = allocate<T>(out, data.shape);
    if (data.size() == 0) return;
    if (const auto signals = resize.as_signals(grad.dtype)) {
      return signals->spread(grad.data<T>(), dx, out.host);
    }
    Tables<T> tables = resize.tables<T>(grad.dtype, out.host);
    for (Table<T>& table : tables) table = table.transposed();
    resample_by_sums(grad, tables, dx, out);
  });
}

const Registration kResize =
    register_function<resize>("npx.resize", "data", "size", "scale", "mode", "align_corners",
                              "antialias", "layout", "out", "scale_0", "scale_1", "scale_2");
const Registration kGradient = register_function<resize_gradient>(
    "npx.resize.gradient", "grad", "data", "size", "scale", "mode", "align_corners", "antialias",
    "layout", "out", "scale_0", "scale_1", "scale_2");

}  // namespace
}  // namespace opsmith
