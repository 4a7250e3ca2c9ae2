// Errors are thrown inside the core and leave it as values.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "ffi/value.h"

namespace opsmith {

enum class ErrorKind { kType, kValue, kIndex, kAxis, kMemory, kRuntime, kInterrupted };

struct Error {
  ErrorKind kind;
  std::string message;
};

void append(std::string& message, std::string_view text);
void append(std::string& message, double number);
void append(std::string& message, Dims dims);
void append(std::string& message, DType dtype);

template <class Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
void append(std::string& message, Integer number) {
  message += std::to_string(number);
}

// The message is the parts in a row. The operator's name is added at the boundary.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, Parts... parts) {
  Error error{kind, {}};
  (append(error.message, parts), ...);
  throw error;
}

// Raises ValueError unless the condition holds.
template <class... Parts>
[[gnu::always_inline]] inline void require(bool condition, Parts... parts) {
  if (__builtin_expect(!condition, false)) fail(ErrorKind::kValue, parts...);
}

}  // namespace opsmith
