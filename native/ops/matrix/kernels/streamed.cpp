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
template <int kCount, bool kFetches, class T, class Loaded>
OPSMITH_INLINE void add_steps(Rows<T> scales, Rows<Loaded> large, Index ahead, SumRows<T> sums,
                              bool adds) {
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
        if (kFetches && j * kW * sizeof(Loaded) % 64 == 0) prefetch_far(step + ahead + j * kW);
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
  if (!kFetches) return;
  // A row's end may reach into one more line.
  for (int i = 0; i < kCount; ++i)
    prefetch_far(large.first + ahead + i * large.stride + sums.width - 1);
}

// A block of the large factor's rows, in one matrix.
template <class T>
class Stream {
 public:
  // Longer sums would drift, so they are added up from parts of the depth.
  static constexpr Index kPart = 2048;

  OPSMITH_INLINE void start(const StreamedProduct<T>& p, Index matrix, Range block, Arena& arena) {
    const Operands<T> m(p.product, matrix);
    large_ = p.b_is_large ? m.b : m.a;
    small_ = p.b_is_large ? m.a : m.b;
    c_ = m.c;
    block_ = block;
    // What to fetch: the matrix whose turn is next, or later steps. The hardware foresees short
    // ones that follow each other.
    const BatchAxis* const axis = p.product.batch_axes;
    const Index width = size(block),
                steps_ahead = width * large_.item_bytes <= 512 ? 2 * kSteps : kSteps;
    ahead_ = p.group > 1 ? (p.b_is_large ? axis->b_step : axis->a_step)
             : large_.depth_step == width && width <= 256 ? 0
                                                          : steps_ahead * large_.depth_step;
    stride_ = padded_stride<T>(size(block));
    totals_ = arena.take<T>(small_.count * stride_);
    later_part_ = arena.take<T>(small_.count * stride_);
    large_room_ = arena.take<T>(kSteps * stride_);
    small_room_ = arena.take<T>(small_.count * padded_stride<T>(min(p.product.depth, kPart)));
  }

  OPSMITH_INLINE void start_part(Range part) {
    scales_ = read_along(small_, {0, small_.count}, part, small_room_);
  }

  // A part's steps come in order, in whole multiples of kSteps but for the last.
  template <class Loaded>
  [[gnu::noinline, gnu::flatten]] void add(Range part, Range depth) {
    const SumRows<T> sums{part.begin ? later_part_ : totals_, stride_, small_.count, size(block_)};
    for (Index k = depth.begin, count; k < depth.end; k += count) {
      count = k + kSteps <= depth.end ? kSteps : 1;
      Rows<Loaded> steps{reinterpret_cast<const Loaded*>(address(large_, block_.begin, k)),
                         large_.depth_step};
      Index ahead = ahead_;
      if constexpr (std::is_same_v<Loaded, T>) {
        if (large_.dtype != kDTypeOf<T>) {
          pack_across(large_, block_, {k, k + count}, large_room_, stride_);
          steps = {large_room_, stride_};
          ahead = 0;
        }
      }
      const Rows<T> scales{scales_.first + (k - part.begin), scales_.stride};
      if (count == 1) {
        add_steps<1, false>(scales, steps, 0, sums, k > part.begin);
      } else if (ahead) {
        add_steps<kSteps, true>(scales, steps, ahead, sums, k > part.begin);
      } else {
        add_steps<kSteps, false>(scales, steps, 0, sums, k > part.begin);
      }
    }
    if (part.begin == 0 || depth.end < part.end) return;
    for (Index row = 0; row < small_.count * stride_; row += stride_) {
      for (Index at = row; at < row + sums.width; at += kLanes<T>) {
        store(totals_ + at, load(totals_ + at) + load(later_part_ + at));
      }
    }
  }

  OPSMITH_INLINE void finish(Epilogue<T> epilogue, bool b_is_large) const {
    const Index first = block_.begin, width = size(block_), rows = small_.count;
    if (b_is_large) {
      for (Index row = 0; row < rows; ++row) {
        finish_run<Along::kFilters>(epilogue, first, totals_ + row * stride_, width,
                                    c_ + row * large_.count + first);
      }
    } else if (rows == 1) {
      finish_run<Along::kPixels>(epilogue, 0, totals_, width, c_ + first);
    } else {
      finish_transposed<Along::kFilters>(epilogue, 0, totals_, stride_, rows, width,
                                         c_ + first * rows, rows);
    }
  }

 private:
  Factor large_, small_;
  Range block_;
  Index stride_, ahead_;
  Rows<T> scales_;
  T *c_, *totals_, *later_part_, *large_room_, *small_room_;
};

template <class Loaded, class T>
bool stream_group(const StreamedProduct<T>& p, Index first, Range block, Arena arena) {
  const Index depth = p.product.depth, count = min(p.group, p.product.batch - first);
  const Index turn = count == 1 ? Stream<T>::kPart : 2 * kSteps;
  Stream<T> streams[StreamedProduct<T>::kLargestGroup];
  for (Index i = 0; i < count; ++i) streams[i].start(p, first + i, block, arena);
  for (Index begin = 0; begin < depth; begin += Stream<T>::kPart) {
    const Range part{begin, min(begin + Stream<T>::kPart, depth)};
    for (Index i = 0; i < count; ++i) streams[i].start_part(part);
    for (Index k = begin; k < part.end; k += turn) {
      for (Index i = 0; i < count; ++i)
        streams[i].template add<Loaded>(part, {k, min(k + turn, part.end)});
    }
    if (begin && cancelled()) return false;
  }
  for (Index i = 0; i < count; ++i) streams[i].finish(p.product.epilogue, p.b_is_large);
  return true;
}

template <class T>
void streamed_product(const StreamedProduct<T>& p, const Share& share) {
  const Factor& large = p.b_is_large ? p.product.b : p.product.a;
  const bool is_cut = p.blocks > 1;
  with_loaded_type<T>(large.dtype, [&](auto loaded) {
    for (Index unit = share.begin; unit < share.end; ++unit) {
      const Range block = is_cut ? split(large.count, p.blocks, unit % p.blocks, p.kRowsTogether)
                                 : Range{0, large.count};
      const Index first = (is_cut ? unit / p.blocks : unit) * p.group;
      if (size(block) && !stream_group<decltype(loaded)>(p, first, block, Arena(share.scratch)))
        return;
    }
  });
}

}  // namespace

OPSMITH_KERNEL(StreamedProduct, streamed_product);

}  // namespace opsmith
