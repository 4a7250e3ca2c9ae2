// Packing, and the products of two sets of rows: dense layers and Hamming distances.
#include "ops/binary/binary.h"

#include <vector>

#include "ops/binary/kernels/binarize.h"
#include "ops/copy/contiguous.h"
#include "runtime/rows.h"

namespace opsmith {
namespace {

void multiply(BitRows a, BitRows b, Finish finish, void* result, const Out& out) {
  if (a.count == 0 || b.count == 0) return;
  const BitMethod method = running(choose_bit_product(a.count, b.count));
  const PairedRows pairs(a, method == BitMethod::kTiles ? 1 : 0, out);
  const double each = a.bytes * (pairs.data() ? kTiledByteCost : kDirectByteCost) + 1;
  const double cost = each * a.count * b.count;
  const Index across = ceil_div(b.count, kBitColumns), rows = rows_per_unit(a.count, across, cost);
  solve(out, BitMatrix{{a, b, pairs.data(), use_vector_popcount}, finish, rows, result},
        ceil_div(a.count, rows) * across, cost);
}

void binarize(const Strided& x, Out out) {
  constexpr Index kShortestRow = 64;  // That fills a vector of the result.
  check_signed(x, "x");
  auto* const flags = static_cast<std::uint8_t*>(out.allocate(x.shape, DType::kBool));
  const Index count = x.size(), bytes = item_size(x.dtype);
  if (count == 0) return;
  const double cost = 0.05 * bytes * count;
  Rows axes;
  list_rows(x, -1, axes);
  if (axes.rank <= 2 && axes.strides[0] == bytes && axes.sizes[0] >= kShortestRow) {
    const Index stride = axes.rank == 2 ? axes.strides[1] : 0;
    return solve(out, Binarize{x.data<char>(), x.dtype, axes.sizes[0], stride, flags}, count, cost);
  }
  const Buffer copy(count * bytes, "for a contiguous copy of x");
  copy_contiguous(x, copy.data(), out);
  solve(out, Binarize{copy.data(), x.dtype, count, 0, flags}, count, cost);
}

void pack_signs(const Contiguous& x, Index signed_axis, Out out) {
  check_signed(x, "x");
  const int axis = checked_axis(signed_axis, x.rank(), "x", x.shape);
  Shape shape;
  shape.add(x.shape.slice(0, axis)).add(x.shape.slice(axis + 1, x.rank()));
  shape.add(ceil_div(x.shape[axis], 8));
  pack_into(x, axis, static_cast<std::uint8_t*>(out.allocate(shape, DType::kUInt8)), out);
}

void popcount(const Contiguous& bits, Index nbits, bool is_signed, Out out) {
  Signs{bits, nbits, "bits"}.check(1);
  const Dims shape = bits.shape.slice(0, bits.rank() - 1);
  const Index bytes = ceil_div(nbits, 8);
  void* const result = out.allocate(shape, DType::kInt32);
  const std::vector<std::uint8_t> zeros(bytes);
  const Finish finish{is_signed ? static_cast<std::int32_t>(-nbits) : 0, is_signed ? 2 : 1, {}, {}};
  multiply({zeros.data(), 1, bytes, bytes, 1},
           {bits.data<std::uint8_t>(), shape.product(), bytes, bytes, 1}, finish, result, out);
}

void dense(const Contiguous& x_array, std::optional<Index> x_bits, const Contiguous& weight_array,
           std::optional<Index> weight_bits, const PerChannel& scale, const PerChannel& bias,
           Out out) {
  const Signs x{x_array, x_bits, "x"}, weight{weight_array, weight_bits, "weight"};
  x.check(1);
  weight.check(2);
  const int last = x_array.rank() - 1;
  const Index bits = x_bits.value_or(x_array.shape[last]), outputs = weight_array.shape[0];
  if (weight_array.rank() != 2 || weight_bits.value_or(weight_array.shape[1]) != bits) {
    fail(ErrorKind::kValue, "weight must have shape (outputs, ", bits, ") for x of shape ",
         Dims(x.shape(last)), ", got ", Dims(weight.shape(weight_array.rank() - 1)));
  }
  require(bits <= kMaxBits, "x has ", bits, " inputs, too many for an int32 result");
  const Finish finish{static_cast<std::int32_t>(bits), -2, per_channel(scale, "scale", outputs),
                      per_channel(bias, "bias", outputs)};

  const Dims batch = x_array.shape.slice(0, last);
  void* const result = out.allocate(Shape().add(batch).add(outputs),
                                    scale || bias ? DType::kFloat32 : DType::kInt32);
  const Index bytes = ceil_div(bits, 8);
  const PackedOperand a(x, last, out), b(weight, 1, out);
  multiply(a.rows(batch.product(), bytes), b.rows(outputs, bytes), finish, result, out);
}

void hamming(const Contiguous& a, const Strided& b, Out out) {
  const BitRows a_rows = code_rows(a, "a"), b_rows = code_rows(b, "b");
  check_same_width(a_rows, "a", b_rows, "b");
  Shape shape;
  shape.add(a.shape.slice(0, a.rank() - 1)).add(b.shape.slice(0, b.rank() - 1));
  multiply(a_rows, b_rows, {0, 1, {}, {}}, out.allocate(shape, DType::kInt32), out);
}

const Registration kBinarize = register_function<binarize>("binary.binarize", "x", "out");
const Registration kPack = register_function<pack_signs>("binary.pack", "x", "axis", "out");
const Registration kPopcount =
    register_function<popcount>("binary.popcount", "bits", "nbits", "signed", "out");
const Registration kDense = register_function<dense>("binary.dense", "x", "x_bits", "weight",
                                                     "weight_bits", "scale", "bias", "out");
const Registration kHamming = register_function<hamming>("binary.hamming", "a", "b", "out");

}  // namespace
}  // namespace opsmith
