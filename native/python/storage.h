#pragma once

#include "ffi/registry.h"
#include "python/api.h"

namespace opsmith::python {

// What one call keeps alive: references, and small values that would cost more on the heap.
class Storage {
 public:
  // Written out, because `= default` would let value-initialisation zero the buffers.
  Storage() {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    while (held_count_) Py_DECREF(held_[--held_count_]);
  }

  // Takes over a new reference, or throws if it is null.
  PyObject* hold(PyObject* object) { return held_[held_count_++] = checked(object); }

  // Null if there is no room.
  template <class T>
  T* take(Index count) {
    if (count > (kBytes - used_) / static_cast<Index>(sizeof(T))) return nullptr;
    T* memory = reinterpret_cast<T*>(bytes_ + used_);
    used_ += round_up(count * sizeof(T), 8);
    return memory;
  }

 private:
  static constexpr Index kBytes = 4096;

  // An argument is converted once and cast once, and so is a result.
  PyObject* held_[4 * kMaxParameters];
  int held_count_ = 0;
  Index used_ = 0;
  alignas(8) char bytes_[kBytes];
};

}  // namespace opsmith::python
