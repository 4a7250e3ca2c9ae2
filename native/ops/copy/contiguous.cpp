// The copy that a strided input or another dtype needs. NumPy's own is scalar, and uses one thread.
#include "ops/copy/contiguous.h"

#include "ops/copy/kernels/contiguous.h"
#include "runtime/rows.h"

namespace opsmith {
namespace {

constexpr Index kTileElements = 8192;
// A transposed tile reads this many bytes of each source row, so that it uses whole cache lines.
constexpr Index kTransposedBytes = 256;

template <class T>
void copy_elements(const Tensor& data, DType dtype, void* target, const Out& out) {
  using Axis = typename ContiguousCopy<T>::Axis;
  if (data.size() == 0) return;
  Rows merged;
  const Index size = data.size(), item_bytes = sizeof(T);
  const Tensor flat{data.memory, {&size, 1}, &item_bytes, data.dtype};
  list_rows(data.byte_strides ? data : flat, -1, merged);
  Axis axes[kMaxRank];
  int rank = 0;
  for (Index stride = 1; rank < merged.rank; stride *= merged.sizes[rank++]) {
    axes[rank] = {merged.sizes[rank], merged.strides[rank] / Index{sizeof(T)}, stride};
  }
  if (rank == 1) axes[rank++] = {1, 0, 0};

  // The rows are the axis along which the source is dense, if the columns are not.
  Axis* const dense =
      std::find_if(axes, axes + rank, [](const Axis& axis) { return axis.source_stride == 1; });
  const bool transposes = dense != axes && dense != axes + rank;
  if (transposes) std::rotate(axes + 1, dense, dense + 1);
  const Axis columns = axes[0], rows = axes[1];
  const Index widest =
      transposes ? kTileElements / min(rows.size, kTransposedBytes / sizeof(T)) : kTileElements;
  const Index tile_columns = min(columns.size, round_up(even_block(columns.size, widest), 16));
  const Index tile_rows =
      round_up(even_block(rows.size, max(kTileElements / tile_columns, 1)), transposes ? 16 : 1);
  const Index tiles = ceil_div(rows.size, tile_rows) * ceil_div(columns.size, tile_columns);
  solve(out,
        ContiguousCopy<T>{data.data<T>(), static_cast<char*>(target), data.dtype, dtype,
                          item_size(dtype), axes + 2, rank - 2, rows, columns, tile_rows,
                          tile_columns},
        size / (rows.size * columns.size) * tiles, 0.1 * (item_bytes + item_size(dtype)) * size);
}

void contiguous(const Strided& data, Out out) {
  if (data.dtype != DType::kFloat32 && data.dtype != DType::kFloat64) {
    fail(ErrorKind::kType, "data must hold float32 or float64, got ", data.dtype);
  }
  copy_contiguous(data, out.allocate(data.shape, data.dtype), out);
}

void cast(const Strided& data, AnyDType dtype, Out out) {
  if (!can_cast(data.dtype, dtype.value)) {
    fail(ErrorKind::kType, "data of ", data.dtype, " cannot be cast to the dtype ", dtype.value);
  }
  copy_contiguous(data, dtype.value, out.allocate(data.shape, dtype.value), out);
}

const Registration kCast = register_function<cast>("runtime.cast", "data", "dtype", "out");
const Registration kContiguous = register_function<contiguous>("runtime.contiguous", "data", "out");

}  // namespace

void copy_contiguous(const Tensor& data, DType dtype, void* target, const Out& out) {
  // Floats are only moved, so they keep any bits.
  const Index bytes = item_size(data.dtype);
  const auto copy = bytes == 8   ? copy_elements<double>
                    : bytes == 4 ? copy_elements<float>
                    : bytes == 2 ? copy_elements<std::uint16_t>
                                 : copy_elements<std::uint8_t>;
  copy(data, dtype, target, out);
}

}  // namespace opsmith
