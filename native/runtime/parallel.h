// Splits a problem's units across threads. What a unit computes must not depend on the split.
#pragma once

#include "ffi/value.h"
#include "runtime/share.h"

namespace opsmith {

// Costs are rough CPU cycles. Below this a call keeps the GIL and never touches the pool.
inline constexpr double kLongWork = 30e3;

inline constexpr Index kMaxThreads = 1024;

void set_num_threads(Index n);

// How many threads are worth using on work of this cost.
Index threads_for(double cost);

char* thread_scratch();

// For work that keeps values there from one loop to the next.
char* large_thread_scratch();

// Answers Ctrl-C between loops that are each too short to look for it.
void check_interrupt(Host& host);

using ShareFunction = void (*)(const void* body, const Share&);
void run_long_work(Host& host, Index units, double cost, ShareFunction function, const void* body);

// Calls `body(Share)`, which must not throw, on runs that cover [0, units).
template <class Body>
void parallel_for(Host& host, Index units, double cost, const Body& body) {
  if (units == 0) return;
  if (cost < kLongWork) return body(Share{{0, units}, thread_scratch()});
  run_long_work(
      host, units, cost,
      [](const void* erased, const Share& share) { (*static_cast<const Body*>(erased))(share); },
      &body);
}

}  // namespace opsmith
