#include "c/status.h"

namespace opsmith::c {
namespace {

static_assert(static_cast<int>(ErrorKind::kType) + 1 == OPSMITH_TYPE_ERROR &&
              static_cast<int>(ErrorKind::kInterrupted) + 1 == OPSMITH_INTERRUPTED);

ErrorKind kind_of(int status) {
  const bool is_known = status > OPSMITH_OK && status <= OPSMITH_INTERRUPTED;
  return is_known ? static_cast<ErrorKind>(status - 1) : ErrorKind::kRuntime;
}

}  // namespace

Error& last_error() {
  thread_local Error error{ErrorKind::kRuntime, {}};
  return error;
}

int report(std::optional<Error> error) {
  if (!error) return OPSMITH_OK;
  const int status = static_cast<int>(error->kind) + 1;
  // Swapped, because releasing the old cause may run Python code that calls us.
  std::swap(last_error(), *error);
  return status;
}

Error error_for(int status) {
  Error error = std::move(last_error());
  last_error().message.clear();
  error.kind = kind_of(status);
  if (error.message.empty()) error.message = "failed with status " + std::to_string(status);
  return error;
}

}  // namespace opsmith::c

using namespace opsmith;

const char* opsmith_last_error() { return c::last_error().message.c_str(); }

int opsmith_fail(int status, const char* message) {
  return c::status_of([&] {
    Error error{c::kind_of(status), message ? message : ""};
    // Passing the last error on keeps its cause.
    if (error.message == c::last_error().message) error.cause = c::last_error().cause;
    throw error;
  });
}
