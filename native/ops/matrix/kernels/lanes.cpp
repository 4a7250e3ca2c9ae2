// Tiny products side by side. Each lane takes a few consecutive ones, so that even the smallest
// are transposed in whole squares.
#include "ops/matrix/kernels/product.h"
#include "ops/matrix/kernels/reading.h"

namespace opsmith {
namespace {

constexpr int kTogether = 4, kMostInLane = 16;

// One factor of a tile's items, with a vector for each value. Small gaps between the values are
// transposed with them.
template <class T>
class Spread {
 public:
  // `f` is one item, and `apart` the elements from one to the next.
  Spread(const Factor& f, Index depth, Index apart, Arena& arena)
      : f_(f), depth_(depth), apart_(apart) {
    if (apart == 0) {
      step = depth, depth_step = 1, item_step = 0;
      packed_ = arena.take<T>(f.count * padded_stride<T>(depth));
      values = arena.take<Vec<T>>(f.count * depth);
      return;
    }
    const bool is_along = runs_along_depth(f);
    rows_ = is_along ? f.count : depth;
    stride_ = is_along ? f.step : f.depth_step;
    width_ = is_along ? depth : f.count;
    const bool joins_rows = rows_ == 1 || (stride_ >= 0 && stride_ <= 2 * width_ + 2);
    if (joins_rows) width_ += (rows_ - 1) * stride_, rows_ = 1;
    joins_items_ = apart > 0 && apart <= 2 * width_ + 8;
    item_step = joins_items_ ? apart : width_;
    row_pitch_ = kMostInLane * item_step + width_;
    const Index row_step = joins_rows ? stride_ : row_pitch_;
    step = is_along ? row_step : 1;
    depth_step = is_along ? 1 : row_step;
    values = arena.take<Vec<T>>(rows_ * row_pitch_);
  }

  // Gives each of `lanes` lanes `each` items, from item `first` of those at `memory`.
  void read(const char* memory, Index first, Index lanes, Index each) {
    if (apart_ == 0) return share_out(memory);
    for (Index row = 0; row < rows_; ++row) {
      for (Index item = 0; item < (joins_items_ ? 1 : each); ++item) {
        transpose_rows(f_, memory + ((first + item) * apart_ + row * stride_) * f_.item_bytes,
                       each * apart_, lanes, joins_items_ ? (each - 1) * apart_ + width_ : width_,
                       reinterpret_cast<T*>(values + row * row_pitch_ + item * item_step),
                       kLanes<T>);
      }
    }
  }

  // The lanes read their items in an order that the hardware does not foresee.
  void fetch(const char* memory, Index first, Index items) const {
    if (!joins_items_ || rows_ > 1) return;
    const Index bytes = apart_ * f_.item_bytes;
    for (Index at = first * bytes; at < (first + items) * bytes; at += 64)
      prefetch_far(memory + at);
  }

  Vec<T>* values;
  Index step, depth_step, item_step;

 private:
  // Every item has the same matrix.
  void share_out(const char* memory) {
    if (memory == shared_) return;
    f_.memory = shared_ = memory;
    const Rows<T> rows = read_along(f_, {0, f_.count}, {0, depth_}, packed_);
    for (Index i = 0; i < f_.count; ++i) {
      for (Index k = 0; k < depth_; ++k)
        values[i * depth_ + k] = splat(rows.first[i * rows.stride + k]);
    }
  }

  Factor f_;
  const Index depth_, apart_;
  Index rows_ = 0, stride_ = 0, width_ = 0, row_pitch_ = 0;
  bool joins_items_ = false;
  T* packed_ = nullptr;
  const char* shared_ = nullptr;
};

// The products of kCount of each lane's items, from `item` on.
template <int kCount, class T>
OPSMITH_INLINE void multiply_items(const Spread<T>& a, const Spread<T>& b, Index item, Index rows,
                                   Index columns, Index depth, Vec<T>* c) {
  const Index a_item = a.item_step, b_item = b.item_step, a_step = a.depth_step,
              b_step = b.depth_step;
  c += item * rows * columns;
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j, ++c) {
      const Vec<T>* left = a.values + item * a_item + i * a.step;
      const Vec<T>* right = b.values + item * b_item + j * b.step;
      Vec<T> sums[kCount] = {};
      for (Index k = 0; k < depth; ++k, left += a_step, right += b_step) {
        OPSMITH_UNROLL
        for (int n = 0; n < kCount; ++n)
          sums[n] = fma(left[n * a_item], right[n * b_item], sums[n]);
      }
      OPSMITH_UNROLL
      for (int n = 0; n < kCount; ++n) c[n * rows * columns] = sums[n];
    }
  }
}

template <class T>
void lane_product(const LaneProduct<T>& p, const Share& share) {
  constexpr Index kW = kLanes<T>;
  const Product<T>& all = p.product;
  Factor item_of_a = all.a;
  if (p.by_rows) item_of_a.count = item_of_a.step = 1;
  const Index rows = item_of_a.count, columns = all.b.count, depth = all.depth;
  const Index results = rows * columns;
  Arena arena(share.scratch);
  Spread<T> a(item_of_a, depth, p.by_rows ? all.a.step : all.batch_axes->a_step, arena);
  Spread<T> b(all.b, depth, p.by_rows ? 0 : all.batch_axes->b_step, arena);
  // As many as keep a tile in the L1 cache.
  const Index values = a.item_step + b.item_step + results;
  const Index most = values <= 16 ? kMostInLane : values <= 32 ? kMostInLane / 2 : kTogether;
  Vec<T>* const c = arena.take<Vec<T>>(most * results);
  const Epilogue<T> epilogue =
      repeat_filters(all.epilogue, columns, most * results, arena.take<T>(most * results));

  const Index units = ceil_div(p.items, p.kItemsTogether);
  Index run = share.begin / units, part = share.begin % units;
  for (Index unit = share.begin; unit < share.end; ++unit, ++part) {
    if (part == units) ++run, part = 0;
    const Operands<T> m(all, p.by_rows ? run : run * p.items);
    Index first = part * p.kItemsTogether;
    for (const Index end = min(first + p.kItemsTogether, p.items); first < end;) {
      const Index lanes = min(end - first, kW), each = clamp((end - first) / kW, 1, most);
      const Index next = first + lanes * each;
      a.read(m.a.memory, first, lanes, each);
      b.read(m.b.memory, first, lanes, each);
      for (Index item = 0; item < each;) {
        const Index count = item + kTogether <= each ? kTogether : 1;
        a.fetch(m.a.memory, next + item * kW, count * kW);
        b.fetch(m.b.memory, next + item * kW, count * kW);
        count == 1 ? multiply_items<1>(a, b, item, rows, columns, depth, c)
                   : multiply_items<kTogether>(a, b, item, rows, columns, depth, c);
        prefetch_rows(m.c + (first + item * kW) * results, 0, 1, count * kW * results);
        item += count;
      }
      finish_transposed<Along::kFilters>(epilogue, 0, reinterpret_cast<const T*>(c), kW,
                                         each * results, lanes, m.c + first * results,
                                         each * results);
      first = next;
    }
  }
}

}  // namespace

OPSMITH_KERNEL(LaneProduct, lane_product);

}  // namespace opsmith
