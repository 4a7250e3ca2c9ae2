// The large factor streams through once, against the whole of the small one.
#include "ops/matrix/kernels/dot.h"
#include "ops/matrix/kernels/product.h"
#include "ops/matrix/kernels/reading.h"

namespace opsmith {
namespace {

// Memory to fetch while products are computed: up to 4 lines with each vector of a row.
struct Ahead {
  const char* next;
  Index step, lines, apart;

  OPSMITH_INLINE void operator()() {
    prefetch(next);
    if (lines > 1) {
      prefetch(next + apart);
      if (lines > 2) prefetch(next + 2 * apart), prefetch(next + 3 * apart);
    }
    next += step;
  }
};

template <class T, class Loaded>
class Strips {
 public:
  OPSMITH_INLINE Strips(const ThinProduct<T>& p, const Factor& large, const Factor& small, T* c,
                        Index strips, Arena arena)
      : b_is_large_(p.b_is_large),
        large_(large),
        small_rows_(small.count),
        depth_(p.product.depth),
        columns_(p.product.b.count),
        small_{reinterpret_cast<const T*>(small.memory), small.step},
        epilogue_(p.product.epilogue),
        bias_(is_fused(epilogue_) ? nullptr : epilogue_.bias),
        c_(c),
        tiles_(small_rows_ <= kTile ? 1 : ceil_div(small_rows_, kTile)) {
    // A vector that straddles two cache lines takes twice as long to load.
    const bool is_worth_aligning = strips >= 8 && small_rows_ * depth_ <= 1 << 16;
    if (is_worth_aligning || small.dtype != kDTypeOf<T> || !runs_along_depth(small)) {
      const Index stride = round_up(depth_, kLanes<T>);
      T* const packed = arena.take<T>(small_rows_ * stride);
      pack_along(small, {0, small_rows_}, {0, depth_}, packed, stride);
      small_ = {packed, stride};
    }
    const bool converts = std::is_same_v<Loaded, T> && large.dtype != kDTypeOf<T>;
    room_ = converts ? arena.take<T>(0) : nullptr;  // The rest of the scratch.
    if (depth_ >= kLanes<T>) plan_fetching(p);
  }

  void run(Range strips) const {
    const Index end = min(strips.end * kTogether, large_.count);
    Index large = strips.begin * kTogether;
    if (small_rows_ == 1 && !room_) large = strips_by_one_row(large, end);
    for (; large + kTogether <= end; large += kTogether) strip<kTogether>(large);
    for (; large < end; ++large) strip<1>(large);
    if (is_fused(epilogue_)) finish({strips.begin * kTogether, end});
  }

 private:
  static constexpr int kTogether = ThinProduct<T>::kRowsTogether, kTile = kRegisters == 32 ? 4 : 3;

  Rows<Loaded> in_place(Index large) const {
    return {reinterpret_cast<const Loaded*>(large_.memory) + large * large_.step, large_.step};
  }

  // More than a bias is quicker by whole vectors, once the sums are stored.
  [[gnu::noinline]] void finish(Range large) const {
    const Range small{0, small_rows_};
    const Range rows = b_is_large_ ? small : large, columns = b_is_large_ ? large : small;
    finish_tile(epilogue_, Along::kFilters, columns.begin,
                c_ + rows.begin * columns_ + columns.begin, columns_, size(rows), size(columns));
  }

  // These tiles can be so short that a call for each would show. Returns the first row left over.
  [[gnu::noinline, gnu::flatten]] Index strips_by_one_row(Index large, Index end) const {
    for (; large + kTogether <= end; large += kTogether)
      compute_tile<kTogether, 1>(in_place(large), large, 0);
    return large;
  }

  template <int kLarge>
  void strip(Index large) const {
    Rows<Loaded> rows = in_place(large);
    if constexpr (std::is_same_v<Loaded, T>) {
      if (room_) rows = convert({large, large + kLarge});
    }
    Index small = 0;
    for (; small + kTile <= small_rows_; small += kTile) tile<kLarge, kTile>(rows, large, small);
    if (small_rows_ - small == 3) tile<kLarge, 3>(rows, large, small);
    if (small_rows_ - small == 2) tile<kLarge, 2>(rows, large, small);
    if (small_rows_ - small == 1) tile<kLarge, 1>(rows, large, small);
  }

  [[gnu::noinline]] Rows<T> convert(Range rows) const {
    return read_along(large_, rows, {0, depth_}, room_);
  }

  // Only a strip's first tile reads new memory. So that the bus is not idle during the others,
  // each tile fetches its part of a later strip.
  OPSMITH_INLINE void plan_fetching(const ThinProduct<T>& p) {
    constexpr Index kCachedBytes = 24 << 20;
    const Index item = large_.item_bytes, row_bytes = depth_ * item, apart = large_.step * item;
    // The hardware foresees long rows by itself, unless wide vectors outrun it. From main memory
    // they do not, and its several streams beat our one.
    const bool is_outrun = kVectorBytes == 64 && large_.count * row_bytes <= kCachedBytes;
    if (tiles_ == 1 && row_bytes > 1024 && !is_outrun && sizeof(Loaded) == sizeof(T)) {
      ahead_.next = reinterpret_cast<const char*>(small_.first);
      return;
    }
    ahead_by_row_ = apart;
    if (apart != row_bytes) {
      const Index lines = tiles_ == 1 ? 4 : tiles_ < 4 ? 2 : 1;
      const Index rows_ahead = row_bytes <= 1024 ? ThinProduct<T>::kRowsInTurn : kTogether;
      ahead_ = {large_.memory + rows_ahead * apart, kLanes<T> * item, lines, apart};
      if (const BatchAxis* axis = p.product.batch_axes; p.interleaved > 1) {
        ahead_.next = large_.memory +
                      (b_is_large_ ? axis->b_step : axis->a_step) * item;  // Its turn is next.
      }
      ahead_by_tile_ = lines * apart;
    } else {
      const Index strip_step = kTogether * kLanes<T> * item;
      const Index step = tiles_ == 1 ? strip_step : ceil_div(strip_step, tiles_);
      ahead_ = {large_.memory + max(kTogether * row_bytes, 4096), step, ceil_div(step, 64), 64};
      ahead_by_tile_ = depth_ / kLanes<T> * step;
    }
  }

  template <int kLarge, int kSmall>
  [[gnu::noinline, gnu::flatten]] void tile(Rows<Loaded> a, Index large, Index small) const {
    compute_tile<kLarge, kSmall>(a, large, small);
  }

  template <int kLarge, int kSmall>
  OPSMITH_INLINE void compute_tile(Rows<Loaded> a, Index large, Index small) const {
    constexpr Index kDepthPerPoll = 1 << 20;
    const T* const b = small_.first + small * small_.stride;
    Ahead ahead = ahead_;
    ahead.next += large * ahead_by_row_ + static_cast<std::size_t>(small) / kTile * ahead_by_tile_;
    double totals[kLarge][kSmall] = {};
    for (Index k = 0;;) {
      const DotProducts<kLarge, kSmall, T> products(a.first + k, a.stride, b + k, small_.stride,
                                                    min(kDotBlock<T>, depth_ - k), ahead);
      if (depth_ <= kDotBlock<T>) {
        if (ahead.apart != 64) ahead();  // A row's end may reach into one more line.
        return write<kLarge, kSmall>(large, small, products);
      }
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
    const Index large_step = b_is_large_ ? 1 : columns_, small_step = b_is_large_ ? columns_ : 1;
    T* c = c_ + large * large_step + small * small_step;
    for (int j = 0; j < kSmall; ++j, c += small_step) {
      OPSMITH_UNROLL
      for (int i = 0; i < kLarge; ++i) {
        finish_one<T>({bias_}, b_is_large_ ? large + i : small + j, totals(i, j),
                      c + i * large_step);
      }
    }
  }

  const bool b_is_large_;
  const Factor& large_;
  const Index small_rows_, depth_, columns_;
  Rows<T> small_;
  const Epilogue<T>& epilogue_;
  const T* const bias_;  // If that is all of the epilogue, each sum takes it as it is written.
  T *const c_, *room_;
  const Index tiles_;
  Ahead ahead_{nullptr, 0, 1, 64};  // For the first tile of the first row.
  Index ahead_by_row_ = 0, ahead_by_tile_ = 0;
};

template <class T>
void thin_product(const ThinProduct<T>& p, const Share& share) {
  const Product<T>& all = p.product;
  const Factor &large = p.b_is_large ? all.b : all.a, &small = p.b_is_large ? all.a : all.b;
  with_loaded_type<T>(large.dtype, [&](auto loaded) {
    using Matrix = Strips<T, decltype(loaded)>;
    const Arena arena(share.scratch);
    if (all.batch == 1) return Matrix(p, large, small, all.c, size(share), arena).run(share);
    const auto run = [&](Index matrix, Range strips) {
      const Operands<T> m(all, matrix);
      Matrix(p, p.b_is_large ? m.b : m.a, p.b_is_large ? m.a : m.b, m.c, size(strips), arena)
          .run(strips);
    };
    if (const Index group = p.interleaved; group > 1) {
      constexpr Index kStrips = ThinProduct<T>::kRowsInTurn / ThinProduct<T>::kRowsTogether;
      const Index rounds = ceil_div(large.count, p.kRowsInTurn);
      for (Index unit = share.begin; unit < share.end;) {
        const Index round = unit / group % rounds, first = unit / group / rounds * group;
        for (Index turn = unit % group; turn < group && unit < share.end; ++turn, ++unit) {
          run(first + turn, {round * kStrips, (round + 1) * kStrips});
        }
      }
      return;
    }
    const Index strips = ceil_div(large.count, p.kRowsTogether);
    Index matrix = share.begin / strips;
    for (Index unit = share.begin, count; unit < share.end; unit += count, ++matrix) {
      const Index first = unit - matrix * strips;
      count = min(strips - first, share.end - unit);
      run(matrix, {first, first + count});
    }
  });
}

}  // namespace

OPSMITH_KERNEL(ThinProduct, thin_product);

}  // namespace opsmith
