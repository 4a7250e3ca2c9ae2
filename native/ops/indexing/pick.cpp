#include <cstring>

#include "ops/indexing/indices.h"
#include "runtime/rows.h"

namespace opsmith {
namespace {

template <Index kItemSize, class I>
void gather(const Tensor& data, const I* indices, Index total, int axis, IndexMode mode,
            void* result, Host& host) {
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
void pick_by(const Tensor& data, const Tensor& index, int axis, IndexMode mode, Dims shape,
             const Out& out) {
  const Index total = index.size(), bytes = item_size(data.dtype);
  void* const result = out.allocate(shape, data.dtype);
  check_indices(index.data<I>(), total, data.shape[axis], axis, mode, "index");
  const auto copy = bytes == 8   ? gather<8, I>
                    : bytes == 4 ? gather<4, I>
                    : bytes == 2 ? gather<2, I>
                                 : gather<1, I>;
  copy(data, index.data<I>(), total, axis, mode, result, out.host);
}

void pick(const Strided& data, const Indices& index, Index signed_axis, IndexMode mode,
          bool keepdims, Out out) {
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
