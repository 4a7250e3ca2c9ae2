// The steps before and after NumPy's sort of values. Its checks are here, since in Python they
// would add a fifth to a sort of 1,000 values.
#include <limits>

#include "ops/copy/contiguous.h"
#include "ops/sort/plan.h"

namespace opsmith {
namespace {

bool compares_subnormals_as_zeros() {
  const volatile float least = std::numeric_limits<float>::denorm_min();
  return !(least > 0);
}

void copy_values(const Tensor& data, void* target, const Out& out) {
  Rows rows;
  list_rows(data, -1, rows);
  const Index bytes = data.size() * item_size(data.dtype);
  if (rows.rank > 1 || rows.strides[0] != item_size(data.dtype)) {
    return copy_contiguous(data, target, out);
  }
  // Faster than any loop, since it need not read the target's cache lines first.
  parallel_for(out.host, bytes, 0.2 * bytes, [&](const Share& share) {
    std::memcpy(static_cast<char*>(target) + share.begin, data.data<char>() + share.begin,
                size(share));
  });
}

// Has no result unless NumPy would be the faster, and as right.
void copy_for_numpy(const Strided& data, std::optional<Index> axis, Out out) {
  // Above this, Ctrl-C would wait for seconds.
  constexpr Index kLargest = 1 << 26;
  // Shorter rows are faster a vector of rows at a time; so is work for more threads.
  constexpr Index kShortestRow = 40, kMostThreads = 2;
  if (!axis || item_size(data.dtype) < 4 || active_isa == Isa::kBaseline) return;
  const int along = checked_axis(*axis, data.rank(), "data", data.shape);
  const Index count = data.shape[along], size = data.size(), bytes = item_size(data.dtype);
  if (count < kShortestRow || size > kLargest || compares_subnormals_as_zeros()) return;
  const bool is_strided =
      AroundAxis(data.shape, along).inner > 1 || data.byte_strides[along] != bytes;
  if (network_is_fastest({size / count, count, count, bytes, is_strided, false, true})) return;
  const bool is_shared = size > count || split_sizes(count, 1).parts > 0;
  if (is_shared && threads_for(kSortCost * size) > kMostThreads) return;
  copy_values(data, out.allocate(data.shape, data.dtype), out);
}

template <class Key>
void mend_along(const Tensor& data, int axis, bool ascends, void* values, const Out& out) {
  const AroundAxis view(data.shape, axis);
  Rows rows;
  list_rows(data, axis, rows);
  solve(out,
        Mend<Key>{data.data<char>(), &rows, view.count, data.byte_strides[axis], view.inner,
                  key_code<Key>(data.dtype, ascends), static_cast<Key*>(values)},
        view.outer * view.inner, 0.5 * data.size());
}

// `values` is `data` as an unstable sort leaves it, with NaN last.
void mend(const Contiguous& values, const Strided& data, Index signed_axis, bool is_ascend,
          InPlaceOut out) {
  if (data.dtype != values.dtype || item_size(data.dtype) < 4) {
    fail(ErrorKind::kType, "values and data must have the same 32- or 64-bit dtype, got ",
         values.dtype, " and ", data.dtype);
  }
  require(values.shape == data.shape, "values must have the shape of data, ", data.shape, ", got ",
          values.shape);
  const int axis = checked_axis(signed_axis, data.rank(), "data", data.shape);
  void* const result = out.allocate(data.shape, data.dtype);
  if (data.size() == 0) return;
  if (result != values.memory) copy_values(values, result, out);
  if (!is_float(data.dtype)) return;
  const auto along =
      item_size(data.dtype) == 8 ? mend_along<std::int64_t> : mend_along<std::int32_t>;
  along(data, axis, is_ascend, result, out);
}

const Registration kCopy =
    register_function<copy_for_numpy>("npx.sort.copy_for_numpy", "data", "axis", "out");
const Registration kMend =
    register_function<mend>("npx.sort.mend", "values", "data", "axis", "is_ascend", "out");

}  // namespace
}  // namespace opsmith
