// The parameter types of a packed function, and how each is read from a packed value.
#pragma once

#include <optional>
#include <string_view>
#include <type_traits>

#include "ffi/error.h"
#include "ffi/value.h"

namespace opsmith {

// What the host must do to an argument before it packs it.
enum class Kind : std::uint8_t {
  kPlain,       // Nothing: a number, a string or a list of integers.
  kFloats,      // Cast to the call's common dtype, float32 or float64.
  kBias,        // Like kFloats, but left out if the next argument, `no_bias`, is true.
  kState,       // Like kFloats, but a private copy that is written back if the call succeeds.
  kNumbers,     // Like kFloats, but integers and bools keep their dtype.
  kMatrix,      // Counts for the common dtype, but keeps its own dtype and its strides.
  kIndices,     // Cast to int64, uint64 or float64, whichever loses nothing.
  kStrided,     // Any dtype and any strides.
  kContiguous,  // Any dtype.
  kFloatsList,  // A list of what kFloats takes.
  kList,        // A list of what kContiguous takes.
  kResultType,  // A float dtype for the results. The common dtype is at least as wide.
  kDType,       // Any dtype, packed as its DType's number. It changes no other argument.
  kOut,         // The array that receives the first result, or none.
  kInPlaceOut,  // Like kOut, and the function still works if it is the first argument's memory.
};

constexpr bool keeps_strides(Kind kind) { return kind == Kind::kStrided || kind == Kind::kMatrix; }

constexpr Kind element_of(Kind list) {
  return list == Kind::kFloatsList ? Kind::kFloats : Kind::kContiguous;
}

template <Kind>
struct Array : Tensor {};

template <Kind>
struct List : Tensors {};

using Floats = Array<Kind::kFloats>;
using Bias = std::optional<Array<Kind::kBias>>;
using State = Array<Kind::kState>;
using Numbers = Array<Kind::kNumbers>;
using Matrix = Array<Kind::kMatrix>;
using Indices = Array<Kind::kIndices>;
using Strided = Array<Kind::kStrided>;
using Contiguous = Array<Kind::kContiguous>;
using FloatsList = List<Kind::kFloatsList>;
using ContiguousList = List<Kind::kList>;

// The host applies it; the function sees only the common dtype.
struct ResultType {};

struct AnyDType {
  DType value;
};

// An integer for every spatial axis, or one for each.
struct PerAxis {
  Dims each;
  Index all;

  bool is_single() const { return each.values == nullptr; }
};

// Thrown to end a call that is only being described.
struct Described {};

struct Out {
  Host& host;

  // Comes before the first allocation of a function that may have more than one result.
  void expect(int results) const {
    if (host.results_to_describe) host.results_to_describe = max(results, 1);
  }

  // Memory for the next result.
  OPSMITH_SHARED void* allocate(Dims shape, DType dtype) const;
};

struct InPlaceOut : Out {};

struct Argument {
  const Value& value;
  const char* name;
  Host& host;

  bool is(Value::Type type) const { return value.type == type; }
  [[noreturn]] void reject(std::string_view wanted) const;
  [[noreturn]] void reject_choice(const std::string_view* choices, int count) const;
};

template <class T, class = void>
struct Unpacker;

struct PlainUnpacker {
  static constexpr Kind kKind = Kind::kPlain;
};

template <>
struct Unpacker<bool> : PlainUnpacker {
  static bool unpack(Argument a) {
    if (a.is(Value::Type::kBool)) return a.value.integer;
    if (a.is(Value::Type::kInt) && (a.value.integer & ~1) == 0) return a.value.integer;
    a.reject("True or False");
  }
};

template <>
struct Unpacker<Index> : PlainUnpacker {
  static Index unpack(Argument a) {
    if (!a.is(Value::Type::kInt)) a.reject("an integer");
    return a.value.integer;
  }
};

template <>
struct Unpacker<double> : PlainUnpacker {
  static double unpack(Argument a) {
    if (a.is(Value::Type::kFloat)) return a.value.real;
    if (!a.is(Value::Type::kInt)) a.reject("a number");
    return static_cast<double>(a.value.integer);
  }
};

template <>
struct Unpacker<std::string_view> : PlainUnpacker {
  static std::string_view unpack(Argument a) {
    if (!a.is(Value::Type::kText)) a.reject("a string");
    return a.value.text.view();
  }
};

template <>
struct Unpacker<PerAxis> : PlainUnpacker {
  static PerAxis unpack(Argument a) {
    if (a.is(Value::Type::kDims)) return {a.value.dims, 0};
    if (!a.is(Value::Type::kInt)) a.reject("an integer, or a tuple of one per spatial axis");
    return {{nullptr, 0}, a.value.integer};
  }
};

// An enum is passed by name. `choices(Enum)` lists the names in the enumerators' order.
template <class Enum>
struct Unpacker<Enum, std::enable_if_t<std::is_enum_v<Enum>>> : PlainUnpacker {
  [[gnu::always_inline]] static Enum unpack(Argument a) {
    static constexpr auto kChoices = choices(Enum{});
    if (!a.is(Value::Type::kText)) a.reject("a string");
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kChoices.size(); ++i) {
      if (kChoices[i] == a.value.text.view()) return static_cast<Enum>(i);
    }
    a.reject_choice(kChoices.data(), kChoices.size());
  }
};

template <Kind kArrayKind>
struct Unpacker<Array<kArrayKind>> {
  static constexpr Kind kKind = kArrayKind;
  static Array<kKind> unpack(Argument a) {
    if (!a.is(Value::Type::kTensor)) a.reject("an array");
    // Field by field: a wider load of what the host has just stored would stall.
    const Tensor& t = a.value.tensor;
    return {{t.memory, {t.shape.values, t.shape.count}, t.byte_strides, t.dtype}};
  }
};

template <Kind kListKind>
struct Unpacker<List<kListKind>> {
  static constexpr Kind kKind = kListKind;
  static List<kKind> unpack(Argument a) {
    if (!a.is(Value::Type::kTensors)) a.reject("a list of arrays");
    return {a.value.tensors};
  }
};

template <>
struct Unpacker<OpsmithHandle*> : PlainUnpacker {
  static OpsmithHandle* unpack(Argument a) {
    if (!a.is(Value::Type::kHandle)) a.reject("a handle");
    return a.value.handle;
  }
};

template <class T>
struct Unpacker<std::optional<T>> {
  static constexpr Kind kKind = Unpacker<T>::kKind;
  [[gnu::always_inline]] static std::optional<T> unpack(Argument a) {
    if (a.is(Value::Type::kNone)) return std::nullopt;
    return Unpacker<T>::unpack(a);
  }
};

template <>
struct Unpacker<ResultType> {
  static constexpr Kind kKind = Kind::kResultType;
  static ResultType unpack(Argument) { return {}; }
};

template <>
struct Unpacker<AnyDType> {
  static constexpr Kind kKind = Kind::kDType;
  static AnyDType unpack(Argument a) {
    const bool is_dtype = a.is(Value::Type::kInt) && a.value.integer >= 0 &&
                          a.value.integer <= static_cast<Index>(DType::kFloat64);
    if (!is_dtype) a.reject("a dtype");
    return {static_cast<DType>(a.value.integer)};
  }
};

template <>
struct Unpacker<Out> {
  static constexpr Kind kKind = Kind::kOut;
  static Out unpack(Argument a) { return {a.host}; }
};

template <>
struct Unpacker<InPlaceOut> {
  static constexpr Kind kKind = Kind::kInPlaceOut;
  static InPlaceOut unpack(Argument a) { return {{a.host}}; }
};

}  // namespace opsmith
