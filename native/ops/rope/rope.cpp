// Rotary position embedding. Its gradient is the same rotation, backwards.
#include "ops/rope/kernels/rope.h"

#include <cmath>

#include "ops/common/broadcast.h"
#include "ops/copy/contiguous.h"
#include "runtime/buffer.h"

namespace opsmith {
namespace {

void check(const char* name, const Tensor& data, const Tensor& positions, double base) {
  const int rank = data.rank();
  require(rank >= 2 && data.shape[rank - 1] % 2 == 0, name,
          " must have shape (..., tokens, width) with an even width, got ", data.shape);
  const int added = rank - 1 - positions.rank();
  require(added >= 0 && broadcasts(positions.shape, data.shape.slice(added, rank - 1)),
          "positions must broadcast to ", data.shape.slice(0, rank - 1), " for ", name, " ",
          data.shape, ", got ", positions.shape);
  require(base > 0 && std::isfinite(base), "base must be positive and finite, got ", base);
}

// Sorts the axes before the last into those along which the position changes, and the rest.
void sort_axes(const Tensor& data, Dims given, RopeAxes& positions, RopeAxes& heads) {
  const int rank = data.rank() - 1, added = rank - given.count;
  Index changing[kMaxRank], shared[kMaxRank], contiguous[kMaxRank];
  Index step = data.shape[rank] * item_size(data.dtype);
  for (int i = rank - 1; i >= 0; step *= data.shape[i--]) {
    changing[i] = i < added ? 1 : given[i - added];
    shared[i] = changing[i] == 1 ? data.shape[i] : 1;
    contiguous[i] = step;
  }
  const Index* strides = data.byte_strides ? data.byte_strides : contiguous;
  const auto list = [&](Dims sizes, RopeAxes& axes) {
    list_rows({nullptr, sizes, strides, data.dtype}, -1, axes.in_data);
    list_rows({nullptr, sizes, contiguous, data.dtype}, -1, axes.in_result);
    axes.count = sizes.product();
  };
  list({changing, rank}, positions);
  list({shared, rank}, heads);
}

template <bool kIsBackwards>
void rope(const Matrix& data, const Indices& given, double base, bool interleaved, InPlaceOut out) {
  check(kIsBackwards ? "grad" : "data", data, given, base);
  const bool is_single = is_float(data.dtype) && data.dtype != DType::kFloat64;
  with_float_type(is_single ? DType::kFloat32 : DType::kFloat64, [&](auto zero) {
    using T = decltype(zero);
    T* const y = allocate<T>(out, data.shape);
    if (data.size() == 0) return;

    Tensor x = data;
    const int last = x.rank() - 1;
    // A strided view may start where `out` does, and yet be another array.
    const bool is_overwritten = x.byte_strides && x.memory == y;
    const Buffer spare(is_overwritten ? x.size() * sizeof(T) : 0, "for a contiguous copy");
    if (is_overwritten || x.dtype != kFloatDType<T> ||
        (x.byte_strides && x.byte_strides[last] != sizeof(T))) {
      x = {is_overwritten ? spare.data<T>() : y, data.shape, nullptr, kFloatDType<T>};
      copy_contiguous(data, x.dtype, x.memory, out);
    }

    RopeAxes positions, heads;
    sort_axes(x, given.shape, positions, heads);
    const Index width = x.shape[last];
    const Rope<T> problem{x.data<T>(), y,     given.memory, given.dtype, positions,
                          heads,       width, base,         interleaved, kIsBackwards};
    const Index units = ceil_div(positions.count, problem.kPositionsTogether) * heads.count;
    solve(out, problem, units, 0.15 * sizeof(T) * x.size() + 2.0 * positions.count * width);
  });
}

const Registration kRope =
    register_function<rope<false>>("npx.rope", "data", "positions", "base", "interleaved", "out");
const Registration kGradient = register_function<rope<true>>(
    "npx.rope.gradient", "grad", "positions", "base", "interleaved", "out");

}  // namespace
}  // namespace opsmith
