// What every operator does: check an axis, choose a float type, and hand a problem to the threads.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string_view>

#include "ffi/registry.h"
#include "ops/common/kernels/problem.h"
#include "runtime/flush.h"
#include "runtime/method.h"
#include "runtime/parallel.h"

namespace opsmith {

template <std::size_t kCount>
using Choices = std::array<std::string_view, kCount>;

// A shape under construction.
class Shape {
 public:
  // Written out, because `= default` would let value-initialisation zero the sizes.
  Shape() {}
  Shape& add(Index size) {
    sizes_[rank_++] = size;
    return *this;
  }
  Shape& add(Dims sizes) {
    for (int i = 0; i < sizes.count; ++i) {
      add(sizes[i]);
      asm("");  // A call of memcpy costs more than these few moves.
    }
    return *this;
  }
  operator Dims() const { return {sizes_, rank_}; }

 private:
  Index sizes_[kMaxRank];
  int rank_ = 0;
};

inline int checked_axis(Index axis, int rank, const char* name, Dims shape) {
  if (axis < -rank || axis >= rank) {
    fail(ErrorKind::kAxis, "axis ", axis, " is out of bounds for ", name, " of shape ", shape);
  }
  return axis < 0 ? axis + rank : axis;
}

// An array seen as (outer, count, inner), with one of its axes in the middle.
struct AroundAxis {
  Index outer, count, inner;

  AroundAxis(Dims shape, int axis)
      : outer(shape.slice(0, axis).product()),
        count(shape[axis]),
        inner(shape.slice(axis + 1, shape.count).product()) {}
};

// Whether `shape` is `full` with `axis` left out or of size 1.
inline bool is_reduced(Dims shape, Dims full, int axis) {
  const int kept = shape.count - (full.count - 1);
  return (kept == 0 || (kept == 1 && shape[axis] == 1)) &&
         shape.slice(0, axis) == full.slice(0, axis) &&
         shape.slice(axis + kept, shape.count) == full.slice(axis + 1, full.count);
}

// Calls `body` with a zero of float or double.
template <class Body>
[[gnu::always_inline]] inline void with_float_type(DType dtype, Body body) {
  dtype == DType::kFloat32 ? body(0.0f) : body(0.0);
}

template <class T>
inline constexpr DType kFloatDType = sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;

template <class T>
T* allocate(const Out& out, Dims shape) {
  return static_cast<T*>(out.allocate(shape, kFloatDType<T>));
}

inline void* allocate_zeros(const Out& out, Dims shape, DType dtype) {
  char* const memory = static_cast<char*>(out.allocate(shape, dtype));
  const Index bytes = shape.product() * item_size(dtype);
  parallel_for(out.host, bytes, 0.1 * bytes,
               [&](const Share& share) { std::memset(memory + share.begin, 0, size(share)); });
  return memory;
}

template <Index kBytes>
using Unsigned =
    std::conditional_t<kBytes <= 2, std::conditional_t<kBytes == 1, std::uint8_t, std::uint16_t>,
                       std::conditional_t<kBytes == 4, std::uint32_t, std::uint64_t>>;

// Calls `body` with the size as a constant.
template <class Body>
void with_item_size(DType dtype, Body body) {
  switch (item_size(dtype)) {
    case 1:
      return body(std::integral_constant<Index, 1>{});
    case 2:
      return body(std::integral_constant<Index, 2>{});
    case 4:
      return body(std::integral_constant<Index, 4>{});
    default:
      return body(std::integral_constant<Index, 8>{});
  }
}

template <class Problem>
void run_on([[maybe_unused]] Isa isa, const Problem& problem, const Share& share) {
#ifdef OPSMITH_ONLY_ISA
  Kernel<Problem>::template run<Isa{OPSMITH_ONLY_ISA}>(problem, share);
#else
#ifdef OPSMITH_X86_KERNELS
  if (isa == Isa::kAvx2) return Kernel<Problem>::template run<Isa::kAvx2>(problem, share);
  if (isa == Isa::kAvx512) return Kernel<Problem>::template run<Isa::kAvx512>(problem, share);
#endif
  Kernel<Problem>::template run<Isa::kBaseline>(problem, share);
#endif
}

// Runs all of a problem's units. Threads get runs that start at multiples of `together`.
// A caller names the instruction set if it has packed an operand for it.
template <class Problem>
void solve_on(Isa isa, const Out& out, const Problem& problem, Index units, double cost,
              Index together = 1) {
  parallel_for(out.host, ceil_div(units, together), cost, [&](const Share& share) {
    run_on(isa, problem,
           {{share.begin * together, min(share.end * together, units)}, share.scratch});
  });
}

template <class Problem>
void solve(const Out& out, const Problem& problem, Index units, double cost, Index together = 1) {
  solve_on(active_isa, out, problem, units, cost, together);
}

// Elementwise work is shared out in whole pages.
inline constexpr Index kElementsTogether = 1024;

}  // namespace opsmith
