// Which dtype a call computes in, and which its results get. Every host follows these rules.
#pragma once

#include <algorithm>

#include "ffi/parameters.h"

namespace opsmith {

class Promotion {
 public:
  void include(Kind kind, DType dtype) {
    if (kind == Kind::kIndices || kind == Kind::kStrided || kind == Kind::kContiguous) return;
    promotes_ = true;
    // Neither of the two 16-bit floats holds the other.
    const bool are_both_halves = is_float(widest_) && is_float(dtype) && widest_ != dtype &&
                                 item_size(widest_) == item_size(dtype);
    widest_ = are_both_halves ? DType::kFloat32 : std::max(widest_, dtype);
  }

  void request_result(DType dtype) { result_ = dtype; }

  // Called once, after the two above and before the two below.
  void settle() {
    if (!is_float(widest_)) widest_ = DType::kFloat64;
    if (!is_float(result_)) result_ = widest_;
    common_ = std::max({widest_, result_, DType::kFloat32});
  }

  DType passed_as(Kind kind, DType dtype) const {
    if (kind == Kind::kStrided || kind == Kind::kContiguous ||
        (kind == Kind::kNumbers && !is_float(dtype))) {
      return dtype;
    }
    if (kind != Kind::kIndices) return common_;
    return is_float(dtype) ? DType::kFloat64 : dtype == DType::kUInt64 ? dtype : DType::kInt64;
  }

  DType delivered_as(DType dtype) const { return promotes_ && is_float(dtype) ? result_ : dtype; }

 private:
  bool promotes_ = false;
  // kBool stands for "no float yet": DType lists the floats last, narrowest first.
  DType widest_ = DType::kBool, result_ = DType::kBool, common_ = DType::kBool;
};

}  // namespace opsmith
