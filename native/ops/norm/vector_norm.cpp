// A norm is the norm of its parts' norms. So each pass shortens one run of neighbouring axes by a
// fixed factor, which keeps the sums short, and the same at every thread count.
#include "ops/norm/kernels/vector_norm.h"

#include "ops/common/operator.h"
#include "runtime/buffer.h"

namespace opsmith {

// Empty for all the axes.
struct AxisList : Dims {};

template <>
struct Unpacker<AxisList> : PlainUnpacker {
  static AxisList unpack(Argument a) {
    if (a.is(Value::Type::kNone)) return {{nullptr, 0}};
    if (a.is(Value::Type::kDims)) return {a.value.dims};
    if (!a.is(Value::Type::kInt)) a.reject("an integer, a tuple of integers or None");
    return {{&a.value.integer, 1}};
  }
};

namespace {

// The norms so far, which at first are the data itself.
class PartialNorms {
 public:
  PartialNorms(const Tensor& data, bool is_euclidean, const Out& out)
      : data_(data), is_euclidean_(is_euclidean), out_(out) {}

  // Reduces the middle axis of (outer, count, inner).
  void reduce(Index outer, Index count, Index inner) {
    do {
      if (norms_) {
        count = shorten(norms_, outer, count, inner);
      } else {
        with_float_type(data_.dtype, [&](auto zero) {
          count = shorten(data_.data<decltype(zero)>(), outer, count, inner);
        });
      }
    } while (count > 1);
  }

  // Null before the first reduction.
  const double* norms() const { return norms_; }

 private:
  // Returns the new count.
  template <class T>
  Index shorten(const T* x, Index outer, Index count, Index inner) {
    const Index length = inner == 1 ? 1024 : 32, slices = ceil_div(count, length);
    const Index strips = ceil_div(inner, SliceNorms<T>::kStripWidth);
    const Index units = outer * slices * strips;
    Buffer& target = buffers_[passes_++ % 2].emplace(outer * slices * inner * sizeof(double),
                                                     "of partial norms");
    norms_ = target.data<double>();
    solve(out_, SliceNorms<T>{x, norms_, count, inner, length, slices, strips, is_euclidean_},
          units, 0.3 * outer * count * inner + 20.0 * units);
    return slices;
  }

  const Tensor& data_;
  const bool is_euclidean_;
  const Out& out_;
  std::optional<Buffer> buffers_[2];
  int passes_ = 0;
  double* norms_ = nullptr;
};

void norm(const Floats& data, Index ord, AxisList axis, ResultType, bool keepdims, Out out) {
  require(ord == 1 || ord == 2, "ord must be 1 or 2, got ", ord);
  const int rank = data.rank();
  bool is_summed[kMaxRank];
  std::fill_n(is_summed, rank, axis.count == 0);
  for (int i = 0; i < axis.count; ++i) {
    bool& is_named = is_summed[checked_axis(axis[i], rank, "data", data.shape)];
    require(!is_named, "axis must name each axis once, got ", static_cast<Dims>(axis));
    is_named = true;
  }
  Shape shape;
  for (int i = 0; i < rank; ++i) {
    if (keepdims || !is_summed[i]) shape.add(is_summed[i] ? 1 : data.shape[i]);
  }
  if (!keepdims && Dims(shape).count == 0) shape.add(1);  // As in MXNet.
  if (data.size() == 0) return void(allocate_zeros(out, shape, data.dtype));
  void* const result = out.allocate(shape, data.dtype);

  PartialNorms partial(data, ord == 2, out);
  Index outer = data.size(), count = 1, inner = 1;
  for (int i = rank - 1; i >= 0; --i) {
    if (!is_summed[i] && count > 1 && data.shape[i] > 1) {
      partial.reduce(outer, count, inner);
      count = 1;
    }
    (is_summed[i] ? count : inner) *= data.shape[i];
    outer /= data.shape[i];
  }
  if (count > 1 || !partial.norms()) partial.reduce(1, count, inner);
  with_float_type(data.dtype, [&](auto zero) {
    std::copy_n(partial.norms(), inner, static_cast<decltype(zero)*>(result));
  });
}

const Registration kNorm =
    register_function<norm>("npx.norm", "data", "ord", "axis", "out_dtype", "keepdims", "out");

}  // namespace
}  // namespace opsmith
