#pragma once

#include "runtime/index.h"

namespace opsmith {

// Temporary memory that is too large for the scratch, aligned to a cache line and not cleared.
class Buffer {
 public:
  // Raises MemoryError, whose message ends with `purpose`.
  Buffer(Index bytes, const char* purpose);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  // Null if no bytes were asked for.
  template <class T = char>
  T* data() const {
    return static_cast<T*>(aligned_);
  }

 private:
  void* memory_ = nullptr;
  void* aligned_ = nullptr;
};

}  // namespace opsmith
