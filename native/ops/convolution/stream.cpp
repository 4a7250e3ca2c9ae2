// Runs several channels-last layers together, a band of rows at a time, so that the images between
// them never leave the cache. Each thread takes a strip of the result, and repeats the few rows
// that it shares with its neighbours. No sum depends on the bands, so the threads may cut them.
#include <numeric>
#include <vector>

#include "ops/convolution/checks.h"
#include "ops/convolution/estimates.h"
#include "ops/convolution/forms.h"
#include "ops/convolution/kernels/resident.h"
#include "ops/convolution/kernels/tiled_depthwise.h"
#include "runtime/buffer.h"

namespace opsmith {
namespace {

constexpr Index kMostLayers = 16;
constexpr Index kOptions = 6;  // Of a layer: two strides, then ONNX's four pads.
// The rows at hand should fit the L2 cache, and must fit what the kernels leave of the scratch.
constexpr double kCachedBytes = 512 << 10;
constexpr Index kKernelBytes = kScratchBytes / 4;

struct Layer : Convolution<float> {
  const float* padding;  // What lies around a depthwise layer's image, for each channel.
  Index box;             // The most windows in a unit, or 0 if it is depthwise.

  Index row_size() const { return window.w.windows * groups * filters; }
  Index packed_size() const {
    return box ? panels_size(*this) : round_up(groups * tap_count(window), 16);
  }
  Range rows_under(Range rows) const {
    return size(rows) ? overlap(pixels_under(window.h, rows), {0, window.h.image}) : Range{};
  }
};

using Layers = std::vector<Layer>;

// Takes the first of some names, which end at commas. An empty one means no activation.
ActivationType take_activation(std::string_view& names) {
  const std::string_view name = names.substr(0, names.find(','));
  names.remove_prefix(min(name.size() + 1, names.size()));
  constexpr auto kNames = choices(ActivationType{});
  const auto found = std::find(kNames.begin(), kNames.end(), name);
  require(name.empty() || found != kNames.end(), "activations has the unknown name '", name, "'");
  return name.empty() ? ActivationType::kNone : static_cast<ActivationType>(found - kNames.begin());
}

// `arrays` are its weight, its bias and its padding. Fills in `shape`, from that of its data.
Layer read_layer(std::array<Index, 4>& shape, const Tensor* arrays, const Index* options) {
  const Dims weight = arrays[0].shape;
  const Index channels = shape[3];
  require(weight.count == 4 && weight.product() > 0 && arrays[1].shape == weight.slice(0, 1) &&
              arrays[2].shape == Dims{&channels, 1},
          "arrays must give a layer of ", channels,
          " channels a weight, a bias and a padding, got ", weight, ", ", arrays[1].shape, " and ",
          arrays[2].shape);
  const bool is_depthwise = weight[3] != channels;
  require(!is_depthwise || (weight[3] == 1 && weight[0] == channels),
          "arrays has a weight of shape ", weight, " for ", channels, " channels");
  Layer layer{};
  static_cast<ConvolutionShape&>(layer) = {
      1, is_depthwise ? channels : 1, weight[3], is_depthwise ? 1 : weight[0], {}, true, 4};
  for (int i = 0; i < 2; ++i) {
    const Index taps = weight[1 + i], stride = options[i];
    const Index before = options[2 + i], after = options[4 + i];
    require(stride > 0 && stride <= 1024 && min(before, after) >= 0 && max(before, after) < taps,
            "options must hold strides from 1 to 1024, and pads that are less than the kernel");
    const Index slack = shape[1 + i] + before + after - taps;
    require(slack >= 0, "data is too small for a weight of shape ", weight);
    (i ? layer.window.w : layer.window.h) = {shape[1 + i], slack / stride + 1, taps, stride, 1,
                                             before};
    shape[1 + i] = slack / stride + 1;
  }
  shape[3] = weight[0];
  layer.weight = arrays[0].data<float>();
  layer.epilogue.bias = arrays[1].data<float>();
  layer.padding = arrays[2].data<float>();
  layer.box = is_depthwise ? 0 : resident_box(layer, false);
  const auto is_zero = [](float value) { return value == 0; };
  require(is_depthwise ? fits_tiled_depthwise(layer, TiledDepthwise::kMostLanes) &&
                             layer.window.h.stride == layer.window.w.stride
                       : layer.box && std::all_of(layer.padding, layer.padding + channels, is_zero),
          "arrays has a weight of shape ", weight, ", whose layer cannot be streamed");
  return layer;
}

// Points each layer's weight at the form that its kernel reads.
void pack_weights(const Out& out, Isa isa, Layers& layers, float* form) {
  for (Layer& layer : layers) {
    layer.box ? pack_panels<float>(out, isa, layer, false, form) : pack_by_tap(layer, form);
    layer.weight = form;
    form += layer.packed_size();
  }
}

// For bands of so many rows of the result: where each inner layer's rows start in the scratch
// memory, in values. The last layer's entry is their total.
std::array<double, kMostLayers> places_for(const Layers& layers, Index rows) {
  std::array<double, kMostLayers> places{};
  for (Index i = layers.size() - 1; i > 0; --i) {
    const WindowAxis& h = layers[i].window.h;
    rows = min(size(pixels_under(h, {0, rows})), h.image);
    places[i] = 1.0 * rows * round_up(layers[i - 1].row_size(), 16);
  }
  std::partial_sum(places.begin(), places.end(), places.begin());
  return places;
}

class Strip {
 public:
  Strip(const Layers& layers, Isa isa, Index band, char* scratch)
      : layers_(layers), last_(layers.size() - 1), isa_(isa), band_(band), scratch_(scratch) {
    const auto places = places_for(layers, band);
    for (Index i = 0; i < last_; ++i) {
      rows_[i] = reinterpret_cast<float*>(scratch + kKernelBytes) + static_cast<Index>(places[i]);
    }
  }

  // `x` and `y` are whole images.
  void run(const float* x, float* y, Range rows) {
    for (Index first = rows.begin; first < rows.end && !cancelled(); first += band_) {
      compute(last_, x, {first, min(first + band_, rows.end)},
              y + first * layers_[last_].row_size());
    }
  }

 private:
  // Moves the rows that are still wanted to the front, and computes the rest of them.
  const float* hold(Index number, const float* x, Range wanted) {
    const Index row = layers_[number].row_size();
    const Range held = std::exchange(held_[number], wanted), kept = overlap(held, wanted);
    float* const rows = rows_[number];
    if (size(kept)) {
      std::memmove(rows, rows + (kept.begin - held.begin) * row, size(kept) * row * sizeof(float));
    }
    const Range fresh{wanted.begin + size(kept), wanted.end};
    if (size(fresh)) compute(number, x, fresh, rows + size(kept) * row);
    return rows;
  }

  void compute(Index number, const float* x, Range rows, float* y) {
    const Layer& layer = layers_[number];
    const Range read = layer.rows_under(rows);
    Convolution<float> band = layer;
    band.x = number ? hold(number - 1, x, read)
                    : x + read.begin * layer.window.w.image * layer.groups * layer.channels;
    band.y = y;
    WindowAxis& h = band.window.h;
    h.pad = read.begin - position(h, rows.begin, 0);
    h.image = size(read);
    h.windows = size(rows);
    if (!layer.box) {
      const TiledDepthwise problem{band, layer.weight, number == 0, layer.padding};
      return run_on(isa_, problem, {{0, h.windows}, scratch_});
    }
    const Boxes boxes = cut_into_boxes(all_windows(1, band.window), layer.box);
    run_on(isa_, ResidentConvolution{band, false, boxes, layer.weight},
           {{0, box_count(boxes)}, scratch_});
  }

  const Layers& layers_;
  const Index last_;
  const Isa isa_;
  const Index band_;
  char* const scratch_;
  float* rows_[kMostLayers];
  Range held_[kMostLayers] = {};
};

// The residual belongs to the last layer. What does not suit a stream is a ValueError.
void stream(const Contiguous& data, const ContiguousList& arrays, const Contiguous& options,
            std::string_view activations, const std::optional<Contiguous>& residual, Out out) {
  const Index count = arrays.count / 3;
  require(count >= 1 && count <= kMostLayers && arrays.count % 3 == 0,
          "arrays must have three for each of 1 to ", kMostLayers, " layers, got ", arrays.count);
  require(options.dtype == DType::kInt64 && options.size() == count * kOptions,
          "options must hold ", kOptions, " int64 for each layer");
  const auto is_single = [](const Tensor& array) { return array.dtype == DType::kFloat32; };
  require(is_single(data) && std::all_of(arrays.values, arrays.values + arrays.count, is_single) &&
              (!residual || is_single(*residual)),
          "data, arrays and residual must hold float32");
  require(data.rank() == 4 && data.size() > 0, "data must have 4 axes and some values, got shape ",
          data.shape);

  std::array<Index, 4> shape;
  std::copy_n(data.shape.values, 4, shape.begin());
  Layers layers;
  Index packed_size = 0;
  double cost = 0;
  for (Index i = 0; i < count; ++i) {
    Layer& layer = layers.emplace_back(
        read_layer(shape, arrays.values + 3 * i, options.data<Index>() + i * kOptions));
    layer.epilogue.activation = take_activation(activations);
    packed_size += layer.packed_size();
    cost += shape[0] * multiply_adds(layer) * (layer.box ? 0.04 : 0.1);
  }
  const Dims result{shape.data(), 4};
  require(!residual || residual->shape == result, "residual must have the result's shape ", result);

  const Index batch = shape[0], height = shape[1];
  const auto bytes_for = [&](Index rows) {
    return places_for(layers, rows).back() * sizeof(float);
  };
  Index band = 2;  // Depthwise tiles are two rows tall.
  while (band < height && count > 1 && bytes_for(band + 2) <= kCachedBytes) band += 2;
  require(bytes_for(band) <= kScratchBytes - kKernelBytes, "data of shape ", data.shape,
          " is too wide to be streamed");

  float* const y = allocate<float>(out, result);
  const auto address = [](const void* at) { return reinterpret_cast<Index>(at); };
  if (residual) layers.back().epilogue.residual_offset = address(residual->memory) - address(y);
  const Isa isa = active_isa;
  const Buffer packed(packed_size * sizeof(float), "to pack the weights");
  pack_weights(out, isa, layers, packed.data<float>());

  const auto flush = FlushToZero::for_product<float>(cost);
  const Index threads = threads_for(cost);
  const Index strips =
      batch >= 4 * threads ? 1 : min(threads / std::gcd(batch, threads), ceil_div(height, 2));
  parallel_for(out.host, batch * strips, cost, [&](const Share& share) {
    for (Index unit = share.begin; unit < share.end; ++unit) {
      const Index image = unit / strips;
      Strip(layers, isa, band, share.scratch)
          .run(data.data<float>() + image * (data.size() / batch),
               y + image * (result.product() / batch), split(height, strips, unit % strips, 2));
    }
  });
}

const Registration kStream = register_function<stream>(
    "runtime.convolution_stream", "data", "arrays", "options", "activations", "residual", "out");

}  // namespace
}  // namespace opsmith
