#include "ffi/handle.h"

#include "c/status.h"

using namespace opsmith;

OpsmithHandle* opsmith_make_handle(const char* type, void* object, void (*destroy)(void* object)) {
  Handle* handle = nullptr;
  c::status_of([&] {
    require(type, "opsmith_make_handle: the type is null");
    handle = new Handle{type, object, destroy};
  });
  return handle;
}

int opsmith_open_handle(OpsmithHandle* handle, const char* type, void** object) {
  if (object) *object = nullptr;
  return c::status_of([&] {
    require(handle && type && object, "opsmith_open_handle: an argument is null");
    if (handle->type != type) {
      fail(ErrorKind::kType, "a handle has type '", handle->type, "', but '", type, "' is needed");
    }
    *object = handle->object;
  });
}

void opsmith_retain_handle(OpsmithHandle* handle) {
  if (handle) retain(handle).release();
}

void opsmith_release_handle(OpsmithHandle* handle) { const OwnedHandle dropped(handle); }
