#pragma once

namespace opsmith {

// The functions that `npx.activation` and a layer's epilogue can apply.
enum class ActivationType {
  kRelu,
  kSigmoid,
  kTanh,
  kSoftRelu,
  kSoftSign,
  kLogSigmoid,
  kMish,
  kGelu,
  kGeluTanh,
  kSilu,
  kRelu6,
  kHardSigmoid,
  kHardSwish,
  kNone,  // It has no name.
};

}  // namespace opsmith
