#include "c/dlpack.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "runtime/buffer.h"

namespace opsmith::c {
namespace {

constexpr int kCpu = 1, kPinnedHost = 3;
// DLPack's code for each DType.
constexpr std::uint8_t kCodes[] = {6, 0, 0, 0, 0, 1, 1, 1, 1, 2, 4, 2, 2};

// The tensor, its shape and strides, and its data, in one piece that the deleter frees.
struct Allocation {
  Allocation(int rank, Index bytes, const char* purpose)
      : head_bytes(round_up(2 * rank * sizeof(Index) + 1, 64)),
        // Saturated, as the size of the data may be the largest there is.
        memory(head_bytes + min(bytes, INTPTR_MAX / 2), purpose) {}

  Index head_bytes;
  Buffer memory;
  OpsmithOwnedTensor tensor;
};

}  // namespace

DType to_dtype(OpsmithDType given, const char* name) {
  for (std::size_t i = 0; i < std::size(kCodes); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (given.code == kCodes[i] && given.bits == 8 * item_size(dtype) && given.lanes == 1) {
      return dtype;
    }
  }
  fail(ErrorKind::kType, name, " has the dtype of code ", given.code, ", ", given.bits,
       " bits and ", given.lanes,
       " lanes, but only bool, integers, float16, bfloat16, float32 and float64 are supported");
}

DType named_dtype(std::string_view text, const char* name) {
  const auto found = std::find(std::begin(kDTypeNames), std::end(kDTypeNames), text);
  if (found != std::end(kDTypeNames)) return static_cast<DType>(found - kDTypeNames);
  fail(ErrorKind::kType, name, " must name a dtype, as 'float32' does, got '", text, "'");
}

Dims to_shape(const std::int64_t* sizes, int rank, const char* name) {
  require(rank >= 0 && rank <= kMaxRank, name, " must have 0 to ", kMaxRank, " axes, got ", rank);
  require(sizes || rank == 0, name, " has ", rank, " axes, but a null shape");
  const Dims shape{reinterpret_cast<const Index*>(sizes), rank};
  require(std::all_of(sizes, sizes + rank, [](Index size) { return size >= 0; }), name,
          " has a negative size in its shape ", shape);
  return shape;
}

View::View(const OpsmithTensor* given, const char* name) {
  require(given, name, " is a null tensor");
  if (const int device = given->device.device_type; device != kCpu && device != kPinnedHost) {
    fail(ErrorKind::kType, name, " is on a device of type ", device, "; copy it to the CPU first");
  }
  const Dims shape = to_shape(given->shape, given->ndim, name);
  const DType dtype = to_dtype(given->dtype, name);
  // Eight bytes an element, so that no cast's size overflows either.
  Index widest = 8, dense_stride = item_size(dtype);
  for (int i = shape.count - 1; i >= 0; --i) {
    Index& stride = byte_strides_[i] = dense_stride;
    Index reach;
    // The stride of an axis of one element is never used, and producers leave anything there.
    const bool overflows = __builtin_mul_overflow(widest, max(shape[i], 1), &widest) ||
                           (given->strides && shape[i] > 1 &&
                            (__builtin_mul_overflow(given->strides[i], item_size(dtype), &stride) ||
                             __builtin_mul_overflow(stride, shape[i], &reach) ||
                             __builtin_mul_overflow(reach, 2 * kMaxRank, &reach)));
    require(!overflows, name, " of shape ", shape, " is too large for any array");
    is_contiguous_ &= stride == dense_stride;
    dense_stride *= max(shape[i], 1);
  }
  require(given->data || shape.product() == 0, name, " has elements, but null data");
  // Empty tensors often come with null data, which the kernels are not written for.
  alignas(8) static char nothing[8];
  char* memory = given->data ? static_cast<char*>(given->data) + given->byte_offset : nothing;
  tensor_ = {memory, shape, byte_strides_, dtype};
}

bool View::is_aligned() const {
  return reinterpret_cast<Index>(tensor_.memory) % item_size(tensor_.dtype) == 0;
}

bool View::may_overlap_itself() const {
  if (is_contiguous_ || tensor_.size() == 0) return false;
  const Dims shape = tensor_.shape;
  // Each axis must step past all that the finer ones span, as after any slicing and transposing.
  for (int i = 0; i < shape.count; ++i) {
    Index span = item_size(tensor_.dtype);
    const Index step = std::abs(byte_strides_[i]);
    for (int j = 0; j < shape.count; ++j) {
      const Index other = std::abs(byte_strides_[j]);
      if (j != i && other <= step) span += other * (shape[j] - 1);
    }
    if (shape[i] > 1 && step < span) return true;
  }
  return false;
}

OpsmithTensor to_dlpack(const Tensor& tensor, std::int64_t* strides) {
  Index stride = 1;
  for (int i = tensor.rank() - 1; i >= 0; --i) {
    strides[i] = stride;
    stride *= max(tensor.shape[i], 1);
  }
  const OpsmithDType dtype{kCodes[static_cast<int>(tensor.dtype)],
                           static_cast<std::uint8_t>(8 * item_size(tensor.dtype)), 1};
  auto* shape = reinterpret_cast<std::int64_t*>(const_cast<Index*>(tensor.shape.values));
  return {tensor.memory, {kCpu, 0}, tensor.rank(), dtype, shape, strides, 0};
}

OwnedTensor make_tensor(Dims shape, DType dtype, const char* purpose) {
  auto* allocation = new Allocation(shape.count, shape.product() * item_size(dtype), purpose);
  Index* sizes = allocation->memory.data<Index>();
  std::copy_n(shape.values, shape.count, sizes);
  const Tensor tensor{
      allocation->memory.data() + allocation->head_bytes, {sizes, shape.count}, nullptr, dtype};
  allocation->tensor = {
      {1, 0},
      allocation,
      [](OpsmithOwnedTensor* self) { delete static_cast<Allocation*>(self->manager_ctx); },
      0,
      to_dlpack(tensor, reinterpret_cast<std::int64_t*>(sizes + shape.count))};
  return OwnedTensor(&allocation->tensor);
}

}  // namespace opsmith::c
