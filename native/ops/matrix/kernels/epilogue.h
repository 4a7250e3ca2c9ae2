// What a layer does to each finished sum before it stores it. finish.h is the code that does it.
#pragma once

#include "ops/activation/kernels/type.h"
#include "runtime/index.h"

namespace opsmith {

// activation(sum + bias + residual). The default does nothing.
template <class T>
struct Epilogue {
  const T* bias = nullptr;  // One for each filter, or null.
  // The residual has the output's layout, and lies this many bytes on from it. 0 means none.
  Index residual_offset = 0;
  ActivationType activation = ActivationType::kNone;
};

// Whether it has more than a bias.
template <class T>
static constexpr bool is_fused(const Epilogue<T>& epilogue) {
  return epilogue.residual_offset || epilogue.activation != ActivationType::kNone;
}

// Whether the activation is too long to inline, and so is a call.
static constexpr bool is_curved(ActivationType type) {
  return type != ActivationType::kNone && type != ActivationType::kRelu &&
         type != ActivationType::kRelu6;
}

template <class T>
static constexpr bool is_empty(const Epilogue<T>& epilogue) {
  return !epilogue.bias && !is_fused(epilogue);
}

// The same, with the filters counted from `first`.
template <class T>
static constexpr Epilogue<T> from_filter(Epilogue<T> epilogue, Index first) {
  if (epilogue.bias) epilogue.bias += first;
  return epilogue;
}

}  // namespace opsmith
