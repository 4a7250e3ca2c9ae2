#pragma once

#include "ops/common/operator.h"
#include "runtime/buffer.h"

namespace opsmith {

// Like `solve`, where a thread needs `bytes` that may be more than its scratch memory. They are a
// multiple of 64.
template <class Problem>
void solve_with_room(const Out& out, const Problem& problem, Index units, double cost,
                     Index bytes) {
  if (bytes <= kScratchBytes) return solve(out, problem, units, cost);
  const Isa isa = active_isa;
  const Index parts = min(threads_for(cost), units);
  const Buffer room(parts * bytes, "of working memory");
  parallel_for(out.host, parts, cost, [&](const Share& share) {
    for (Index part = share.begin; part < share.end; ++part) {
      run_on(isa, problem, {split(units, parts, part), room.data() + part * bytes});
    }
  });
}

}  // namespace opsmith
