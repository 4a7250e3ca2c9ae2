// What a layer does to each finished sum before it stores it. finish.h is the code that does it.
#pragma once

#include "runtime/index.h"

namespace opsmith {

// The default does nothing.
template <class T>
struct Epilogue {
  const T* bias = nullptr;  // One for each filter, or null.
};

template <class T>
static constexpr bool is_empty(const Epilogue<T>& epilogue) {
  return !epilogue.bias;
}

// The same, with the filters counted from `first`.
template <class T>
static constexpr Epilogue<T> from_filter(Epilogue<T> epilogue, Index first) {
  if (epilogue.bias) epilogue.bias += first;
  return epilogue;
}

}  // namespace opsmith
