// The instruction sets by name. Apart from isa.h, which kernels include.
#pragma once

#include <string_view>

#include "runtime/isa.h"

namespace opsmith {

std::string_view name_of(Isa isa);
bool supports_isa(Isa isa);

}  // namespace opsmith
