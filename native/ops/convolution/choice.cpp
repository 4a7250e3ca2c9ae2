// Which methods can compute a convolution, and which of those is the fastest.
#include "ops/convolution/choice.h"

#include "ops/convolution/estimates.h"
#include "ops/convolution/kernels/tiled_depthwise.h"
#include "ops/spatial/checks.h"

namespace opsmith {
namespace {

using Method = ConvolutionMethod;

const Registration kMethods = register_methods<Method>("convolution");

class Chooser : ConvolutionShape {
 public:
  Chooser(const ConvolutionShape& shape, bool allows_winograd, bool has_finite_weights)
      : ConvolutionShape(shape),
        allows_winograd_(allows_winograd),
        has_finite_weights_(has_finite_weights) {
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
        if (groups == 1 && channels_last && is_pointwise(g)) return true;
        return groups == 1 && positions_ == batch && taps_ == image_size(g) &&
               g.w.kernel == taps_ && g.w.image == taps_ && g.w.dilate == 1 &&
               g.d.pad + g.h.pad + g.w.pad == 0;
      case Method::kTiledDepthwise:
        return fits_tiled_depthwise(*this, lanes_);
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
      case Method::kPixelLanes:
        return block(method) > 0;
      case Method::kEachTap:
        return has_finite_weights_;
      case Method::kResident:
      case Method::kPacked:
        return block(method) > 0;
      case Method::kSparse:
        return has_finite_weights_ && block(method) > 0;
      case Method::kDirect:
        return !is_padded() || pixels_in(block(method)) <= direct_room();
      default:
        return channels_last == (method == Method::kRows);
    }
  }

  Method fastest() const {
    if (channels == 0) return Method::kNoChannels;
    for (const Method method :
         {Method::kDense, Method::kTiledDepthwise, Method::kPixelDepthwise, Method::kChannelLanes,
          Method::kWinograd, Method::kGroupLanes, Method::kStencil, Method::kResident,
          Method::kPacked, Method::kDirect}) {
      if (beats_later_ones(method) && can_compute(method)) return or_cheaper(method);
    }
    return or_cheaper(channels_last ? Method::kRows : Method::kPatches);
  }

  Index block(Method method) const {
    if (method == Method::kChannelLanes) return lane_box(channels, 1);
    if (method == Method::kGroupLanes) return lane_box(1, channels);
    if (method == Method::kWinograd) return winograd_block();
    if (method == Method::kPixelLanes) return pixel_lanes_box(*this, false);
    if (method == Method::kResident) return resident_box(*this, false);
    if (method == Method::kPacked) return packed_box(*this, false);
    if (method == Method::kSparse) return sparse_box(*this);
    if (method == Method::kEachTap) return kDirectBox;
    return method == Method::kDirect ? direct_box() : 0;
  }

  LayerPlan<Method> plan(Method method) const {
    LayerPlan<Method> plan{method, block(method)};
    const bool is_winograd = method == Method::kWinograd;
    if (!prepared || (!is_winograd && method != Method::kPacked && method != Method::kDense))
      return plan;
    // With fewer tiles, weights of four times the size would take too long to come from memory.
    plan.keeps_transforms = tile_count(batch, window) > (lanes_ == 16 ? 16 : 4);
    if (forced_method<Method> == kNoMethod && (plan.sparse_box = sparse_box(*this))) {
      plan.sparse_below = Estimates(*this, false).sparse_below(plan.sparse_box, is_winograd);
    }
    return plan;
  }

 private:
  // The usual methods suffer from few filters, and from much padding or a large stride.
  Method or_cheaper(Method usual) const {
    const Estimates estimates(*this, false);
    Cheapest cheapest(usual, cycles_to_beat(usual, estimates));
    if (cheapest.cycles < kWorthComparing) return usual;
    cheapest.offer(Method::kPixelLanes, estimates.pixel_lanes());
    if (has_finite_weights_ && channels >= 32 && taps_ > 1)
      cheapest.offer(Method::kEachTap, estimates.each_tap());
    return cheapest.method;
  }

  // 0 where the method is known to be the best.
  double cycles_to_beat(Method method, const Estimates& estimates) const {
    switch (method) {
      case Method::kWinograd:
        return min(channels, filters) < 48 ? estimates.winograd() : 0;
      case Method::kGroupLanes:
        return estimates.group_lanes();
      case Method::kStencil:
        return has_short_planes() ? estimates.stencil() : 0;
      case Method::kResident:
        return estimates.resident();
      case Method::kPacked:
        return estimates.packed();
      case Method::kDirect:
        return estimates.direct(direct_box());
      case Method::kPatches:
        return is_pointwise(window) ? 0 : estimates.patches();
      case Method::kRows:
        return estimates.patches();
      default:
        return 0;
    }
  }

  // The stencil needs several rows of windows, or a long one, to keep the multipliers busy.
  bool has_short_planes() const { return window.h.windows < 4 && window.w.windows < 16 * lanes_; }

  bool beats_later_ones(Method method) const {
    const WindowAxis& w = window.w;
    switch (method) {
      case Method::kDense:
        return positions_ == batch || (prepared && filters >= lanes_ && !suits_resident());
      case Method::kPixelDepthwise:
        if (taps_ > 9 && widest_pad(w) > 0 && w.windows <= 8 && 2 * groups > lanes_) {
          return false;  // It places the taps anew for each window at the end of a row.
        }
        if (w.stride > 1 && 4 * groups <= lanes_)
          return false;  // Its vectors would be mostly empty.
        // A copy of the data would not pay with few taps, few that neighbouring windows share, or
        // groups that fill only a corner of a vector.
        return groups > 1 && (taps_ <= (w.windows >= 28 ? 16 : 9) || w.stride > 1 || w.dilate > 1 ||
                              joins_pixels(*this, lanes_ / 2));
      case Method::kChannelLanes:
        return suits_channel_lanes() && is_worth_copying(block(method));
      case Method::kWinograd:
        // With fewer channels, filters or tiles, the transforms cost more than the products save.
        return min(channels, filters) >= 16 && min(window.h.windows, w.windows) >= 3 &&
               tile_count(batch, window) >= 4;
      case Method::kGroupLanes:
        // Wide rows fill the vectors as they are, with no transposing, up to a stride of 2.
        if (!channels_last && channels == 1 && taps_ < 20 && w.windows > max(lanes_ / 2, 7) &&
            w.stride <= 2 && !has_short_planes())
          return false;
        return suits_group_lanes(*this, lanes_) && is_worth_copying(block(method));
      case Method::kStencil:
        return filters < 4 && suits_stencil(window);
      case Method::kResident:
        return suits_resident();
      case Method::kPacked:
        return prepared && suits_packed();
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
    // A stride leaves little to share in a copy, and `direct` would fill its vectors without one.
    if (channels_last && filters == lanes_ && window.w.stride > 2) return false;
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
               WinogradConvolution::kMaxTilesInBlock / (slices > 1 && channels <= 64 ? 3
                                                        : prepared                   ? 2
                                                                                     : 1));
  }

  bool is_padded() const {
    return !is_within(pixels_under(window, all_windows(1, window)), all_pixels(1, window));
  }

  // How many pixels a padded copy may hold.
  double direct_room() const { return kScratchBytes / 2.0 / item_bytes / channels; }

  // Each block of filters reads the box again, so it should stay in the L2 cache.
  Index direct_box() const {
    Index most = kDirectBox;
    // For channels last, so should the other groups' parts of its pixels.
    const double room = direct_room() / 24 / (channels_last ? groups : 1);
    while (most > 256 && pixels_in(most) > room) most /= 2;
    return most;
  }

  // Deep sums in whole panels hide the set-up of the other methods' tiles, which also fetch their
  // weights ahead.
  bool suits_resident() const {
    const bool is_shallow = channels < (taps_ > 1 ? 16 : 64) || filters < 4 * lanes_;
    // However few the windows, `packed` would spend longer on such taps than on their sums.
    const Index fewest = !prepared ? 1024 : channels < 8 && taps_ > 1 ? 1 : 192;
    return is_shallow && 2 * filters >= lanes_ && positions_ >= fewest &&
           can_compute(Method::kResident);
  }

  bool suits_packed() const {
    const Estimates estimates(*this, false);
    return estimates.packed() <
           (suits_direct() ? estimates.direct(direct_box()) : estimates.patches());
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

  const bool allows_winograd_, has_finite_weights_;
  const Index lanes_ = active_lanes(item_bytes);
  Index taps_, positions_;
};

}  // namespace

LayerPlan<Method> choose_convolution(const ConvolutionShape& s, std::optional<Summation> summation,
                                     bool has_finite_weights) {
  const bool is_small = s.channels > 0 && multiply_adds(s) <= kSmallConvolution &&
                        s.batch * s.groups * window_count(s.window) <= 16;
  const bool is_forced = forced_method<Method> != kNoMethod;
  // A tiny call cannot afford the estimates.
  if (is_small && !is_forced) return {Method::kSmall};
  const Chooser chooser(s, summation != Summation::kDirect, has_finite_weights);
  const Method method =
      choose_method<Method>([&](Method forced) { return chooser.can_compute(forced); },
                            [&] { return chooser.fastest(); });
  return chooser.plan(method);
}

}  // namespace opsmith
