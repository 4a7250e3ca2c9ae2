// Which methods can compute a convolution, and which of those is the fastest.
#include "ops/convolution/choice.h"

#include "ops/spatial/checks.h"

namespace opsmith {
namespace {

using Method = ConvolutionMethod;

const Registration kMethods = register_methods<Method>("convolution");

// At most how many pixels, with the padding, lie under a box of `most` windows.
double most_pixels_under(const Window& g, Index batch, Index most) {
  double pixels = 1;
  for (const WindowAxis& a : {g.w, g.h, g.d, WindowAxis{batch, batch}}) {
    pixels *= (clamp(most, 1, a.windows) - 1.0) * a.stride + span(a);
    if (a.windows > 1) most = a.windows > most ? 0 : int(most) / int(a.windows);  // Quicker.
  }
  return pixels;
}

class Chooser : ConvolutionShape {
 public:
  Chooser(const ConvolutionShape& shape, bool allows_winograd)
      : ConvolutionShape(shape), allows_winograd_(allows_winograd) {
    simplify(window);
    taps_ = tap_count(window);
    positions_ = batch * window_count(window);
  }

  bool can_compute(Method method) const {
    if (channels == 0 || method == Method::kNoChannels) {
      return channels == 0 && method == Method::kNoChannels;
    }
    const Window& g = window;
    switch (method) {
      case Method::kSmall:
        return channels * taps_ <= kSmallConvolution;
      case Method::kDense:
        return groups == 1 && positions_ == batch && taps_ == image_size(g) &&
               g.w.kernel == taps_ && g.w.dilate == 1 && g.d.pad + g.h.pad + g.w.pad == 0;
      case Method::kPixelDepthwise:
        return fits_pixel_depthwise(*this);
      case Method::kChannelLanes:
        return fits_channel_lanes() && pixels_in(block(method)) <= kMostLaneVectors;
      case Method::kWinograd:
        return allows_winograd_ && fits_winograd();
      case Method::kGroupLanes:
        return fits_group_lanes(*this) && pixels_in(block(method)) * channels <= kMostLaneVectors;
      case Method::kStencil:
        return !channels_last && channels == 1 && fits_stencil(g);
      case Method::kDirect:
        return !is_padded() || pixels_in(block(method)) <= direct_room();
      default:
        return channels_last == (method == Method::kRows);
    }
  }

  Method fastest() const {
    if (channels == 0) return Method::kNoChannels;
    for (const Method method :
         {Method::kDense, Method::kPixelDepthwise, Method::kChannelLanes, Method::kWinograd,
          Method::kGroupLanes, Method::kStencil, Method::kDirect}) {
      if (beats_later_ones(method) && can_compute(method)) return method;
    }
    return channels_last ? Method::kRows : Method::kPatches;
  }

  Index block(Method method) const {
    if (method == Method::kChannelLanes) return lane_box(channels, 1);
    if (method == Method::kGroupLanes) return lane_box(1, channels);
    if (method == Method::kWinograd) return winograd_block();
    return method == Method::kDirect ? direct_box() : 0;
  }

 private:
  bool beats_later_ones(Method method) const {
    const WindowAxis& w = window.w;
    switch (method) {
      case Method::kPixelDepthwise:
        // A copy of the data would not pay with few taps, few that neighbouring windows share, or
        // groups that fill only a corner of a vector.
        return groups > 1 &&
               (taps_ <= 9 || w.stride > 1 || w.dilate > 1 || joins_pixels(*this, lanes_ / 2));
      case Method::kChannelLanes:
        return suits_channel_lanes() && is_worth_copying(block(method));
      case Method::kWinograd:
        // With fewer channels, filters or tiles, the transforms cost more than the products save.
        return min(channels, filters) >= 16 && min(window.h.windows, w.windows) >= 3 &&
               tile_count(batch, window) >= 4;
      case Method::kGroupLanes:
        // Wide rows fill the vectors as they are, with no transposing.
        if (!channels_last && channels == 1 && taps_ < 20 && w.windows > max(lanes_ / 2, 7))
          return false;
        return suits_group_lanes(*this, lanes_) && is_worth_copying(block(method));
      case Method::kStencil:
        return filters < 4 && suits_stencil(window);
      case Method::kDirect:
        return suits_direct();
      default:
        return true;
    }
  }

  double pixels_in(Index box) const { return most_pixels_under(window, batch, box); }

  // Whether a padded copy of a box is not mostly the gaps of a dilation.
  bool is_worth_copying(Index box) const {
    return pixels_in(box) <= 8.0 * min(box, positions_) * taps_;
  }

  // A box stays near the L1 cache, unless its margins would then outweigh it.
  Index lane_box(Index turns, Index vectors_in_pixel) const {
    Index most = turns > 1 ? 224 / min(window.w.stride, 2) : 384 / vectors_in_pixel + 64;
    while (most < 2048 && most < window_count(window) &&
           most_pixels_under(window, 1, 2 * most) < 1.6 * most_pixels_under(window, 1, most)) {
      most *= 2;
    }
    return most;
  }

  // For groups that fit a vector, with as many filters as channels or a multiple of that.
  bool fits_channel_lanes() const {
    if (filters == 1 || filters > lanes_ || filters % channels) return false;
    if (filters > channels && !channels_last) return false;
    // The weights of all vectors are kept.
    const Index vectors = ceil_div(groups * filters / channels, lanes_ / channels);
    return 1.0 * vectors * channels * taps_ <= kMostLaneVectors;
  }

  bool suits_channel_lanes() const {
    // Any two are too much: slow shuffles, few taps for each shuffle, and transposing the data.
    if ((active_isa == Isa::kBaseline) + (taps_ < 3) + !channels_last > 1) return false;
    // With few windows, ordering the weights would take longer than the sums.
    return groups > 1 && (channels_last || 2 * groups * channels >= lanes_) &&
           positions_ >= 2 * channels;
  }

  bool fits_winograd() const {
    const auto fits = [](const WindowAxis& a) {
      return a.kernel == 3 && a.stride == 1 && a.dilate == 1;
    };
    return item_bytes == 4 && fits(window.h) && fits(window.w) &&
           window.d.kernel <= WinogradConvolution::kMaxSlices && winograd_block() >= 4;
  }

  Index winograd_block() const {
    const Index slices = window.d.kernel;
    // Slices multiply the transforms, which should stay in the L2 cache if the channels are few.
    return min(WinogradConvolution::kMaxTransforms / (slices * round_up(channels, 64)),
               WinogradConvolution::kMaxTilesInBlock / (slices > 1 && channels <= 64 ? 3 : 1));
  }

  bool is_padded() const {
    return !is_within(pixels_under(window, all_windows(1, window)), all_pixels(1, window));
  }

  // How many pixels a padded copy may hold.
  double direct_room() const { return kScratchBytes / 2.0 / item_bytes / channels; }

  // Each block of filters reads the box again, so it should stay in the L2 cache.
  Index direct_box() const {
    Index most = kDirectBox;
    while (most > 256 && pixels_in(most) > direct_room() / 24) most /= 2;
    return most;
  }

  // Compares estimates of the time for each multiply-add, with that of rows or patches.
  bool suits_direct() const {
    const WindowAxis& w = window.w;
    const Index box = direct_box(), in_box = min(positions_, box), depth = channels * taps_;
    // An offset is loaded for each step, which a tile of wide vectors hides.
    const double indexing = active_lanes(4) < 16 ? 1.05 : 1;
    double direct = lane_waste(filters, lanes_) * (indexing + kTransposeCost / in_box);
    if (is_padded()) {
      if (!is_worth_copying(box)) return false;
      direct += 2 * kTransposeCost * (pixels_in(box) / in_box) / (filters * taps_);
    }
    if (channels_last) {
      // Patches are gathered a run at a time: a tap, or without gaps a row of taps.
      const Index run = channels * (groups == 1 && w.dilate == 1 ? w.kernel : 1);
      const double gather = taps_ > 1 ? 32.0 * lanes_ / run : 0;
      return direct < lane_waste(positions_, lanes_) *
                          (1 + (1.5 * kTransposeCost + gather) / filters + kTransposeCost / depth);
    }
    direct *= 1 + (kPlanarCost - 1) / w.kernel + 1.5 * kTransposeCost / depth;
    // Patches are gathered a row of windows at a time, and beyond stride 2 a value at a time.
    const double gather = (w.stride > 2 ? 32 : w.stride == 2 ? 14 : 4) + 256.0 / w.windows;
    return direct <
           lane_waste(window_count(window), lanes_) * (1 + gather * active_lanes(4) / 16 / filters);
  }

  const bool allows_winograd_;
  const Index lanes_ = active_lanes(item_bytes);
  Index taps_, positions_;
};

}  // namespace

LayerPlan<Method> choose_convolution(const ConvolutionShape& s,
                                     std::optional<Summation> summation) {
  const bool is_small = s.channels > 0 && multiply_adds(s) <= kSmallConvolution &&
                        s.batch * s.groups * window_count(s.window) <= 16;
  const bool is_forced = forced_method<Method> != kNoMethod;
  // A tiny call cannot afford the estimates.
  if (is_small && !is_forced) return {Method::kSmall};
  const Chooser chooser(s, summation != Summation::kDirect);
  const Method method =
      choose_method<Method>([&](Method forced) { return chooser.can_compute(forced); },
                            [&] { return chooser.fastest(); });
  return {method, chooser.block(method)};
}

}  // namespace opsmith
