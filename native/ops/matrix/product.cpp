#include "ops/matrix/product.h"

#include "ops/copy/contiguous.h"
#include "ops/matrix/choice.h"
#include "runtime/buffer.h"

namespace opsmith {
namespace {

const Registration kProductMethods = register_methods<ProductMethod>("product");

// Blocks of at most `widest` of `count` rows, and more if the threads are short of work.
Index blocks_for(Index batch, Index count, Index widest, Index narrowest, double cost) {
  if (count <= narrowest) return 1;
  const Index blocks = ceil_div(count, widest), threads = threads_for(cost);
  if (batch * blocks >= 4 * threads) return blocks;
  return min(round_up(blocks, threads), max(ceil_div(count, narrowest), blocks));
}

template <class T>
double packed_cost(const Product<T>& p) {
  const double outputs = static_cast<double>(p.batch) * p.a.count * p.b.count;
  return kProductCost<T> * outputs * p.depth * (1 + 6.0 / min(p.a.count, p.b.count)) +
         0.3 * outputs + 100.0 * p.batch;
}

template <class T>
bool is_ready(const Factor& f) {
  return f.dtype == kFloatDType<T> && runs_along_depth(f);
}

// How many matrices lie between one line of a factor and its next, as transposed heads do. Read one
// after another, each would use a little of every page, which matters once they outgrow the cache.
template <class T>
[[gnu::always_inline]] inline Index interleaved_matrices(const Product<T>& p, bool of_b) {
  if (p.batch == 1) return 1;
  const Factor& f = of_b ? p.b : p.a;
  const BatchAxis axis = *p.batch_axes;
  const bool is_inner =
      std::abs(of_b ? axis.b_step : axis.a_step) < max(std::abs(f.step), std::abs(f.depth_step));
  return is_inner && 1.0 * axis.size * f.count * p.depth * f.item_bytes > 1 << 17 ? axis.size : 1;
}

template <class T>
[[gnu::always_inline]] inline void solve_dot_products(const Out& out, const Product<T>& p,
                                                      bool b_is_large) {
  using Problem = ThinProduct<T>;
  const Index large = (b_is_large ? p.b : p.a).count,
              interleaved = interleaved_matrices(p, b_is_large);
  const double small = (b_is_large ? p.a : p.b).count;
  const Index units = interleaved > 1 ? ceil_div(large, Problem::kRowsInTurn)
                                      : ceil_div(large, Problem::kRowsTogether);
  solve(out, Problem{p, b_is_large, interleaved}, p.batch * units,
        p.batch * large * (kProductCost<T> * (small + 2) * p.depth + 6 * small));
}

// Rows too long to be packed in the scratch are converted whole, a matrix at a time.
template <class T>
[[gnu::noinline]] void solve_deep_dot_products(const Out& out, const Product<T>& p,
                                               bool b_is_large) {
  const bool packs_b =
      !is_ready<T>(p.b) && (!b_is_large || p.depth * 4 > ThinProduct<T>::kMostPacked);
  const bool packs_a =
      !is_ready<T>(p.a) && (b_is_large || p.depth * 4 > ThinProduct<T>::kMostPacked);
  const Buffer a(packs_a * p.a.count * p.depth * sizeof(T), "for a contiguous copy");
  const Buffer b(packs_b * p.b.count * p.depth * sizeof(T), "for a contiguous copy");
  const auto matrix_of = [&](Factor f, Index offset, T* room) {
    f.memory += offset * f.item_bytes;
    if (!room) return f;
    const Index shape[] = {f.count, p.depth},
                strides[] = {f.step * f.item_bytes, f.depth_step * f.item_bytes};
    copy_contiguous({const_cast<char*>(f.memory), {shape, 2}, strides, f.dtype}, kFloatDType<T>,
                    room, out);
    return dense_factor(room, f.count, p.depth);
  };
  for (Index matrix = 0; matrix < p.batch; ++matrix) {
    const auto [a_offset, b_offset] = offsets_of(p.batch_axes, matrix);
    solve_dot_products<T>(
        out,
        {matrix_of(p.a, a_offset, a.data<T>()), matrix_of(p.b, b_offset, b.data<T>()), p.depth,
         p.epilogue, p.c + matrix * p.a.count * p.b.count},
        b_is_large);
    check_interrupt(out.host);
  }
}

template <class T>
[[gnu::noinline]] void solve_streamed(const Out& out, const Product<T>& p, bool b_is_large) {
  using Problem = StreamedProduct<T>;
  constexpr Index kSumsBytes = 24 << 10;  // They stay in the L1 cache.
  const Index large = (b_is_large ? p.b : p.a).count, small = (b_is_large ? p.a : p.b).count;
  const double cost = packed_cost(p);
  const Index widest =
      small <= 2 ? Problem::kWidest : clamp(kSumsBytes / sizeof(T) / small, 512, Problem::kWidest);
  const Index blocks = blocks_for(p.batch, large, widest, 2 * Problem::kRowsTogether, cost);
  if (small <= 8 && interleaved_matrices(p, b_is_large) > 1) {
    // As large as leave the threads equal shares.
    const Index groups = round_up(ceil_div(p.batch, Problem::kLargestGroup), threads_for(cost));
    const Index group = ceil_div(p.batch, groups);
    return solve(out, Problem{p, b_is_large, group, blocks}, ceil_div(p.batch, group) * blocks,
                 cost);
  }
  solve(out, Problem{p, b_is_large, 1, blocks}, p.batch * blocks, cost);
}

template <class T>
[[gnu::noinline]] void solve_by_rows(const Out& out, const Product<T>& p) {
  const double cost = (kProductCost<T> * p.depth + 0.5) * p.a.count * p.b.count;
  const Blocking blocking = plan_blocks(1, p.a.count, kDenseBlock, p.b.count, cost);
  solve(out, RowsProduct<T>{p, blocking}, blocking.blocks * blocking.parts, cost);
}

template <class T>
[[gnu::noinline]] void solve_by_columns(const Out& out, const Product<T>& p) {
  using Problem = ColumnsProduct<T>;
  const double cost = packed_cost(p);
  // With few rows, reading a large b takes as long as multiplying it. Blocks are then wide and
  // shallow, so that they lie in long runs.
  const bool fetches_b = !runs_along_depth(p.b) && runs_along_depth(p.a) && p.a.count <= 100 &&
                         p.b.count >= 512 && p.depth <= 1 << 14 && p.b.count * p.depth >= 1 << 19;
  const Index depth =
      fetches_b ? Problem::kColumnsTogether : even_block(p.depth, Problem::kPackedDepth);
  // The packed part of b fills half of a small L2 cache, so a shallow product takes more columns.
  const Index widest = fetches_b ? 512 : clamp(256 * Problem::kPackedDepth / p.depth, 256, 2048);
  const Index column_blocks =
      blocks_for(p.batch, p.b.count, widest, 2 * Problem::kColumnsTogether, cost);
  const Index strips = p.batch * column_blocks;
  const Index row_blocks =
      max(filter_parts(strips, p.a.count, 24, cost), ceil_div(p.a.count, 2048));
  solve(out, Problem{p, depth, column_blocks, row_blocks, fetches_b}, strips * row_blocks, cost);
}

template <class T>
[[gnu::noinline]] void solve_in_lanes(const Out& out, const Product<T>& p,
                                      const ProductChoice<T>& choice) {
  const bool by_rows = choice.has_rows_in_lanes();
  const Index items = choice.lane_items(), runs = by_rows ? p.batch : p.batch / items;
  solve(out, LaneProduct<T>{p, by_rows, items},
        runs * ceil_div(items, LaneProduct<T>::kItemsTogether),
        runs * (items * choice.lane_item_cost() + 300));
}

}  // namespace

template <class T>
[[gnu::flatten]] void run_product(const Out& out, const Product<T>& p) {
  const ProductChoice<T> choice(p);
  const auto method = choose_method<ProductMethod>(
      [&](ProductMethod method) { return choice.can_compute(method); },
      [&]() __attribute__((always_inline)) { return choice.fastest(); });
  if (running(method) == ProductMethod::kSmall) return run_on(active_isa, SmallProduct<T>{p}, {});
  const auto flush = FlushToZero::for_product<T>(0.1 * p.batch * p.a.count * p.b.count * p.depth);
  switch (method) {
    case ProductMethod::kDotProducts: {
      const bool b_is_large = choice.dots_b();
      const Index packed_rows = max((b_is_large ? p.a : p.b).count, ThinProduct<T>::kRowsTogether);
      const bool fits = (is_ready<T>(p.a) && is_ready<T>(p.b)) ||
                        packed_rows * round_up(p.depth, 16) <= ThinProduct<T>::kMostPacked;
      return fits ? solve_dot_products(out, p, b_is_large)
                  : solve_deep_dot_products(out, p, b_is_large);
    }
    case ProductMethod::kPackedRows:
      return solve_by_rows(out, p);
    case ProductMethod::kPackedColumns:
      return solve_by_columns(out, p);
    case ProductMethod::kStreamed:
      return solve_streamed(out, p, choice.streams_b());
    default:
      return solve_in_lanes(out, p, choice);
  }
}

template void run_product(const Out&, const Product<float>&);
template void run_product(const Out&, const Product<double>&);

}  // namespace opsmith
