#include "ops/sort/kernels/sort.h"

#include <exception>

#include "ops/copy/contiguous.h"
#include "ops/indexing/indices.h"
#include "ops/sort/plan.h"
#include "runtime/buffer.h"

namespace opsmith {
namespace {

enum class Wanted { kIndices, kValue, kBoth, kMask };

constexpr Choices<4> choices(Wanted) { return {"indices", "value", "both", "mask"}; }

struct Request {
  std::optional<Index> axis;
  Index k;  // Negative for all.
  Wanted wanted;
  bool ascends;
  DType index_dtype;
};

void check_index_dtype(DType dtype, Index count) {
  if (dtype == DType::kBool || dtype == DType::kBFloat16) {
    fail(ErrorKind::kType, "dtype must hold numbers that can count, got ", dtype);
  }
  constexpr int kExactBits[] = {1, 7, 15, 31, 63, 8, 16, 32, 63, 11, 8, 24, 53};
  const Index largest =
      (std::uint64_t{1} << kExactBits[static_cast<int>(dtype)]) - (is_float(dtype) ? 0 : 1);
  require(count - 1 <= largest, "dtype ", dtype, " counts exactly only to ", largest,
          ", but the axis has ", count, " elements");
}

// Lends the pool to a kernel, which must see no exception.
class PoolWorkers : public Workers {
 public:
  PoolWorkers(Host& host, Index threads) : Workers{threads, this, run_phase}, host_(host) {}

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static bool run_phase(void* context, Index units, double cost, Body body, const void* closure) {
    PoolWorkers& self = *static_cast<PoolWorkers*>(context);
    if (self.failure_) return false;
    try {
      parallel_for(self.host_, units, cost, [&](const Share& share) { body(closure, share); });
    } catch (...) {
      self.failure_ = std::current_exception();
    }
    return !self.failure_;
  }

  Host& host_;
  std::exception_ptr failure_;
};

template <class Key>
void solve_sort(Sort<Key>& problem, const SortShape& shape, const Out& out) {
  // The plan's sizes could overflow past this, which only a broadcast array reaches.
  if (shape.count >> 48) fail(ErrorKind::kMemory, "no memory to sort ", shape.count, " elements");
  const double row_cost = shape.count * (shape.wanted <= shape.count / 8 ? 1.0 : kSortCost) + 30;
  const Index threads = threads_for(row_cost * shape.rows);
  const SortMethod method = running(choose_sort(shape));
  if (method == SortMethod::kNetwork) {
    const SortValues<Key> values{{problem.data, problem.rows, shape.count, problem.step, 1,
                                  problem.code, static_cast<Key*>(problem.values)}};
    return solve(out, values, shape.rows, 1.0 * sizeof(Key) * shape.count * shape.rows);
  }
  problem.plan = plan_sort_by_rows(method, shape, threads);
  // A few long rows would leave threads idle, unless they share each one.
  const bool is_long = split_sizes(shape.count, threads).parts > 0;
  const bool is_uneven = shape.rows < 4 * threads && shape.rows % threads != 0;
  if (problem.plan.bytes <= kSortWorkspaceBytes && !(is_long && is_uneven)) {
    const Index together = shape.rows >= 4 * threads * problem.plan.block || threads == 1
                               ? problem.plan.block
                               : even_block(ceil_div(shape.rows, threads), problem.plan.block);
    return solve(out, problem, shape.rows, row_cost * shape.rows, together);
  }

  problem.plan = plan_sort(method, shape, 1, threads);
  const Buffer heap(problem.plan.bytes > kSortWorkspaceBytes ? problem.plan.bytes : 0,
                    "to sort a row");
  PoolWorkers workers(out.host, threads);
  problem.workers = &workers;
  problem.workspace = heap.data();
  const Isa isa = active_isa;
  for (Index row = 0; row < shape.rows; ++row) {
    if (row) check_interrupt(out.host);
    run_on(isa, problem, {{row, row + 1}, large_thread_scratch()});
    workers.rethrow();
  }
}

template <class Key>
void sort_along(const Tensor& data, int axis, const Request& request, Dims mask_shape,
                const Out& out) {
  const AroundAxis view(data.shape, axis);
  require(request.k <= view.count, "k is ", request.k, ", but the axis has only ", view.count,
          " elements");
  const Index wanted = request.k < 0 ? view.count : request.k;
  const bool has_values = request.wanted == Wanted::kValue || request.wanted == Wanted::kBoth;
  const bool has_indices = request.wanted == Wanted::kIndices || request.wanted == Wanted::kBoth;
  if (has_indices) check_index_dtype(request.index_dtype, view.count);

  Shape shape;
  shape.add(data.shape.slice(0, axis)).add(wanted).add(data.shape.slice(axis + 1, data.rank()));
  Rows rows;
  list_rows(data, axis, rows);
  Sort<Key> problem{};
  problem.data = data.data<char>();
  problem.rows = &rows;
  problem.count = view.count;
  problem.step = data.byte_strides[axis];
  problem.item_bytes = item_size(data.dtype);
  problem.inner = view.inner;
  problem.wanted = wanted;
  problem.code = key_code<Key>(data.dtype, request.ascends);
  problem.index_dtype = request.index_dtype;
  problem.one = bits_of_one(data.dtype);
  out.expect(has_values + has_indices);
  if (has_values) problem.values = out.allocate(shape, data.dtype);
  if (has_indices) problem.indices = out.allocate(shape, request.index_dtype);
  if (request.wanted == Wanted::kMask) problem.mask = allocate_zeros(out, mask_shape, data.dtype);
  if (wanted == 0 || view.outer * view.inner == 0) return;

  const bool holds_order = has_indices && view.inner == 1 && wanted == view.count &&
                           item_size(request.index_dtype) == 8 && !is_float(request.index_dtype);
  const bool is_strided = view.inner > 1 || problem.step != problem.item_bytes;
  const bool is_of_values =
      request.wanted == Wanted::kValue && wanted == view.count && problem.item_bytes == sizeof(Key);
  solve_sort(problem,
             {view.outer * view.inner, view.count, wanted, sizeof(Key), is_strided, holds_order,
              is_of_values},
             out);
}

void rank(const Tensor& data, const Request& request, const Out& out) {
  const auto along =
      item_size(data.dtype) == 8 ? sort_along<std::int64_t> : sort_along<std::int32_t>;
  if (request.axis) {
    const int axis = checked_axis(*request.axis, data.rank(), "data", data.shape);
    return along(data, axis, request, data.shape, out);
  }
  Rows rows;
  list_rows(data, -1, rows);
  const Index count = data.size(), bytes = item_size(data.dtype);
  const Buffer copy(rows.rank > 1 ? count * bytes : 0, "to flatten data");
  if (copy.data()) copy_contiguous(data, copy.data(), out);
  const Tensor flat{copy.data() ? copy.data() : data.memory,
                    {&count, 1},
                    copy.data() ? &bytes : rows.strides,
                    data.dtype};
  along(flat, 0, request, data.shape, out);
}

void sort(const Strided& data, std::optional<Index> axis, bool is_ascend, Out out) {
  rank(data, {axis, -1, Wanted::kValue, is_ascend, DType::kInt64}, out);
}

// The values, and the positions that the gradient goes back to.
void sort_with_order(const Strided& data, std::optional<Index> axis, bool is_ascend, Out out) {
  rank(data, {axis, -1, Wanted::kBoth, is_ascend, DType::kInt64}, out);
}

void argsort(const Strided& data, std::optional<Index> axis, bool is_ascend,
             std::optional<AnyDType> dtype, Out out) {
  rank(data, {axis, -1, Wanted::kIndices, is_ascend, dtype ? dtype->value : DType::kInt64}, out);
}

void topk(const Strided& data, std::optional<Index> axis, Index k, Wanted ret_typ, bool is_ascend,
          std::optional<AnyDType> dtype, Out out) {
  rank(data, {axis, k, ret_typ, is_ascend, dtype ? dtype->value : DType::kInt64}, out);
}

const Registration kSort = register_function<sort>("npx.sort", "data", "axis", "is_ascend", "out");
const Registration kSortWithOrder =
    register_function<sort_with_order>("npx.sort.with_order", "data", "axis", "is_ascend", "out");
const Registration kArgsort =
    register_function<argsort>("npx.argsort", "data", "axis", "is_ascend", "dtype", "out");
const Registration kTopk = register_function<topk>("npx.topk", "data", "axis", "k", "ret_typ",
                                                   "is_ascend", "dtype", "out");

}  // namespace
}  // namespace opsmith
