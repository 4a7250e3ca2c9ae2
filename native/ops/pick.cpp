#include <cmath>
#include <cstring>

#include "ops/common.h"
#include "runtime/rows.h"

namespace opsmith {
namespace {

enum class Mode { kClip, kWrap, kRaise };

constexpr Choices<3> choices(Mode) { return {"clip", "wrap", "raise"}; }

template <class I>
bool in_range(I index, Index count) {
  if constexpr (std::is_floating_point_v<I>) {
    return index > -1 && index < count;
  } else {
    return static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(count);
  }
}

// Always inside the axis, even if another thread changes the index after it was checked.
template <class I>
[[gnu::always_inline]] inline Index resolve(I index, Index count, Mode mode) {
  if (__builtin_expect(in_range(index, count), true)) return static_cast<Index>(index);
  if (mode != Mode::kWrap) return index > 0 ? count - 1 : 0;
  Index remainder;
  if constexpr (std::is_floating_point_v<I>) {
    remainder = std::isfinite(index) ? static_cast<Index>(std::fmod(index, count)) : 0;
  } else {
    remainder = index % static_cast<I>(count);
  }
  return remainder < 0 ? remainder + count : remainder;
}

// Before anything is written, so that a bad index leaves `out` as it was.
template <class I>
void check_indices(const I* indices, Index total, Index count, int axis, Mode mode) {
  if (mode != Mode::kRaise && !std::is_floating_point_v<I>) return;
  for (const I* index = indices; index != indices + total; ++index) {
    if constexpr (std::is_floating_point_v<I>) {
      require(!std::isnan(*index), "index holds NaN");
      require(mode != Mode::kWrap || std::isfinite(*index), "index ", *index, " cannot be wrapped");
    }
    if (mode == Mode::kRaise && !in_range(*index, count)) {
      fail(ErrorKind::kIndex, "index ", *index, " is out of bounds for axis ", axis, " of size ",
           count);
    }
  }
}

template <Index kItemSize, class I>
void gather(const Tensor& data, const I* indices, Index total, int axis, Mode mode, void* result,
            Host& host) {
  Rows rows;
  list_rows(data, axis, rows);
  const Index axis_step = data.byte_strides[axis];
  parallel_for(host, total, 4.0 * total, [&](const Share& share) {
    // Locals, because a store of bytes might change anything that is read through a pointer.
    const Index count = data.shape[axis], step = axis_step, next = rows.strides[0];
    const I* const positions = indices;
    char* const target = static_cast<char*>(result);
    for (Index row = share.begin; row < share.end;) {
      const char* source = data.data<char>() + row_offset(rows, row);
      const Index end = min(share.end, row ? round_up(row + 1, rows.sizes[0]) : rows.sizes[0]);
      for (; row < end; ++row, source += next) {
        std::memcpy(target + row * kItemSize, source + resolve(positions[row], count, mode) * step,
                    kItemSize);
      }
    }
  });
}

template <class I>
void pick_by(const Tensor& data, const Tensor& index, int axis, Mode mode, Dims shape,
             const Out& out) {
  const Index total = index.size(), bytes = item_size(data.dtype);
  check_indices(index.data<I>(), total, data.shape[axis], axis, mode);
  const auto copy = bytes == 8   ? gather<8, I>
                    : bytes == 4 ? gather<4, I>
                    : bytes == 2 ? gather<2, I>
                                 : gather<1, I>;
  copy(data, index.data<I>(), total, axis, mode, out.allocate(shape, data.dtype), out.host);
}

void pick(const Strided& data, const Indices& index, Index signed_axis, Mode mode, bool keepdims,
          Out out) {
  const int axis = checked_axis(signed_axis, data.rank(), "data", data.shape);
  require(is_reduced(index.shape, data.shape, axis), "index must have the shape of data ",
          data.shape, " with axis ", axis, " removed or of size 1, got ", index.shape);
  if (data.shape[axis] == 0 && index.size() > 0) {
    fail(ErrorKind::kIndex, "index cannot pick from the empty axis ", axis, " of data of shape ",
         data.shape);
  }
  Shape shape;
  shape.add(data.shape.slice(0, axis));
  if (keepdims || data.rank() == 1) shape.add(1);
  shape.add(data.shape.slice(axis + 1, data.rank()));
  const auto by = index.dtype == DType::kInt64    ? pick_by<std::int64_t>
                  : index.dtype == DType::kUInt64 ? pick_by<std::uint64_t>
                                                  : pick_by<double>;
  by(data, index, axis, mode, shape, out);
}

const Registration kPick =
    register_function<pick>("npx.pick", "data", "index", "axis", "mode", "keepdims", "out");

}  // namespace
}  // namespace opsmith
