// How the kernels multiply bytes. Every way sums exactly, but kPairs needs the data to be
// rounded more coarsely.
#pragma once

#include "runtime/isa.h"

namespace opsmith {

enum class ByteDot {
  kPlain,  // The code of kQuads, with its one instruction written out in ordinary ones.
  kPairs,  // `vpmaddubsw`, which sums two products in 16 bits.
  kQuads,  // `vpdpbusd` of AVX-VNNI or AVX-512 VNNI, or ARM's `sdot`, which sum four in 32 bits.
};

// The best that this CPU has.
ByteDot byte_dot_for(Isa isa);

}  // namespace opsmith
