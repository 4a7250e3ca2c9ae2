#include "ffi/error.h"

#include <cstdio>

namespace opsmith {

void append(std::string& message, std::string_view text) { message += text; }

void append(std::string& message, double number) {
  char digits[32];
  std::snprintf(digits, sizeof digits, "%.15g", number);
  message += digits;
}

void append(std::string& message, Dims dims) {
  message += '(';
  for (int i = 0; i < dims.count; ++i) message += (i ? ", " : "") + std::to_string(dims[i]);
  message += dims.count == 1 ? ",)" : ")";
}

void append(std::string& message, DType dtype) {
  static constexpr const char* kNames[] = {"bool",   "int8",    "int16",   "int32",
                                           "int64",  "uint8",   "uint16",  "uint32",
                                           "uint64", "float16", "float32", "float64"};
  message += kNames[static_cast<int>(dtype)];
}

}  // namespace opsmith
