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
  const Index total = index.size();
  void* const result = out.allocate(shape, data.dtype);
  with_indices(index, [&](const auto* indices) {
    check_indices(indices, total, data.shape[axis], axis, mode, "index");
    with_item_size(data.dtype, [&](auto bytes) {
      gather<decltype(bytes)::value>(data, indices, total, axis, mode, result, out.host);
    });
  });
}

const Registration kPick =
    register_function<pick>("npx.pick", "data", "index", "axis", "mode", "keepdims", "out");

}  // namespace
}  // namespace opsmith
