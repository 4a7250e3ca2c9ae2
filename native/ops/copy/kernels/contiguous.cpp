#include "ops/copy/kernels/contiguous.h"

#include "ops/common/kernels/copy.h"

namespace opsmith {
namespace {

template <class T>
void copy_tile(const ContiguousCopy<T>& p, const T* source, Index rows, Index columns, T* target) {
  const Index step = p.columns.source_stride;
  if constexpr (std::is_floating_point_v<T>) {
    if (step != 1 && p.rows.source_stride == 1 && rows > 1) {
      return transpose(source, step, columns, rows, target, p.rows.target_stride);
    }
  }
  for (; rows > 0; --rows, source += p.rows.source_stride, target += p.rows.target_stride) {
    if constexpr (std::is_floating_point_v<T>) {
      if (step == 1) {
        map(source, target, columns, Unchanged{});
        continue;
      }
    }
    for (Index i = 0; i < columns; ++i) target[i] = source[i * step];
  }
}

template <class T>
void copy_tiles(const ContiguousCopy<T>& p, const Share& share) {
  const Index across = ceil_div(p.columns.size, p.tile_columns);
  const Index down = ceil_div(p.rows.size, p.tile_rows);
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index column = unit % across * p.tile_columns, row = unit / across % down * p.tile_rows;
    Index from = row * p.rows.source_stride + column * p.columns.source_stride;
    Index to = row * p.rows.target_stride + column;
    Index plane = unit / across / down;
    for (int i = 0; i < p.plane_rank; plane /= p.planes[i++].size) {
      from += plane % p.planes[i].size * p.planes[i].source_stride;
      to += plane % p.planes[i].size * p.planes[i].target_stride;
    }
    copy_tile(p, p.source + from, min(p.tile_rows, p.rows.size - row),
              min(p.tile_columns, p.columns.size - column), p.target + to);
  }
}

}  // namespace

OPSMITH_KERNEL(ContiguousCopy, copy_tiles);
OPSMITH_PLAIN_KERNEL(ContiguousCopy<std::uint8_t>, copy_tiles);
OPSMITH_PLAIN_KERNEL(ContiguousCopy<std::uint16_t>, copy_tiles);

}  // namespace opsmith
