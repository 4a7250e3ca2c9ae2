// roi_pooling and roi_align, and their gradients.
#include "ops/common/gradients.h"
#include "ops/regions/geometry.h"

namespace opsmith {
namespace {

Shape checked_result_shape(const Tensor& data, const Tensor& rois, const RegionOptions& options) {
  require(data.rank() == 4, "data must have shape (batch, channels, height, width), got ",
          data.shape);
  require(rois.rank() == 2 && rois.shape[1] == 5,
          "rois must have shape (regions, 5), with rows of (batch index, x1, y1, x2, y2), got ",
          rois.shape);
  const PerAxis& pooled = options.pooled_size;
  require(pooled.is_single() || pooled.each.count == 2,
          "pooled_size must be an integer or (height, width), got ", pooled.each);
  const Index bins[] = {options.bins(0), options.bins(1)};
  require(bins[0] > 0 && bins[1] > 0, "pooled_size must be positive, got ", Dims{bins, 2});
  require(options.spatial_scale > 0 && std::isfinite(options.spatial_scale),
          "spatial_scale must be positive and finite, got ", options.spatial_scale);
  require(options.sample_ratio <= kMaxSampleRatio, "sample_ratio must be at most ", kMaxSampleRatio,
          ", got ", options.sample_ratio);
  return Shape().add(rois.shape[0]).add(data.shape[1]).add(bins[0]).add(bins[1]);
}

// A pixel costs about as much to copy as it does to read from its planes.
RegionMethod choose(Dims data, double reads, Index copies) {
  const Index pixels = data[2] * data[3];
  const bool fits = copies * Regions<float>::copy_bytes(pixels) <= kScratchBytes;
  const bool pays = data[1] > 4 && reads > 0.5 * copies * data[0] * pixels;
  return fits && pays ? RegionMethod::kLanes : RegionMethod::kPlanes;
}

// With `grad`, the result is the gradient of `data`.
void pool(const Tensor* grad, const Tensor& data, const Tensor& rois, const RegionOptions& options,
          const Out& out) {
  const Shape pooled = checked_result_shape(data, rois, options);
  if (grad) check_grad(*grad, pooled);
  const Dims shape = grad ? data.shape : Dims(pooled);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const y = allocate<T>(out, shape);
    if (shape.product() == 0) return;
    const RegionGeometry<T> geometry(data.shape, rois, options, out.host);
    if (data.size() == 0) {
      std::fill_n(y, shape.product(), zero);
      return;
    }
    const Index images = data.shape[0], channels = data.shape[1];
    const RegionsByImage groups(rois.data<T>(), rois.shape[0], images);
    const Regions<T> problem{
        data.data<T>(),
        grad ? grad->data<T>() : nullptr,
        y,
        channels,
        data.shape[2],
        data.shape[3],
        options.bins(0),
        options.bins(1),
        groups.starts.data(),
        groups.order.data(),
        geometry.spans.data(),
        geometry.taps.data(),
        options.is_maximum,
        choose(data.shape, geometry.reads, grad && options.is_maximum ? 2 : 1)};
    solve(out, problem, images * ceil_div(channels, problem.kChannelsTogether),
          0.5 * geometry.reads * channels + shape.product());
  });
}

void roi_pooling(const Floats& data, const Floats& rois, PerAxis pooled_size, double spatial_scale,
                 Out out) {
  pool(nullptr, data, rois, {pooled_size, spatial_scale, true}, out);
}

void roi_pooling_gradient(const Floats& grad, const Floats& data, const Floats& rois,
                          PerAxis pooled_size, double spatial_scale, Out out) {
  pool(&grad, data, rois, {pooled_size, spatial_scale, true}, out);
}

void roi_align(const Floats& data, const Floats& rois, PerAxis pooled_size, double spatial_scale,
               Index sample_ratio, bool aligned, Out out) {
  pool(nullptr, data, rois, {pooled_size, spatial_scale, false, sample_ratio, aligned}, out);
}

void roi_align_gradient(const Floats& grad, const Floats& data, const Floats& rois,
                        PerAxis pooled_size, double spatial_scale, Index sample_ratio, bool aligned,
                        Out out) {
  pool(&grad, data, rois, {pooled_size, spatial_scale, false, sample_ratio, aligned}, out);
}

const Registration kPooling = register_function<roi_pooling>("npx.roi_pooling", "data", "rois",
                                                             "pooled_size", "spatial_scale", "out");
const Registration kPoolingGradient = register_function<roi_pooling_gradient>(
    "npx.roi_pooling.gradient", "grad", "data", "rois", "pooled_size", "spatial_scale", "out");
const Registration kAlign =
    register_function<roi_align>("npx.roi_align", "data", "rois", "pooled_size", "spatial_scale",
                                 "sample_ratio", "aligned", "out");
const Registration kAlignGradient = register_function<roi_align_gradient>(
    "npx.roi_align.gradient", "grad", "data", "rois", "pooled_size", "spatial_scale",
    "sample_ratio", "aligned", "out");

}  // namespace
}  // namespace opsmith
