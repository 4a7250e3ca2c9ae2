#pragma once

#include "ops/activation/kernels/type.h"
#include "ops/common/operator.h"

namespace opsmith {

constexpr Choices<13> choices(ActivationType) {
  return {"relu", "sigmoid",   "tanh", "softrelu", "softsign",     "log_sigmoid", "mish",
          "gelu", "gelu_tanh", "silu", "relu6",    "hard_sigmoid", "hard_swish"};
}

}  // namespace opsmith
