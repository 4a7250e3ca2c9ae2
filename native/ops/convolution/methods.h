// The methods of convolution and deconvolution. A plan follows from the shapes, the instruction
// set, and whether the weight is prepared. How its work is shared among the threads is settled each
// time that it runs.
#pragma once

#include "ops/common/operator.h"
#include "ops/convolution/kernels/convolution.h"

namespace opsmith {

enum class ConvolutionMethod {
  kNoChannels,
  kSmall,
  kDense,
  kTiledDepthwise,
  kPixelDepthwise,
  kChannelLanes,
  kWinograd,
  kGroupLanes,
  kStencil,
  kPixelLanes,
  kEachTap,
  kResident,
  kPacked,
  kSparse,
  kDirect,
  kRows,
  kPatches
};

constexpr Choices<17> choices(ConvolutionMethod) {
  return {"no_channels",   "small",    "dense",       "tiled_depthwise", "pixel_depthwise",
          "channel_lanes", "winograd", "group_lanes", "stencil",         "pixel_lanes",
          "each_tap",      "resident", "packed",      "sparse",          "direct",
          "rows",          "patches"};
}

enum class DeconvolutionMethod {
  kNoChannels,
  kSmall,
  kPixelDepthwise,
  kGroupLanes,
  kPixelLanes,
  kFlipped,
  kResident,
  kPacked,
  kDirect,
  kJoinedTaps,
  kScatter
};

constexpr Choices<11> choices(DeconvolutionMethod) {
  return {"no_channels", "small",  "pixel_depthwise", "group_lanes", "pixel_lanes", "flipped",
          "resident",    "packed", "direct",          "joined_taps", "scatter"};
}

template <class Method>
struct LayerPlan {
  Method method;
  Index block = 0;  // The most positions in a box, or tiles in a block, if the method has those.
  bool keeps_transforms = false;  // Whether a prepared weight does, for Winograd.
  // `sparse` is faster, with boxes of `sparse_box`, if less than this share of the data is not
  // zero.
  double sparse_below = 0;
  Index sparse_box = 0;
};

// What a caller may ask for by `method`: any of the methods that take the plain sum.
enum class Summation { kDirect };

constexpr Choices<1> choices(Summation) { return {"direct"}; }

// The result must not be empty.
LayerPlan<ConvolutionMethod> choose_convolution(const ConvolutionShape& shape,
                                                std::optional<Summation> summation,
                                                bool has_finite_weights = true);
LayerPlan<DeconvolutionMethod> choose_deconvolution(const ConvolutionShape& shape,
                                                    bool has_finite_weights = true);

// Each exists for float and double.
template <class T>
void run_plan(const Out& out, Convolution<T> p, LayerPlan<ConvolutionMethod> plan);
template <class T>
void run_plan(const Out& out, Convolution<T> p, LayerPlan<DeconvolutionMethod> plan);

inline double multiply_adds(const ConvolutionShape& s) {
  return static_cast<double>(s.batch * s.groups * s.filters) * window_count(s.window) *
         (s.channels * tap_count(s.window));
}

}  // namespace opsmith
