// DLPack tensors to the core's views, and back.
#pragma once

#include "ffi/error.h"
#include "opsmith.h"

namespace opsmith::c {

// `name` is what an error is about.
DType to_dtype(OpsmithDType dtype, const char* name);
DType named_dtype(std::string_view text, const char* name);
Dims to_shape(const std::int64_t* sizes, int rank, const char* name);

// A checked tensor, whose layout and alignment may be any.
class View {
 public:
  View(const OpsmithTensor* given, const char* name);
  View(const View&) = delete;
  View& operator=(const View&) = delete;

  const Tensor& tensor() const { return tensor_; }
  bool is_aligned() const;
  bool is_clean() const { return is_contiguous_ && is_aligned(); }
  bool may_overlap_itself() const;

 private:
  Tensor tensor_;
  Index byte_strides_[kMaxRank];
  bool is_contiguous_ = true;
};

// Lends a contiguous tensor. `strides` has room for its rank.
OpsmithTensor to_dlpack(const Tensor& tensor, std::int64_t* strides);

struct Delete {
  void operator()(OpsmithOwnedTensor* tensor) const { tensor->deleter(tensor); }
};
using OwnedTensor = std::unique_ptr<OpsmithOwnedTensor, Delete>;

// Contiguous and uninitialised.
OwnedTensor make_tensor(Dims shape, DType dtype, const char* purpose);

}  // namespace opsmith::c
