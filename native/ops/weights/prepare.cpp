// The packed functions that make a Weight and read it.
#include "ops/copy/contiguous.h"
#include "ops/matrix/prepared.h"
#include "ops/weights/weight.h"

namespace opsmith {
namespace {

// The first array of a function that returns a handle. With no `out`, it reaches the host so.
template <class Plain>
struct Source : Plain {
  Out out;
};

}  // namespace

template <class Plain>
struct Unpacker<Source<Plain>> {
  static constexpr Kind kKind = Unpacker<Plain>::kKind;
  static Source<Plain> unpack(Argument a) {
    if (a.host.results_to_describe) fail(ErrorKind::kType, "a Weight cannot be described");
    return {Unpacker<Plain>::unpack(a), {a.host}};
  }
};

namespace {

// A broadcast array may be of any size. Empty axes are skipped, as they are for a result.
void check_shape(Dims shape) {
  Index bytes = item_size(DType::kFloat64);
  for (int i = 0; i < shape.count; ++i) {
    require(shape[i] >= 0 && !__builtin_mul_overflow(bytes, max(shape[i], 1), &bytes),
            "no weight can have the shape ", shape);
  }
}

OwnedHandle make_weight(Dims shape, DType dtype, WeightFormat format,
                        const std::function<void(void*)>& fill) {
  auto weight = std::make_unique<Weight>(shape, dtype, format, fill);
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

DType computed_in(WeightFormat format) {
  return format == WeightFormat::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

// The first of the WeightFormats.
enum class EncodedFormat {};

constexpr Choices<6> choices(EncodedFormat) {
  return {"float64", "float32", "float16", "bfloat16", "int8", "int4"};
}

OwnedHandle prepare(const Source<Strided>& weight, std::optional<EncodedFormat> dtype) {
  check_shape(weight.shape);
  const WeightFormat format = dtype ? static_cast<WeightFormat>(*dtype) : own_format(weight.dtype);
  return make_weight(weight.shape, dtype ? computed_in(format) : *float_dtype(format), format,
                     [&](void* stored) { encode(weight, format, stored, weight.out); });
}

// For a weight that is known to be a dense layer's, which can skip the stored values.
OwnedHandle prepare_dense(const Source<Strided>& weight, std::optional<EncodedFormat> dtype) {
  constexpr WeightFormat kFormat = WeightFormat::kFloat32;
  if ((dtype && static_cast<WeightFormat>(*dtype) != kFormat) || !packs_directly(weight))
    return prepare(weight, dtype);
  OwnedHandle handle = make_weight(weight.shape, weight.dtype, kFormat, nullptr);
  pack_directly(weight, *static_cast<const Weight*>(handle->object), weight.out);
  return handle;
}

void values(const Weight* weight, Out out) {
  Tensor array = weight->array();
  array.memory = out.allocate(array.shape, array.dtype);
  decode(weight->borrow_stored(out)->data(), weight->format(), array, out);
}

Index nbytes(const Weight* weight) { return weight->bytes_held(); }

void stored(const Weight* weight, Out out) {
  const Index bytes = stored_bytes(weight->format(), weight->array().shape);
  void* const target = out.allocate({&bytes, 1}, DType::kUInt8);
  const auto memory = weight->borrow_stored(out);
  copy_contiguous({memory->data(), {&bytes, 1}, nullptr, DType::kUInt8}, target, out);
}

// From what `stored` gave. The shape is an array, since a list of integers is limited to 16.
OwnedHandle restore(const Source<Strided>& stored, const Indices& shape, WeightFormat format,
                    AnyDType dtype) {
  require(shape.dtype == DType::kInt64 && shape.rank() == 1 && shape.size() <= kMaxRank,
          "shape must be up to ", kMaxRank, " integers");
  Shape sizes;
  sizes.add({shape.data<Index>(), static_cast<int>(shape.size())});
  check_shape(sizes);
  const std::string_view name = choices(format)[static_cast<int>(format)];
  require(dtype.value == computed_in(format) || dtype.value == float_dtype(format),
          "values in the format ", name, " cannot have the dtype ", dtype.value);
  require(stored.dtype == DType::kUInt8, "stored must hold uint8, got ", stored.dtype);
  const Index bytes = stored_bytes(format, sizes);
  require(stored.size() == bytes, "the shape ", Dims(sizes), " takes ", bytes, " bytes in ", name,
          ", but there are ", stored.size());
  return make_weight(sizes, dtype.value, format,
                     [&](void* memory) { copy_contiguous(stored, memory, stored.out); });
}

const Registration kPrepare = register_function<prepare>("npx.prepare", "weight", "dtype");
const Registration kDense =
    register_function<prepare_dense>("npx.prepare.dense", "weight", "dtype");
const Registration kValues = register_function<values>("npx.prepare.values", "weight", "out");
const Registration kBytes = register_function<nbytes>("npx.prepare.nbytes", "weight");
const Registration kStored = register_function<stored>("npx.prepare.stored", "weight", "out");
const Registration kRestore =
    register_function<restore>("npx.prepare.restore", "stored", "shape", "format", "dtype");

}  // namespace
}  // namespace opsmith
