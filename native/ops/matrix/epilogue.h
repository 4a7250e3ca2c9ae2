// From a layer's arguments to its Epilogue.
#pragma once

#include "ops/activation/type.h"
#include "ops/matrix/kernels/epilogue.h"

namespace opsmith {

inline void check_bias(const Bias& bias, std::optional<bool> no_bias, Index outputs) {
  require(bias || no_bias.value_or(true), "no_bias is False, but there is no bias");
  if (!bias) return;
  require(bias->rank() == 1 && bias->shape[0] == outputs, "bias must have shape (", outputs,
          ",), got ", bias->shape);
}

// The arguments that follow a layer's `out`.
struct Fused {
  const std::optional<ActivationType>& activation;
  const std::optional<Floats>& residual;

  void check(Dims result) const {
    if (!residual) return;
    require(residual->shape == result, "residual must have the result's shape ", result, ", got ",
            residual->shape);
  }
};

template <class T>
Epilogue<T> epilogue_of(const Bias& bias, Fused fused, const T* y) {
  const auto address = [](const void* at) { return reinterpret_cast<Index>(at); };
  return {bias ? bias->data<T>() : nullptr,
          fused.residual ? address(fused.residual->memory) - address(y) : 0,
          fused.activation.value_or(ActivationType::kNone)};
}

}  // namespace opsmith
