// An object that crosses the FFI unopened, such as a prepared weight. References are counted.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "ffi/value.h"

// The C interface's opaque type.
struct OpsmithHandle {
  const std::string type;  // What `object` is, by a name that its maker chose.
  void* const object;
  void (*const destroy)(void* object);
  // For a prepared weight: the shape and dtype of the array that it stands for, with no memory.
  const opsmith::Tensor* const stands_for = nullptr;
  std::atomic<std::size_t> references{1};
};

namespace opsmith {

using Handle = OpsmithHandle;

struct DropReference {
  void operator()(Handle* handle) const {
    if (--handle->references) return;
    if (handle->destroy) handle->destroy(handle->object);
    delete handle;
  }
};
using OwnedHandle = std::unique_ptr<Handle, DropReference>;

inline OwnedHandle retain(Handle* handle) {
  ++handle->references;
  return OwnedHandle(handle);
}

}  // namespace opsmith
