// Which dtype a call computes in, and which its results get. Every host follows these rules.
#pragma once

#include "ffi/handle.h"
#include "ffi/parameters.h"

namespace opsmith {

constexpr unsigned bit_of(DType dtype) { return 1u << static_cast<int>(dtype); }

class Promotion {
 public:
  void include(Kind kind, DType dtype) {
    if (kind == Kind::kIndices || kind == Kind::kStrided || kind == Kind::kContiguous) return;
    included_ |= bit_of(dtype);
  }

  // A prepared weight counts as the array that it stands for.
  void include(Kind kind, const Value& value) {
    if (value.type == Value::Type::kHandle && value.handle->stands_for) {
      include(kind, value.handle->stands_for->dtype);
    }
  }

  void request_result(DType dtype) { result_ = dtype; }

  // Called once, after those above and before those below.
  void settle() {
    // DType lists the floats last, narrowest first. Neither of the two 16-bit ones holds the other.
    constexpr unsigned kBothHalves = bit_of(DType::kFloat16) | bit_of(DType::kBFloat16);
    const bool is_double =
        included_ >= bit_of(DType::kFloat64) || included_ < bit_of(DType::kFloat16);
    const DType widest = is_double                               ? DType::kFloat64
                         : included_ >= kBothHalves              ? DType::kFloat32
                         : included_ >= bit_of(DType::kBFloat16) ? DType::kBFloat16
                                                                 : DType::kFloat16;
    if (!is_float(result_)) result_ = widest;
    common_ = is_double || result_ == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  }

  DType common() const { return common_; }

  DType passed_as(Kind kind, DType dtype) const {
    if (keeps_strides(kind) || kind == Kind::kContiguous ||
        (kind == Kind::kNumbers && !is_float(dtype))) {
      return dtype;
    }
    if (kind != Kind::kIndices) return common_;
    return is_float(dtype) ? DType::kFloat64 : dtype == DType::kUInt64 ? dtype : DType::kInt64;
  }

  DType delivered_as(DType dtype) const { return included_ && is_float(dtype) ? result_ : dtype; }

 private:
  unsigned included_ = 0;
  DType result_ = DType::kBool, common_ = DType::kBool;  // kBool stands for none yet.
};

}  // namespace opsmith
