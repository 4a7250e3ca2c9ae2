#include "ops/matrix/kernels/dense.h"

#include "ops/matrix/kernels/dense_block.h"
#include "ops/matrix/kernels/dot.h"

namespace opsmith {
namespace {

// The larger operand streams through once, against the whole of the smaller.
template <class T>
class ThinProduct {
 public:
  ThinProduct(const ThinDense<T>& p, Index matrix, Index strips, char* scratch)
      : weight_is_large_(p.outputs >= p.rows),
        large_rows_(max(p.outputs, p.rows)),
        small_rows_(min(p.outputs, p.rows)),
        depth_(p.depth),
        outputs_(p.outputs),
        large_((weight_is_large_ ? p.weight : p.x) + matrix * large_rows_ * depth_),
        small_((weight_is_large_ ? p.x : p.weight) + matrix * small_rows_ * depth_),
        small_stride_(depth_),
        epilogue_(p.epilogue),
        y_(p.y + matrix * p.rows * p.outputs),
        tiles_(small_rows_ <= kTile ? 1 : ceil_div(small_rows_, kTile)),
        fetch_step_(tiles_ == 1 ? kTogether * kVectorBytes
                                : ceil_div(kTogether * kVectorBytes, tiles_)) {
    // A vector that straddles two cache lines takes twice as long to load.
    if (strips < 8 || small_rows_ * depth_ > 1 << 16) return;
    T* const aligned = reinterpret_cast<T*>(scratch);
    small_stride_ = round_up(depth_, kLanes<T>);
    for (Index i = 0; i < small_rows_; ++i) {
      gather_row<T>(small_ + i * depth_, 1, {0, depth_}, depth_, 0, aligned + i * small_stride_);
    }
    small_ = aligned;
  }

  void run(Range strips) const {
    const Index end = min(strips.end * kTogether, large_rows_);
    Index large = strips.begin * kTogether;
    for (; large + kTogether <= end; large += kTogether) strip<kTogether>(large);
    for (; large < end; ++large) strip<1>(large);
  }

 private:
  static constexpr int kTogether = ThinDense<T>::kRowsTogether, kTile = kRegisters == 32 ? 4 : 3;

  template <int kLarge>
  void strip(Index large) const {
    Index small = 0;
    for (; small + kTile <= small_rows_; small += kTile) tile<kLarge, kTile>(large, small);
    if (small_rows_ - small == 3) tile<kLarge, 3>(large, small);
    if (small_rows_ - small == 2) tile<kLarge, 2>(large, small);
    if (small_rows_ - small == 1) tile<kLarge, 1>(large, small);
  }

  template <int kLarge, int kSmall>
  [[gnu::noinline, gnu::flatten]] void tile(Index large, Index small) const {
    constexpr Index kDepthPerPoll = 1 << 20, kCachedBytes = 24 << 20;
    const T *a = large_ + large * depth_, *b = small_ + small * small_stride_;
    // Only a strip's first tile reads new memory. So that the bus is not idle during the others,
    // each tile fetches its part of a later strip.
    Ahead ahead{reinterpret_cast<const char*>(a + max(kLarge * depth_, 4096 / sizeof(T))) +
                    small / kTile * (depth_ / kLanes<T>)*fetch_step_,
                fetch_step_};
    // The hardware foresees long rows by itself, unless wide vectors outrun it. From main memory
    // they do not, and its several streams beat our one.
    const bool is_outrun = kVectorBytes == 64 && large_rows_ * depth_ * sizeof(T) <= kCachedBytes;
    if (tiles_ == 1 && depth_ > 256 && !is_outrun) ahead = {reinterpret_cast<const char*>(b), 0};
    double totals[kLarge][kSmall] = {};
    for (Index k = 0;; ahead.next += kDotBlock<T> / kLanes<T> * ahead.step) {
      const DotProducts<kLarge, kSmall, T> products(a + k, depth_, b + k, small_stride_,
                                                    min(kDotBlock<T>, depth_ - k), ahead);
      if (depth_ <= kDotBlock<T>) return write<kLarge, kSmall>(large, small, products);
      for (int i = 0; i < kLarge; ++i) {
        for (int j = 0; j < kSmall; ++j) totals[i][j] += products(i, j);
      }
      k += kDotBlock<T>;
      if (k >= depth_ || (k % kDepthPerPoll == 0 && cancelled())) break;
    }
    write<kLarge, kSmall>(large, small, [&](int i, int j) { return totals[i][j]; });
  }

  template <int kLarge, int kSmall, class Totals>
  void write(Index large, Index small, const Totals& totals) const {
    const Index large_step = weight_is_large_ ? 1 : outputs_;
    const Index small_step = weight_is_large_ ? outputs_ : 1;
    T* y = y_ + large * large_step + small * small_step;
    for (int j = 0; j < kSmall; ++j, y += small_step) {
      OPSMITH_UNROLL
      for (int i = 0; i < kLarge; ++i) {
        finish_one<T>(epilogue_, weight_is_large_ ? large + i : small + j, totals(i, j),
                      y + i * large_step);
      }
    }
  }

  const bool weight_is_large_;
  const Index large_rows_, small_rows_, depth_, outputs_;
  const T *const large_, *small_;
  Index small_stride_;
  const Epilogue<T> epilogue_;
  T* const y_;
  const Index tiles_, fetch_step_;
};

template <class T>
void thin_dense(const ThinDense<T>& p, const Share& share) {
  const Index strips = ceil_div(max(p.rows, p.outputs), p.kRowsTogether);
  for (Index unit = share.begin, count; unit < share.end; unit += count) {
    const Index matrix = unit ? unit / strips : 0, first = unit - matrix * strips;
    count = min(strips - first, share.end - unit);
    ThinProduct<T>(p, matrix, count, share.scratch).run({first, first + count});
  }
}

template <class T>
void blocked_dense(const BlockedDense<T>& p, const Share& share) {
  const auto [blocks, parts] = p.blocking;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    // Cut finer than the widest tiles, so that the last block is not a lone vector.
    const Range rows = split(p.rows, blocks, unit / parts, min(kNR<T>, 16));
    const Range outputs = split(p.outputs, parts, unit % parts, kMR);
    if (size(rows) == 0) continue;
    const auto read = [&](Range columns) {
      return Rows<T>{p.x + rows.begin * p.depth + columns.begin, p.depth};
    };
    multiply_dense_block(size(rows), read, p.weight + outputs.begin * p.depth,
                         from_filter(p.epilogue, outputs.begin), size(outputs), p.depth,
                         p.y + rows.begin * p.outputs + outputs.begin, p.outputs,
                         Arena(share.scratch));
  }
}

}  // namespace

OPSMITH_KERNEL(ThinDense, thin_dense);
OPSMITH_KERNEL(BlockedDense, blocked_dense);

}  // namespace opsmith
