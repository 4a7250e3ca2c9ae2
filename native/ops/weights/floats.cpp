// Floats are tested here by their bits, on which the CPU's floating-point mode has no effect.
#include "ops/weights/floats.h"

#include "ops/copy/contiguous.h"

namespace opsmith {
namespace {

// Values are searched in blocks, and the few blocks that need it are then taken one by one.
constexpr Index kBlock = 256;

constexpr int fraction_bits(DType dtype) {
  return dtype == DType::kFloat16    ? 10
         : dtype == DType::kBFloat16 ? 7
         : dtype == DType::kFloat32  ? 23
                                     : 52;
}

template <class Bits>
constexpr Bits kMagnitude = static_cast<Bits>(~Bits{0}) >> 1;

template <class Bits>
constexpr Bits infinity(DType dtype) {
  return kMagnitude<Bits> & ~std::uint64_t{0} << fraction_bits(dtype);
}

Shape coordinates(Dims shape, Index position) {
  Shape result;
  for (int axis = 0; axis < shape.count; ++axis) {
    result.add(position / shape.slice(axis + 1, shape.count).product() % shape[axis]);
  }
  return result;
}

// `position` counts in C order.
bool is_infinite(const Tensor& values, Index position) {
  if (!is_float(values.dtype)) return false;
  Index offset = values.byte_strides ? 0 : position * item_size(values.dtype);
  for (int axis = values.rank() - 1; values.byte_strides && axis >= 0; --axis) {
    offset += position % values.shape[axis] * values.byte_strides[axis];
    position /= values.shape[axis];
  }
  bool found = false;
  with_item_size(values.dtype, [&](auto bytes) {
    using Bits = Unsigned<decltype(bytes)::value>;
    Bits bits;
    std::memcpy(&bits, values.data<char>() + offset, sizeof bits);
    found = (bits & kMagnitude<Bits>) == infinity<Bits>(values.dtype);
  });
  return found;
}

// The compiler vectorises this, since its length is a constant.
template <class Bits>
bool has_extremes(const Bits* block, Bits least, Bits infinite) {
  Bits found = 0;
  for (Index i = 0; i < kBlock; ++i) {
    const Bits size = block[i] & kMagnitude<Bits>;
    found |= ((size != 0) & (size < least)) | (size == infinite);
  }
  return found;
}

// Clears the subnormals among these stored values. Returns where one overflowed, or -1.
template <class Bits>
Index mend(const Tensor& values, DType dtype, Bits* stored, Range range) {
  // float16 is computed in float32, where all of its values are normal.
  const Bits least = dtype == DType::kFloat16 ? 1 : std::uint64_t{1} << fraction_bits(dtype);
  const Bits infinite = infinity<Bits>(dtype);
  if (size(range) == kBlock && !has_extremes(stored + range.begin, least, infinite)) return -1;
  for (Index i = range.begin; i < range.end; ++i) {
    const Bits size = stored[i] & kMagnitude<Bits>;
    if (size < least) stored[i] ^= size;
    if (size == infinite && !is_infinite(values, i)) return i;
  }
  return -1;
}

}  // namespace

void encode_floats(const Tensor& values, DType dtype, void* stored, const Out& out) {
  copy_contiguous(values, dtype, stored, out);
  const Index count = values.size();
  std::atomic<Index> first_overflow{count};
  with_item_size(dtype, [&](auto bytes) {
    using Bits = Unsigned<decltype(bytes)::value>;
    parallel_for(out.host, ceil_div(count, kBlock), 0.25 * bytes * count, [&](const Share& share) {
      for (Index block = share.begin; block < share.end; ++block) {
        const Index at = mend(values, dtype, static_cast<Bits*>(stored),
                              {block * kBlock, min((block + 1) * kBlock, count)});
        if (at < 0) continue;
        Index first = first_overflow;
        while (at < first && !first_overflow.compare_exchange_weak(first, at)) continue;
        return;
      }
    });
  });
  if (first_overflow == count) return;
  fail(ErrorKind::kValue, "weight has a finite value at ",
       Dims(coordinates(values.shape, first_overflow)), " that is too large for ", dtype);
}

}  // namespace opsmith
