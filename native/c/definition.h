// Users' functions, which are written against the C interface, as packed functions.
#pragma once

#include "ffi/registry.h"
#include "opsmith.h"

namespace opsmith::c {

void add_definitions(const OpsmithDefinition* list);

// Returns the library's definitions, which are then all registered.
OPSMITH_SHARED const OpsmithDefinition* load_library(const char* path);

}  // namespace opsmith::c
