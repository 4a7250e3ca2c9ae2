// Loading a user's shared library of operators.
#include <dlfcn.h>

#include "c/definition.h"
#include "c/status.h"

namespace opsmith::c {
namespace {

// Python loads us privately. Once public, we serve a library that was not linked with us.
void publish_symbols() {
  Dl_info self;
  if (dladdr(reinterpret_cast<void*>(publish_symbols), &self)) {
    dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
  }
}

}  // namespace

const OpsmithDefinition* load_library(const char* path) {
  require(path && *path, "the path is empty");
  publish_symbols();
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) fail(ErrorKind::kRuntime, dlerror());
  const auto list =
      reinterpret_cast<const OpsmithDefinition* (*)()>(dlsym(library, "opsmith_definitions"));
  const OpsmithDefinition* definitions = list ? list() : nullptr;
  const std::optional<Error> error = attempt([&] {
    require(definitions, path, " defines no operator; register one with OPSMITH_REGISTER");
    add_definitions(definitions);
  });
  if (!error) return definitions;
  dlclose(library);
  throw *error;
}

}  // namespace opsmith::c

int opsmith_load_library(const char* path) {
  return opsmith::c::status_of([&] { opsmith::c::load_library(path); });
}
