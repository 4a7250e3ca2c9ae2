// Which methods can compute a deconvolution, and which of those is the fastest.
#include "ops/convolution/choice.h"
#include "ops/convolution/estimates.h"
#include "ops/convolution/flip.h"
#include "ops/spatial/checks.h"

namespace opsmith {
namespace {

using Method = DeconvolutionMethod;

const Registration kMethods = register_methods<Method>("deconvolution");

constexpr Index kLaneBox = 512;

ConvolutionShape simplified(ConvolutionShape s) {
  simplify(s.window);
  return s;
}

bool can_compute(Method method, const ConvolutionShape& s, bool has_finite_weights = true) {
  if (s.channels == 0) return method == Method::kNoChannels;
  switch (method) {
    case Method::kSmall:
      return s.filters * tap_count(s.window) <= kSmallConvolution;
    case Method::kPixelDepthwise:
      return fits_pixel_depthwise(s);
    case Method::kGroupLanes:
      return fits_group_lanes(s) && most_inputs_over(s, kLaneBox) * s.channels <= kMostLaneVectors;
    case Method::kJoinedTaps:
      return s.channels_last && s.filters <= active_lanes(s.item_bytes) &&
             most_inputs_over(s, kDeconvolutionBox) <= kMostJoinedInputs;
    case Method::kPixelLanes:
      return has_finite_weights && pixel_lanes_box(simplified(s), true) > 0;
    case Method::kFlipped:
      return has_finite_weights && is_flippable(s.window);
    case Method::kResident:
      return resident_box(s, true) > 0;
    case Method::kPacked:
      return has_finite_weights && packed_box(s, true) > 0;
    case Method::kScatter:
      return !s.channels_last;
    default:
      return method == Method::kDirect;
  }
}

// Compares estimates of the time for each multiply-add.
bool direct_beats_scatter(const ConvolutionShape& s, Index lanes) {
  const Window& g = s.window;
  const Index pixels = window_count(g);
  const double outputs = image_size(g), uses = 1.0 * pixels * tap_count(g) / outputs;
  const double in_box = std::min(1.0 * s.batch, kDeconvolutionBox / outputs) * pixels;
  const double direct =
      lane_waste(s.filters, lanes) *
      (kPlanarCost + 2 * kTransposeCost / in_box + (8 + 2 * kTransposeCost / uses) / s.channels);
  const double scatter = (g.w.stride > 2 ? 48 : 12) + 512.0 / g.w.windows;
  return direct < lane_waste(pixels, lanes) * (1 + 2 * kTransposeCost / min(pixels, kPixelBlock)) +
                      scatter / even_block(s.channels, 256);
}

// The usual methods suffer from few channels or filters, as they add up each tap's products apart.
Method or_cheaper(Method usual, const ConvolutionShape& s, bool has_finite_weights) {
  const Estimates estimates(s, true);
  Cheapest cheapest(usual, usual == Method::kDirect       ? estimates.each_tap()
                           : usual == Method::kScatter    ? estimates.scatter()
                           : usual == Method::kJoinedTaps ? estimates.joined_taps()
                                                          : estimates.group_lanes());
  if (cheapest.cycles < kWorthComparing) return usual;
  if (usual == Method::kDirect && can_compute(Method::kJoinedTaps, s))
    cheapest.offer(Method::kJoinedTaps, estimates.joined_taps());
  if (!has_finite_weights) return cheapest.method;
  cheapest.offer(Method::kPixelLanes, Estimates(simplified(s), true).pixel_lanes());
  cheapest.offer(Method::kPacked, estimates.packed());
  if (is_flippable(s.window)) {
    const Estimates convolution(simplified(flipped(s)), false);
    const double flip = 6.0 * s.groups * s.channels * s.filters * tap_count(s.window);
    cheapest.offer(Method::kFlipped,
                   1.1 * std::min(convolution.direct(kDirectBox), convolution.patches()) + flip);
  }
  return cheapest.method;
}

Method fastest(const ConvolutionShape& s, bool has_finite_weights) {
  if (s.channels == 0) return Method::kNoChannels;
  const Index slabs = s.batch * s.groups, lanes = active_lanes(s.item_bytes);
  if (multiply_adds(s) <= kSmallConvolution && slabs * window_count(s.window) <= 16 &&
      slabs * s.filters * image_size(s.window) <= kSmallConvolution) {
    return Method::kSmall;
  }
  if (4 * s.groups > lanes && s.groups > 1 && can_compute(Method::kPixelDepthwise, s))
    return Method::kPixelDepthwise;
  // With whole panels of filters, `packed` has as little to do.
  if (2 * s.window.w.kernel * s.filters >= lanes && s.filters < 4 * lanes &&
      s.batch * window_count(s.window) >= 192 && can_compute(Method::kResident, s)) {
    return Method::kResident;
  }
  const auto usual = [&] {
    // With enough channels, a product over each plane pays for its scatter.
    if (suits_group_lanes(s, lanes) && (s.channels_last || s.channels < 12) &&
        can_compute(Method::kGroupLanes, s)) {
      return Method::kGroupLanes;
    }
    if (2 * s.filters <= lanes && can_compute(Method::kJoinedTaps, s)) return Method::kJoinedTaps;
    return s.channels_last || direct_beats_scatter(s, lanes) ? Method::kDirect : Method::kScatter;
  };
  return or_cheaper(usual(), s, has_finite_weights);
}

}  // namespace

LayerPlan<Method> choose_deconvolution(const ConvolutionShape& s, bool has_finite_weights) {
  const Method method = choose_method<Method>(
      [&](Method forced) { return can_compute(forced, s, has_finite_weights); },
      [&] { return fastest(s, has_finite_weights); });
  if (method == Method::kPixelLanes) return {method, pixel_lanes_box(simplified(s), true)};
  if (method == Method::kResident) return {method, resident_box(s, true)};
  if (method == Method::kPacked) return {method, packed_box(s, true)};
  const bool is_direct = method == Method::kDirect || method == Method::kJoinedTaps;
  return {method, is_direct ? kDeconvolutionBox : method == Method::kGroupLanes ? kLaneBox : 0};
}

}  // namespace opsmith
