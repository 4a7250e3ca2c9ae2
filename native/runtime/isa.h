// Which instruction set the kernels run on.
#pragma once

#include <atomic>

namespace opsmith {

enum class Isa { kBaseline, kAvx2, kAvx512 };

extern std::atomic<Isa> active_isa;

}  // namespace opsmith
