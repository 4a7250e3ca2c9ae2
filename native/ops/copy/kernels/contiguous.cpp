#include "ops/copy/kernels/contiguous.h"

#include "ops/common/kernels/copy.h"
#include "ops/common/kernels/gather_bytes.h"
#include "ops/copy/kernels/cast.h"

namespace opsmith {
namespace {

// Part `kPart` of a0 b0 c0 a1 b1 c1 ...: first from `a` and `b`, then from that and `c`.
template <int kPart, bool kTakesThird>
struct Braid {
  static constexpr int source(int i, int lanes) {
    const int at = kPart * lanes + i;
    if (kTakesThird) return at % 3 == 2 ? lanes + at / 3 : i;
    return at % 3 % 2 * lanes + at / 3;
  }
};

// Turns three planes of at least a vector into pixels. A square transpose would be mostly empty.
template <class T>
void braid(const T* source, Index plane, Index count, T* target) {
  constexpr Index kW = kLanes<T>;
  for (Index next = 0; next < count; next += kW) {
    const Index i = min(next, count - kW);
    const Vec<T> a = load(source + i), b = load(source + plane + i),
                 c = load(source + 2 * plane + i);
    store(target + 3 * i, shuffle<Braid<0, true>>(shuffle<Braid<0, false>>(a, b), c));
    store(target + 3 * i + kW, shuffle<Braid<1, true>>(shuffle<Braid<1, false>>(a, b), c));
    store(target + 3 * i + 2 * kW, shuffle<Braid<2, true>>(shuffle<Braid<2, false>>(a, b), c));
  }
}

template <class T>
void copy_tile(const ContiguousCopy<T>& p, const T* source, Index rows, Index columns, T* target,
               Index target_stride) {
  const Index step = p.columns.source_stride;
  if constexpr (sizeof(T) == 1) {
    return gather_bytes(source, p.rows.source_stride, step, rows, columns, target, target_stride);
  }
  if constexpr (std::is_floating_point_v<T>) {
    const bool has_pairs = step == 2 && columns > 2 * kLanes<T>;  // They would not fill a square.
    if (step != 1 && !has_pairs && p.rows.source_stride == 1 && rows > 1) {
      if (columns == 3 && target_stride == 3 && rows >= kLanes<T>)
        return braid(source, step, rows, target);
      return transpose(source, step, columns, rows, target, target_stride);
    }
  }
  for (; rows > 0; --rows, source += p.rows.source_stride, target += target_stride) {
    Index i = 0;
    if constexpr (std::is_floating_point_v<T>) {
      constexpr Index kW = kLanes<T>;
      if (step == 1) {
        map(source, target, columns, Unchanged{});
        continue;
      }
      // The second load reaches one element past the last that it keeps.
      for (; step == 2 && i + kW < columns; i += kW) {
        store(target + i, every_other<0>(load(source + 2 * i), load(source + 2 * i + kW)));
      }
    } else if (step == 1 && columns >= 32) {
      __builtin_memcpy(target, source, columns * sizeof(T));
      continue;
    }
#pragma GCC unroll 4
    for (; i < columns; ++i) target[i] = source[i * step];
  }
}

template <class T>
void cast_tile(const ContiguousCopy<T>& p, const T* source, Index rows, Index columns, char* target,
               char* scratch) {
  const CastRows cast = caster(p.from, p.to);
  const Index step = p.columns.source_stride, target_stride = p.rows.target_stride;
  if (step == 1) return cast(source, p.rows.source_stride, rows, columns, target, target_stride);
  if (sizeof(T) < 4 && p.to == DType::kFloat32 && p.rows.source_stride == 1 && rows > 1) {
    // Only floats are transposed a vector at a time.
    float* const cast_first = reinterpret_cast<float*>(scratch);
    cast(source, step, columns, rows, cast_first, rows);
    return transpose(cast_first, rows, columns, rows, reinterpret_cast<float*>(target),
                     target_stride);
  }
  copy_tile(p, source, rows, columns, reinterpret_cast<T*>(scratch), columns);
  cast(scratch, columns, rows, columns, target, target_stride);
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
    const Index rows = min(p.tile_rows, p.rows.size - row);
    const Index columns = min(p.tile_columns, p.columns.size - column);
    char* const target = p.target + to * p.target_item_bytes;
    if (p.from == p.to) {
      copy_tile(p, p.source + from, rows, columns, reinterpret_cast<T*>(target),
                p.rows.target_stride);
    } else {
      cast_tile(p, p.source + from, rows, columns, target, share.scratch);
    }
  }
}

}  // namespace

OPSMITH_KERNEL(ContiguousCopy, copy_tiles);
OPSMITH_PLAIN_KERNEL(ContiguousCopy<std::uint8_t>, copy_tiles);
OPSMITH_PLAIN_KERNEL(ContiguousCopy<std::uint16_t>, copy_tiles);

}  // namespace opsmith
