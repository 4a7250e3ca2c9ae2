// A problem is a plain struct of pointers and sizes, cut into numbered units. Its `run` computes a
// share of them, and exists once per ISA. Arrays are C-contiguous, and kernels never throw.
#pragma once

#include "runtime/isa.h"
#include "runtime/share.h"

// Defines Problem<T>::run, for the ISA being compiled, as a call of `function(problem, share)`.
#define OPSMITH_KERNEL(Problem, function)                      \
  template <class T>                                           \
  template <Isa>                                               \
  void Problem<T>::run(const Share& share) const {             \
    function(*this, share);                                    \
  }                                                            \
  template void Problem<float>::run<kIsa>(const Share&) const; \
  template void Problem<double>::run<kIsa>(const Share&) const

// The same for a problem that is no template.
#define OPSMITH_PLAIN_KERNEL(Problem, function) \
  template <Isa>                                \
  void Problem::run(const Share& share) const { \
    function(*this, share);                     \
  }                                             \
  template void Problem::run<kIsa>(const Share&) const
