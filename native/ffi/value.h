// What crosses the FFI: packed values, tensor views and the caller's services.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/index.h"

struct OpsmithHandle;

namespace opsmith {

inline constexpr int kMaxRank = 64;
inline constexpr int kMaxListLength = 1024;
inline constexpr int kMaxResults = 8;

enum class DType : std::uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

inline constexpr const char* kDTypeNames[] = {"bool",     "int8",    "int16",  "int32",  "int64",
                                              "uint8",    "uint16",  "uint32", "uint64", "float16",
                                              "bfloat16", "float32", "float64"};

constexpr bool is_float(DType dtype) { return dtype >= DType::kFloat16; }

constexpr Index item_size(DType dtype) {
  constexpr Index kSizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<int>(dtype)];
}

// A borrowed list of integers: a shape, or an option with an entry per axis.
struct Dims {
  const Index* values;
  int count;

  Index operator[](int i) const { return values[i]; }
  Dims slice(int begin, int end) const { return {values + begin, end - begin}; }

  Index product() const {
    Index result = 1;
    for (int i = 0; i < count; ++i) result *= values[i];
    return result;
  }

  bool operator==(Dims other) const {
    if (count != other.count) return false;
    for (int i = 0; i < count; ++i) {
      if (values[i] != other[i]) return false;
    }
    return true;
  }
  bool operator!=(Dims other) const { return !(*this == other); }
};

// A borrowed array: aligned, in native byte order, and C-contiguous unless its parameter says not.
struct Tensor {
  void* memory;  // Null if the call is only being described.
  Dims shape;
  const Index* byte_strides;  // Null means C-contiguous.
  DType dtype;

  int rank() const { return shape.count; }
  Index size() const { return shape.product(); }

  template <class T>
  const T* data() const {
    return static_cast<const T*>(memory);
  }
};

// A borrowed list of tensors.
struct Tensors {
  const Tensor* values;
  int count;

  const Tensor* begin() const { return values; }
  const Tensor* end() const { return values + count; }
};

struct Text {
  const char* chars;
  Index length;

  std::string_view view() const { return {chars, static_cast<std::size_t>(length)}; }
};

struct Value {
  // kForeign is anything that cannot be packed; `text` holds its type's name, for the error.
  enum class Type : std::uint8_t {
    kNone,
    kBool,
    kInt,
    kFloat,
    kText,
    kDims,
    kTensor,
    kTensors,
    kHandle,
    kForeign,
  };

  Type type;
  union {
    Index integer;
    double real;
    Text text;
    Dims dims;
    Tensor tensor;
    Tensors tensors;
    OpsmithHandle* handle;  // An argument borrows it, and a result owns a reference.
  };
};

// The caller's side of a call. It owns the results, which are the arrays allocated, in order.
class Host {
 public:
  // C-contiguous memory for the next result, or null if the host refuses or has none. It is
  // called at most kMaxResults times.
  virtual void* allocate(Dims shape, DType dtype) = 0;

  // The dtype that a result allocated with this one finally gets.
  virtual DType delivered_as(DType dtype) const = 0;

  // Bracket long work, during which the core calls only interrupted().
  virtual void begin_long_work() = 0;
  virtual void end_long_work() = 0;
  virtual bool interrupted() = 0;

  // To describe a call is to run its checks, and to stop it as it allocates its last result. The
  // tensors then have no memory, so an operator reads none before it has allocated every result.
  // This counts the results that are still to come, and is 0 in an ordinary call.
  int results_to_describe = 0;

 protected:
  ~Host() = default;
};

}  // namespace opsmith
