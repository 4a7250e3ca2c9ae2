// Joining arrays on the threads, each of which writes one stretch of the result.
#include "ops/common/operator.h"

namespace opsmith {
namespace {

// Narrow parts share the result's cache lines, so each part in turn fills a block that stays
// cached.
constexpr Index kBlockBytes = 1 << 15;

// Each row of the result is a row of each part in turn. `inner` is the bytes of a step on `axis`.
void fill_block(Tensors parts, int axis, Index inner, Index row_bytes, Range block, char* result) {
  const Index first_row = block.begin / row_bytes;
  Index start = first_row * row_bytes;
  for (const Tensor& part : parts) {
    const Index length = part.shape[axis] * inner;
    const char* source = part.data<char>() + first_row * length;
    for (Index at = start; at < block.end; at += row_bytes, source += length) {
      const Index begin = max(at, block.begin), end = min(at + length, block.end);
      if (begin < end) std::memcpy(result + begin, source + (begin - at), end - begin);
    }
    start += length;
  }
}

void concatenate(const ContiguousList& parts, Index given_axis, Out out) {
  require(parts.count > 0, "parts must hold at least one array");
  const Tensor& first = *parts.begin();
  const int rank = first.rank(), axis = checked_axis(given_axis, rank, "parts", first.shape);
  const Dims before = first.shape.slice(0, axis), after = first.shape.slice(axis + 1, rank);
  Index count = 0;
  for (const Tensor& part : parts) {
    if (part.dtype != first.dtype) {
      fail(ErrorKind::kType, "parts must have one dtype, got ", first.dtype, " and ", part.dtype);
    }
    require(part.rank() == rank && part.shape.slice(0, axis) == before &&
                part.shape.slice(axis + 1, rank) == after,
            "parts may differ only on axis ", axis, ", got shapes ", first.shape, " and ",
            part.shape);
    require(!__builtin_add_overflow(count, part.shape[axis], &count), "parts are too long");
  }
  char* const result =
      static_cast<char*>(out.allocate(Shape().add(before).add(count).add(after), first.dtype));
  const Index inner = after.product() * item_size(first.dtype), rows = before.product();
  const Index total = rows * count * inner;
  const double cost = 0.15 * total + 10.0 * rows * parts.count;
  parallel_for(out.host, ceil_div(total, kBlockBytes), cost, [&](const Share& share) {
    for (Index at = share.begin * kBlockBytes; at < share.end * kBlockBytes; at += kBlockBytes) {
      fill_block(parts, axis, inner, count * inner, {at, min(at + kBlockBytes, total)}, result);
    }
  });
}

const Registration kConcatenate =
    register_function<concatenate>("runtime.concatenate", "parts", "axis", "out");

}  // namespace
}  // namespace opsmith
