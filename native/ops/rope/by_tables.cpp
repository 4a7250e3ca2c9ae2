// Rotary position embedding as ONNX models have it, with cosines and sines that they bring.
#include "ops/rope/kernels/by_tables.h"

#include "ops/common/operator.h"
#include "ops/copy/contiguous.h"

namespace opsmith {
namespace {

void check(const Tensor& data, const Tensor& cos, const Tensor& sin, Index rotated,
           bool interleaved) {
  const int rank = data.rank(), added = rank - cos.rank();
  require(rank >= 1 && rank <= RopeByTables<float>::kAxes + 1,
          "data must have 1 to 4 axes, got shape ", data.shape);
  require(rotated >= 0 && rotated % 2 == 0 && rotated <= data.shape[rank - 1],
          "rotated must be even, and at most the width of data ", data.shape, ", got ", rotated);
  require(sin.shape == cos.shape, "sin must have the shape of cos, ", cos.shape, ", got ",
          sin.shape);
  bool fits = added >= 0 && added < rank;
  for (int i = 0; fits && i < cos.rank() - 1; ++i) {
    fits = cos.shape[i] == 1 || cos.shape[i] == data.shape[added + i];
  }
  require(fits, "cos must broadcast to the rows of data ", data.shape, ", got ", cos.shape);
  const Index columns = cos.shape[cos.rank() - 1];
  require(columns == rotated || (!interleaved && columns == rotated / 2),
          "cos must have a column for each of the ", rotated, " rotated elements, got ", cos.shape);
}

// The tables have a column for each of the first `rotated` elements. Two halves may share theirs.
void by_tables(const Matrix& data, const Floats& cos, const Floats& sin, Index rotated,
               bool interleaved, Out out) {
  check(data, cos, sin, rotated, interleaved);
  with_float_type(cos.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const y = allocate<T>(out, data.shape);
    if (data.size() == 0) return;

    const int last = data.rank() - 1, last_of_table = cos.rank() - 1;
    const Index width = data.shape[last], columns = cos.shape[last_of_table];
    const Index* strides = data.byte_strides;
    const T* x = data.data<T>();
    if (data.dtype != kFloatDType<T> || (strides && strides[last] != sizeof(T))) {
      copy_contiguous(data, kFloatDType<T>, y, out);
      x = y, strides = nullptr;
    }

    RopeByTables<T> p{x,     cos.data<T>(), sin.data<T>(),         y,          {},
                      width, rotated,       columns - rotated / 2, interleaved};
    Index data_step = width, table_step = columns;
    for (int i = 1; i <= p.kAxes; ++i) {
      const Index size = i <= last ? data.shape[last - i] : 1;
      const Index table_size = i <= last_of_table ? cos.shape[last_of_table - i] : 1;
      p.axes[i - 1] = {size, strides && size > 1 ? strides[last - i] / Index{sizeof(T)} : data_step,
                       table_size > 1 ? table_step : 0};
      data_step *= size, table_step *= table_size;
    }
    solve(out, p, data.size() / width, 0.15 * sizeof(T) * data.size());
  });
}

const Registration kByTables = register_function<by_tables>("npx.rope.by_tables", "data", "cos",
                                                            "sin", "rotated", "interleaved", "out");

}  // namespace
}  // namespace opsmith
