// Which instruction set the kernels run on.
#pragma once

#include <atomic>

namespace opsmith {

enum class Isa { kBaseline, kAvx2, kAvx512 };

extern std::atomic<Isa> active_isa;

// Whether the AVX-512 kernels may use VPOPCNTDQ.
extern std::atomic<bool> use_vector_popcount;

}  // namespace opsmith
