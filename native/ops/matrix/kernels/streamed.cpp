// The large factor streams through once, in the order of its memory. Each step of the depth is
// scaled by the small factor's values, and added to sums that stay in the cache.
#include "ops/matrix/kernels/product.h"
#include "ops/matrix/kernels/reading.h"

namespace opsmith {
namespace {

constexpr int kSteps = 8;

template <class T>
struct SumRows {
  T* first;
  Index stride, rows, width;
};

// Sets or adds to each row of the sums kCount steps of the large factor, each times its scale.
template <int kCount, class T, class Loaded>
[[gnu::noinline, gnu::flatten]] void add_steps(Rows<T> scales, Rows<Loaded> large, Index ahead,
                                               SumRows<T> sums, bool adds) {
  constexpr Index kW = kLanes<T>;
  const auto add_vectors = [&](auto vectors, Index at, Index lanes) {
    constexpr int kVectors = decltype(vectors)::value;
    Vec<T> values[kCount][kVectors];
    const Loaded* step = large.first + at;
    OPSMITH_UNROLL
    for (int i = 0; i < kCount; ++i, step += large.stride) {
      asm("" : "+r"(step));  // Or each step would take a register, and another to fetch.
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        values[i][j] = load_converted<T>(step + j * kW, lanes);
        if (j * kW * sizeof(Loaded) % 64 == 0) prefetch_far(step + ahead + j * kW);
      }
    }
    const T* scale = scales.first;
    T* target = sums.first + at;
    for (Index row = 0; row < sums.rows; ++row, scale += scales.stride, target += sums.stride) {
      Vec<T> sum[kVectors] = {};
      OPSMITH_UNROLL
      for (int i = 0; i < kCount; ++i) {
        OPSMITH_UNROLL
        for (int j = 0; j < kVectors; ++j) sum[j] = fma(splat(scale[i]), values[i][j], sum[j]);
      }
      OPSMITH_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        store(target + j * kW, adds ? load(target + j * kW) + sum[j] : sum[j]);
      }
    }
  };
  Index at = 0;
  if constexpr (kRegisters == 32) {
    for (; at + 2 * kW <= sums.width; at += 2 * kW)
      add_vectors(std::integral_constant<int, 2>{}, at, kW);
  }
  for (; at + kW <= sums.width; at += kW) add_vectors(std::integral_constant<int, 1>{}, at, kW);
  if (at < sums.width) add_vectors(std::integral_constant<int, 1>{}, at, sums.width - at);
  // A row's end may reach into one more line.
  for (int i = 0; i < kCount; ++i)
    prefetch_far(large.first + ahead + i * large.stride + sums.width - 1);
}

// The sums over a part of the depth.
template <class Loaded, class T>
void sum_part(Rows<T> small, const Factor& large, Range block, Range depth, SumRows<T> sums,
              T* room) {
  const Index steps_ahead = size(block) * sizeof(Loaded) < 512 ? 2 * kSteps : kSteps;
  for (Index k = depth.begin, count; k < depth.end; k += count, small.first += count) {
    count = k + kSteps <= depth.end ? kSteps : 1;
    Rows<Loaded> steps{reinterpret_cast<const Loaded*>(address(large, block.begin, k)),
                       large.depth_step};
    Index ahead = steps_ahead * steps.stride;
    if constexpr (std::is_same_v<Loaded, T>) {
      if (large.dtype != kDTypeOf<T>) {
        pack_across(large, block, {k, k + count}, room, sums.stride);
        steps = {room, sums.stride};
        ahead = 0;
      }
    }
    (count == 1 ? add_steps<1, T, Loaded> : add_steps<kSteps, T, Loaded>)(small, steps, ahead, sums,
                                                                          k > depth.begin);
  }
}

template <class T>
bool stream_block(const StreamedProduct<T>& p, Index matrix, Range block, Arena arena) {
  // Longer sums would drift, so they are added up from parts.
  constexpr Index kPart = 2048;
  const Operands<T> m(p.product, matrix);
  const Factor &large = p.b_is_large ? m.b : m.a, &small = p.b_is_large ? m.a : m.b;
  const Index depth = p.product.depth, width = size(block), stride = padded_stride<T>(width);
  T* const totals = arena.take<T>(small.count * stride);
  T* const part = arena.take<T>(small.count * stride);
  T* const large_room = arena.take<T>(kSteps * stride);
  T* const small_room = arena.take<T>(small.count * padded_stride<T>(kPart));
  for (Index k = 0; k < depth; k += kPart) {
    const Range steps{k, min(k + kPart, depth)};
    const Rows<T> scales = read_along(small, {0, small.count}, steps, small_room);
    with_loaded_type<T>(large.dtype, [&](auto loaded) {
      sum_part<decltype(loaded)>(scales, large, block, steps,
                                 {k ? part : totals, stride, small.count, width}, large_room);
    });
    if (k == 0) continue;
    for (Index row = 0; row < small.count * stride; row += stride) {
      for (Index at = row; at < row + width; at += kLanes<T>)
        store(totals + at, load(totals + at) + load(part + at));
    }
    if (cancelled()) return false;
  }

  const Epilogue<T> epilogue = p.product.epilogue;
  if (p.b_is_large) {
    for (Index row = 0; row < small.count; ++row) {
      finish_run<Along::kFilters>(epilogue, block.begin, totals + row * stride, width,
                                  m.c + row * large.count + block.begin);
    }
  } else if (small.count == 1) {
    finish_run<Along::kPixels>(epilogue, 0, totals, width, m.c + block.begin);
  } else {
    finish_transposed<Along::kFilters>(epilogue, 0, totals, stride, small.count, width,
                                       m.c + block.begin * small.count, small.count);
  }
  return true;
}

template <class T>
void streamed_product(const StreamedProduct<T>& p, const Share& share) {
  const Index count = (p.b_is_large ? p.product.b : p.product.a).count;
  const bool is_cut = p.blocks > 1;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Range block =
        is_cut ? split(count, p.blocks, unit % p.blocks, p.kRowsTogether) : Range{0, count};
    if (size(block) == 0) continue;
    if (!stream_block(p, is_cut ? unit / p.blocks : unit, block, Arena(share.scratch))) return;
  }
}

}  // namespace

OPSMITH_KERNEL(StreamedProduct, streamed_product);

}  // namespace opsmith
