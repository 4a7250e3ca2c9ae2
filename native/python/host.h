// What every call from Python does for the core: it lets go of the GIL, and raises its errors.
#pragma once

#include <unistd.h>

#include "ffi/error.h"
#include "python/api.h"

namespace opsmith::python {

[[noreturn, gnu::cold, gnu::noinline]] void raise_error(const Error& error);

class InterpreterHost : public Host {
 public:
  void begin_long_work() final { thread_state_ = PyEval_SaveThread(); }

  void end_long_work() final {
    try {
      PyEval_RestoreThread(thread_state_);
    } catch (...) {
      // An exiting interpreter unwinds its daemon threads here. Our destructors need the GIL.
      for (;;) pause();
    }
  }

  bool interrupted() final {
    end_long_work();
    const bool raised = PyErr_CheckSignals() != 0;
    begin_long_work();
    return raised;
  }

 protected:
  ~InterpreterHost() = default;

 private:
  PyThreadState* thread_state_ = nullptr;
};

}  // namespace opsmith::python
