// From a layer's arguments to its Epilogue.
#pragma once

#include "ops/common/operator.h"
#include "ops/matrix/kernels/epilogue.h"

namespace opsmith {

inline void check_bias(const Bias& bias, std::optional<bool> no_bias, Index outputs) {
  require(bias || no_bias.value_or(true), "no_bias is False, but there is no bias");
  if (!bias) return;
  require(bias->rank() == 1 && bias->shape[0] == outputs, "bias must have shape (", outputs,
          ",), got ", bias->shape);
}

template <class T>
Epilogue<T> epilogue_of(const Bias& bias) {
  return {bias ? bias->data<T>() : nullptr};
}

}  // namespace opsmith
