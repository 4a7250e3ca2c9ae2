#include "c/copy.h"

#include <cmath>
#include <cstring>

namespace opsmith::c {
namespace {

// Any byte but zero is true, which a C++ bool may not hold.
struct Flag {
  std::uint8_t byte;
  operator double() const { return byte != 0; }
};

// By hand, because GCC has _Float16 on x86 only from version 12.
struct Half {
  std::uint16_t bits;

  Half() = default;
  explicit Half(double value) {
    const double size = std::fabs(value);
    if (size < 65520) {
      const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
      bits = ((exponent + 14) << 10) + std::lrint(std::ldexp(size, 10 - exponent));
    } else {
      bits = std::isnan(size) ? 0x7e00 : 0x7c00;
    }
    if (std::signbit(value)) bits |= 0x8000;
  }

  operator double() const {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                        : exponent == 0 ? std::ldexp(fraction, -24)
                                        : std::ldexp(fraction + 1024, exponent - 25);
    return bits & 0x8000 ? -size : size;
  }
};

// The upper half of a float.
struct BrainFloat {
  std::uint16_t bits;

  BrainFloat() = default;
  explicit BrainFloat(double value) {
    // As in ops/copy, the double's lost digits leave a mark, so that it is rounded only once.
    constexpr std::uint64_t kDropped = (std::uint64_t{1} << 40) - 1;
    std::uint64_t wide;
    std::memcpy(&wide, &value, sizeof wide);
    wide = (wide | ((wide & kDropped) + kDropped)) & ~kDropped;
    std::memcpy(&value, &wide, sizeof wide);
    const float single = static_cast<float>(value);
    std::uint32_t all;
    std::memcpy(&all, &single, sizeof all);
    bits = std::isnan(single) ? all >> 16 | 0x40 : (all + 0x7fff + (all >> 16 & 1)) >> 16;
  }

  operator double() const {
    const std::uint32_t all = std::uint32_t{bits} << 16;
    float single;
    std::memcpy(&single, &all, sizeof single);
    return single;
  }
};

using CopyRun = void (*)(const char* from, Index from_step, char* to, Index to_step, Index count);

template <class From, class To>
void copy_run(const char* from, Index from_step, char* to, Index to_step, Index count) {
  for (Index i = 0; i < count; ++i) {
    From given;
    std::memcpy(&given, from + i * from_step, sizeof given);
    const To cast = static_cast<To>(given);
    std::memcpy(to + i * to_step, &cast, sizeof cast);
  }
}

// Calls `body` with a value of the dtype's own type.
template <class Body>
CopyRun with_type(DType dtype, Body body) {
  const CopyRun runs[] = {body(Flag{}),          body(std::int8_t{}),   body(std::int16_t{}),
                          body(std::int32_t{}),  body(std::int64_t{}),  body(std::uint8_t{}),
                          body(std::uint16_t{}), body(std::uint32_t{}), body(std::uint64_t{}),
                          body(Half{}),          body(BrainFloat{}),    body(float{}),
                          body(double{})};
  return runs[static_cast<int>(dtype)];
}

CopyRun choose_run(DType from, DType to) {
  return with_type(from, [&](auto value) -> CopyRun {
    using From = decltype(value);
    return to == from               ? copy_run<From, From>
           : to == DType::kFloat16  ? copy_run<From, Half>
           : to == DType::kBFloat16 ? copy_run<From, BrainFloat>
           : to == DType::kFloat32  ? copy_run<From, float>
           : to == DType::kFloat64  ? copy_run<From, double>
                                    : copy_run<From, std::int64_t>;
  });
}

Index stride_of(const Tensor& tensor, int axis) {
  if (tensor.byte_strides) return tensor.byte_strides[axis];
  return tensor.shape.slice(axis + 1, tensor.rank()).product() * item_size(tensor.dtype);
}

void copy_from_axis(int axis, const Tensor& from, const char* source, const Tensor& to,
                    char* target, CopyRun run) {
  const Index from_step = stride_of(from, axis), to_step = stride_of(to, axis);
  if (axis + 1 == from.rank()) return run(source, from_step, target, to_step, from.shape[axis]);
  for (Index i = 0; i < from.shape[axis]; ++i) {
    copy_from_axis(axis + 1, from, source + i * from_step, to, target + i * to_step, run);
  }
}

}  // namespace

void copy(const Tensor& from, const Tensor& to) {
  if (from.size() == 0) return;
  const CopyRun run = choose_run(from.dtype, to.dtype);
  char* const target = static_cast<char*>(to.memory);
  if (from.rank() == 0) return run(from.data<char>(), 0, target, 0, 1);
  copy_from_axis(0, from, from.data<char>(), to, target, run);
}

}  // namespace opsmith::c
