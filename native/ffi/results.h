// What a user's function returns, checked: unlike a built-in one, it may ask for anything.
#pragma once

#include "ffi/registry.h"

namespace opsmith {

class Results {
 public:
  Results(Host& host, Value& plain) : out_{host}, plain_(plain) {}

  Host& host() const { return out_.host; }

  void* allocate(Dims shape, DType dtype) {
    require(plain_.type == Value::Type::kNone, "cannot return both arrays and another value");
    require(count_++ < kMaxResults, "cannot return more than ", kMaxResults, " arrays");
    return out_.allocate(shape, dtype);
  }

  // Text is copied.
  void set(const Value& value) {
    if (value.type == Value::Type::kNone) return;
    require(count_ == 0, "cannot return both arrays and another value");
    if (value.type == Value::Type::kText) {
      require(value.text.view().find('\0') == std::string_view::npos,
              "cannot return text that holds a null character");
      text_ = value.text.view();
    } else if (value.type == Value::Type::kHandle) {
      handle_ = retain(value.handle);
    } else if (value.type == Value::Type::kDims || value.type == Value::Type::kForeign) {
      fail(ErrorKind::kType,
           "can return None, a bool, a number, a string, a handle or arrays, but no ",
           value.type == Value::Type::kDims ? "list of integers" : value.text.view());
    }
    plain_ = value;
  }

  // Called last, when no nested call can replace the text that this thread keeps.
  void finish() {
    if (plain_.type == Value::Type::kHandle) pack(plain_, std::move(handle_));
    if (plain_.type != Value::Type::kText) return;
    thread_local std::string kept;
    kept = std::move(text_);
    pack(plain_, std::string_view(kept));
  }

 private:
  const Out out_;
  Value& plain_;
  std::string text_;
  OwnedHandle handle_;
  int count_ = 0;
};

}  // namespace opsmith
