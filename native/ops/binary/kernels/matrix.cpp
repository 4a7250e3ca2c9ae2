#include "ops/binary/kernels/product.h"

namespace opsmith {
namespace {

void fill_matrix(const BitMatrix& p, const Share& share) {
  const Index rows = p.product.a.count, columns = p.product.b.count;
  const Index across = ceil_div(columns, kBitColumns);
  const Finish f = p.finish;
  const auto write = [&](Index row, Range run, const auto* sums) {
    const auto start = [first = splat(f.start)](Index) { return first; };
    const auto convert = [f, run](Vec<std::int32_t> exact, Index i) {
      if (!f.scale && !f.bias) return (Vec<float>)exact;
      Vec<float> value = __builtin_convertvector(exact, Vec<float>);
      if (f.scale) value *= load_up_to(f.scale + run.begin + i, size(run) - i);
      if (f.bias) value += load_up_to(f.bias + run.begin + i, size(run) - i);
      return value;
    };
    float* const result = static_cast<float*>(p.result) + row * columns + run.begin;
    finish_row(sums, size(run), start, f.factor, result, convert);
  };
  for (Index unit = share.begin; unit < share.end;) {
    const Index row = unit / across * p.unit_rows, first = unit % across;
    const Index count = min(across - first, share.end - unit);
    const Range run{first * kBitColumns, min((first + count) * kBitColumns, columns)};
    if (!each_distance(p.product, {row, min(row + p.unit_rows, rows)}, run, share.scratch, write)) {
      return;
    }
    unit += count;
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(BitMatrix, fill_matrix);

}  // namespace opsmith
