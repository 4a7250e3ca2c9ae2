// Errors as the C interface reports them: a status, and a message for each thread.
#pragma once

#include "ffi/error.h"
#include "opsmith.h"

namespace opsmith::c {

Error& last_error();

// Stores the error, if there is one, and returns the status.
int report(std::optional<Error> error);

template <class Work>
int status_of(const Work& work) {
  return report(attempt(work));
}

// The error that a body means by returning this status.
Error error_for(int status);

}  // namespace opsmith::c
