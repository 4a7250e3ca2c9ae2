#include "kernels/softmax.h"

#include <limits>
#include <vector>

#include "ops/common.h"

namespace opsmith {
namespace {

// The kernels read int64, in which the largest uint64 values would be negative.
const std::int64_t* signed_lengths(const Indices& length, std::vector<std::int64_t>& storage) {
  if (is_float(length.dtype) && length.size()) {
    fail(ErrorKind::kType, "length must hold integers, got floats");
  }
  if (length.dtype != DType::kUInt64) return length.data<std::int64_t>();
  constexpr std::uint64_t kLargest = std::numeric_limits<std::int64_t>::max();
  storage.resize(length.size());
  std::transform(length.data<std::uint64_t>(), length.data<std::uint64_t>() + storage.size(),
                 storage.begin(), [&](std::uint64_t value) { return std::min(value, kLargest); });
  return storage.data();
}

template <bool kLog>
void softmax(const Floats& data, std::optional<Index> axis_or_last,
             const std::optional<Indices>& length, std::optional<double> temperature,
             bool use_length, ResultType, InPlaceOut out) {
  static constexpr Index kOne = 1;
  const Dims shape = data.rank() ? data.shape : Dims{&kOne, 1};
  const int axis = checked_axis(axis_or_last.value_or(-1), shape.count, "data", data.shape);
  require(length || !use_length, "use_length is True, but there is no length");
  std::vector<std::int64_t> storage;
  const std::int64_t* lengths = nullptr;
  if (length) {
    require(is_reduced(length->shape, shape, axis), "length must have the shape of data ",
            data.shape, " without axis ", axis, ", got ", length->shape);
    lengths = signed_lengths(*length, storage);
  }

  const AroundAxis view(shape, axis);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Softmax<T> problem{
        data.data<T>(), allocate<T>(out, data.shape), lengths, view.outer, view.count,
        view.inner,     temperature.value_or(1),      kLog};
    if (view.count == 0) return;
    const Index rows = view.outer * view.inner;
    const double cost = 0.4 * sizeof(T) * rows * view.count;
    view.inner > 1 || view.count < 64 ? solve(out, problem, rows, cost, problem.kRowsTogether)
                                      : solve(out, problem, rows, cost);
  });
}

template <bool kLog>
Registration register_softmax(const char* name) {
  return register_function<softmax<kLog>>(name, "data", "axis", "length", "temperature",
                                          "use_length", "dtype", "out");
}

const Registration kSoftmax = register_softmax<false>("npx.softmax");
const Registration kLogSoftmax = register_softmax<true>("npx.log_softmax");

}  // namespace
}  // namespace opsmith
