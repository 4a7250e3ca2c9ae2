#include "ffi/parameters.h"

#include "ffi/handle.h"

namespace opsmith {
namespace {

std::string in_words(const Value& value) {
  std::string text;
  switch (value.type) {
    case Value::Type::kNone:
      return "None";
    case Value::Type::kBool:
      return value.integer ? "True" : "False";
    case Value::Type::kInt:
      return std::to_string(value.integer);
    case Value::Type::kFloat:
      text = "the float ";
      append(text, value.real);
      return text;
    case Value::Type::kText:
      return "'" + std::string(value.text.view()) + "'";
    case Value::Type::kDims:
      append(text, value.dims);
      return text;
    case Value::Type::kTensor:
      return "an array";
    case Value::Type::kTensors:
      return "a list of arrays";
    case Value::Type::kHandle:
      if (value.handle->stands_for) return "a prepared Weight";
      return "a handle of type '" + value.handle->type + "'";
    case Value::Type::kForeign:
      break;
  }
  return std::string(value.text.view());
}

}  // namespace

void Argument::reject(std::string_view wanted) const {
  fail(ErrorKind::kType, name, " must be ", wanted, ", got ", in_words(value));
}

void Argument::reject_choice(const std::string_view* choices, int count) const {
  std::string list;
  for (int i = 0; i < count; ++i) list += (i ? ", '" : "'") + std::string(choices[i]) + "'";
  fail(ErrorKind::kValue, name, " must be one of ", list, ", got ", in_words(value));
}

void* Out::allocate(Dims shape, DType dtype) const {
  // Empty axes are skipped, so that no product of the other sizes can overflow later.
  Index bytes = item_size(dtype);
  for (int i = 0; i < shape.count; ++i) {
    require(!__builtin_mul_overflow(bytes, max(shape[i], 1), &bytes), "a result of shape ", shape,
            " is too large for any array");
  }
  void* memory = host.allocate(shape, dtype);
  if (!memory) fail(ErrorKind::kMemory, "no memory for a result of shape ", shape, " in ", dtype);
  if (host.results_to_describe && --host.results_to_describe == 0) throw Described{};
  return memory;
}

}  // namespace opsmith
