// The packed functions that make a Weight and read it.
#include "ops/weights/weight.h"

namespace opsmith {
namespace {

OwnedHandle to_handle(std::unique_ptr<Weight> weight) {
  const auto destroy = [](void* object) { delete static_cast<Weight*>(object); };
  OwnedHandle handle(new Handle{"opsmith.Weight", weight.get(), destroy, &weight->array()});
  weight.release();
  return handle;
}

WeightFormat own_format(DType dtype) {
  return dtype == DType::kFloat32    ? WeightFormat::kFloat32
         : dtype == DType::kFloat16  ? WeightFormat::kFloat16
         : dtype == DType::kBFloat16 ? WeightFormat::kBFloat16
                                     : WeightFormat::kFloat64;
}

OwnedHandle prepare(const Strided& weight, std::optional<WeightFormat> dtype, Out out) {
  const WeightFormat format = dtype.value_or(own_format(weight.dtype));
  const DType stands_for =
      dtype && format != WeightFormat::kFloat64 ? DType::kFloat32 : *float_dtype(format);
  return to_handle(std::make_unique<Weight>(weight.shape, stands_for, format, [&](void* stored) {
    encode(weight, format, stored, out);
  }));
}

void values(const Weight* weight, Out out) {
  Tensor array = weight->array();
  array.memory = out.allocate(array.shape, array.dtype);
  decode(weight->borrow_stored(out)->data(), weight->format(), array, out);
}

Index nbytes(const Weight* weight) { return weight->bytes_held(); }

const Registration kPrepare = register_function<prepare>("npx.prepare", "weight", "dtype", "out");
const Registration kValues = register_function<values>("npx.prepare.values", "weight", "out");
const Registration kBytes = register_function<nbytes>("npx.prepare.nbytes", "weight");

}  // namespace
}  // namespace opsmith
