// A problem is a plain struct of pointers and sizes, cut into numbered units. Its kernel computes a
// share of them, and exists once per ISA. Arrays are C-contiguous, and kernels never throw.
#pragma once

#include "runtime/isa.h"
#include "runtime/share.h"

namespace opsmith {

template <class Problem>
struct Kernel {
  template <Isa>
  static void run(const Problem&, const Share&);
};

}  // namespace opsmith

// Defines a problem's kernel, for the ISA being compiled, as a call of `function(problem, share)`.
#define OPSMITH_PLAIN_KERNEL(Problem, function)                           \
  template <>                                                             \
  template <Isa>                                                          \
  void Kernel<Problem>::run(const Problem& problem, const Share& share) { \
    function(problem, share);                                             \
  }                                                                       \
  template void Kernel<Problem>::run<kIsa>(const Problem&, const Share&)

// The same for a problem that is a template, over float and double.
#define OPSMITH_KERNEL(Problem, function)         \
  OPSMITH_PLAIN_KERNEL(Problem<float>, function); \
  OPSMITH_PLAIN_KERNEL(Problem<double>, function)
