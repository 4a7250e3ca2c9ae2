// Resampling by the caller's own tables, for conventions other than PyTorch's.
#include "ops/resize/resample.h"

namespace opsmith {
namespace {

// In place of an index, where an output has fewer taps than the others.
constexpr Index kNoTap = -1;

using Weights = std::optional<ContiguousList>;

void check_table(const Tensor& indices, const Tensor* weights) {
  if (indices.dtype != DType::kInt64) {
    fail(ErrorKind::kType, "indices must hold int64, got ", indices.dtype);
  }
  if (!weights) {
    return require(indices.rank() == 1, "indices without weights must have shape (outputs,), got ",
                   indices.shape);
  }
  require(indices.rank() == 2 && indices.shape[1] > 0,
          "indices must have shape (outputs, taps), with at least one tap, got ", indices.shape);
  require(weights->shape == indices.shape, "weights must have the shape of their indices, ",
          indices.shape, ", got ", weights->shape);
  if (weights->dtype != DType::kFloat64) {
    fail(ErrorKind::kType, "weights must hold float64, got ", weights->dtype);
  }
}

template <class T>
Table<T> read_table(int axis, Index inputs, const Tensor& indices, const Tensor* weights) {
  const Index outputs = indices.shape[0], taps = weights ? indices.shape[1] : 1;
  Table<T> table(axis, inputs, outputs, outputs * taps);
  for (Index i = 0; i < outputs; ++i) {
    for (Index at = i * taps; at < (i + 1) * taps; ++at) {
      const Index source = indices.data<Index>()[at];
      if (weights && source == kNoTap) continue;
      if (source < 0 || source >= inputs) {
        fail(ErrorKind::kIndex, "indices has ", source, " for axis ", axis, " of size ", inputs);
      }
      table.add_tap(source, weights ? weights->data<double>()[at] : 1);
    }
    table.end_output();
  }
  return table;
}

// `axes` ascend, and have an array each in the lists. Without weights, outputs are copies.
void by_tables(const Contiguous& data, const PerAxis& given, const ContiguousList& indices,
               const Weights& weights, Out out) {
  const Dims axes = given.is_single() ? Dims{&given.all, 1} : given.each;
  require(indices.count == axes.count, "indices must have an array for each of axes ", axes,
          ", got ", indices.count);
  require(!weights || weights->count == axes.count, "weights must have an array for each of axes ",
          axes, ", got ", weights ? weights->count : 0);
  const auto weights_of = [&](int i) { return weights ? &weights->values[i] : nullptr; };
  Index sizes[kMaxRank];
  std::copy_n(data.shape.values, data.rank(), sizes);
  for (int i = 0; i < axes.count; ++i) {
    require(axes[i] > (i ? axes[i - 1] : -1) && axes[i] < data.rank(),
            "axes must ascend, from 0, within data of shape ", data.shape, ", got ", axes);
    check_table(indices.values[i], weights_of(i));
    sizes[axes[i]] = indices.values[i].shape[0];
  }
  const Dims shape{sizes, data.rank()};
  const bool is_empty = std::count(sizes, sizes + data.rank(), 0) > 0;
  require(is_empty || data.size() > 0, "data of shape ", data.shape, " has no values to resample");
  void* const y = out.allocate(shape, weights ? dtype_of_sums(data.dtype) : data.dtype);
  if (is_empty) return;

  const auto read_tables = [&](auto zero) {
    Tables<decltype(zero)> tables;
    for (int i = 0; i < axes.count; ++i) {
      tables.push_back(read_table<decltype(zero)>(axes[i], data.shape[axes[i]], indices.values[i],
                                                  weights_of(i)));
    }
    return tables;
  };
  if (!weights) return resample_by_picks(data, read_tables(0.0f), y, out);
  with_sum_type(data.dtype, [&](auto zero) { resample_by_sums(data, read_tables(zero), y, out); });
}

const Registration kByTables = register_function<by_tables>("npx.resize.by_tables", "data", "axes",
                                                            "indices", "weights", "out");

}  // namespace
}  // namespace opsmith
