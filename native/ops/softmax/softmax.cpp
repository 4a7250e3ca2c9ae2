#include "ops/softmax/kernels/softmax.h"

#include <limits>
#include <vector>

#include "ops/common/broadcast.h"
#include "ops/common/gradients.h"

namespace opsmith {

constexpr Choices<3> choices(Slabs) { return {"as_they_lie", "transposed", "folded"}; }

namespace {

// The kernels read int64, in which the largest uint64 values would be negative.
const std::int64_t* signed_lengths(const Indices& length, std::vector<std::int64_t>& storage) {
  if (length.dtype != DType::kUInt64) return length.data<std::int64_t>();
  constexpr std::uint64_t kLargest = std::numeric_limits<std::int64_t>::max();
  storage.resize(length.size());
  std::transform(length.data<std::uint64_t>(), length.data<std::uint64_t>() + storage.size(),
                 storage.begin(), [&](std::uint64_t value) { return std::min(value, kLargest); });
  return storage.data();
}

const Registration kMethods = register_methods<Slabs>("softmax");

[[gnu::always_inline]] inline Slabs choose_slabs(const SoftmaxRows& p, bool is_gradient) {
  const auto can_compute = [&](Slabs slabs) {
    if (slabs == Slabs::kAsTheyLie) return true;
    if (p.inner > p.kNarrow || p.mask || p.lengths) return false;
    // The forward kernel gathers short contiguous rows by itself.
    return slabs == Slabs::kFolded ? p.inner > 1
                                   : (p.inner > 1 || is_gradient) && p.count * p.inner <= 4096;
  };
  return choose_method<Slabs>(can_compute, [&] {
    if (p.count >= 128) return can_compute(Slabs::kFolded) ? Slabs::kFolded : Slabs::kAsTheyLie;
    // Beyond these, partial vectors cost less than two transpositions.
    const bool is_short = p.inner == 1 ? p.count <= 12 : p.inner < 28 && p.inner != 16;
    const bool transposes = p.outer >= 8 && is_short && can_compute(Slabs::kTransposed);
    return transposes ? Slabs::kTransposed : Slabs::kAsTheyLie;
  });
}

// The checked description of a call's rows, and what it points to.
class Plan {
 public:
  [[gnu::always_inline]] Plan(const Tensor& data, std::optional<Index> axis,
                              std::optional<double> temperature, bool logarithm)
      : data_(data),
        shape_(data.rank() ? data.shape : Dims{&kOne, 1}),
        axis_(checked_axis(axis.value_or(-1), shape_.count, "data", data.shape)) {
    const AroundAxis view(shape_, axis_);
    rows_ = {view.outer, view.count, view.inner, nullptr, nullptr, temperature.value_or(1),
             logarithm};
  }

  void use_lengths(const Indices& length) {
    require(is_reduced(length.shape, shape_, axis_), "length must have the shape of data ",
            data_.shape, " without axis ", axis_, ", got ", length.shape);
    if (is_float(length.dtype) && length.size()) {
      fail(ErrorKind::kType, "length must hold integers, got floats");
    }
    length_ = &length;
  }

  void use_mask(const Contiguous& mask) {
    // Numbers could as well be an additive mask, in which 0 keeps.
    if (mask.dtype != DType::kBool && mask.size()) {
      fail(ErrorKind::kType, "mask must hold bools, got ", mask.dtype,
           "; pass a comparison that is True where data is kept, such as mask == 1");
    }
    Shape padded;
    for (int i = mask.rank(); i < data_.rank(); ++i) padded.add(1);
    padded.add(mask.shape);
    require(broadcasts(padded, data_.shape), "mask must broadcast to the shape of data ",
            data_.shape, ", got ", mask.shape);
    mask_.flags = mask.data<std::uint8_t>();
    mask_.stride = list_broadcast_rows(padded, data_.shape, axis_, mask_.rows);
    rows_.mask = &mask_;
  }

  [[gnu::always_inline]] void normalize(const Out& out) const {
    with_float_type(data_.dtype, [&](auto zero) {
      using T = decltype(zero);
      run<false>(out, Softmax<T>{rows_, data_.data<T>(), allocate<T>(out, data_.shape)},
                 0.4 * sizeof(T));
    });
  }

  // Here the plan's data is the result of the forward pass.
  void differentiate(const Tensor& grad, const Out& out) const {
    check_grad(grad, data_.shape);
    with_float_type(data_.dtype, [&](auto zero) {
      using T = decltype(zero);
      T* dx = allocate<T>(out, data_.shape);
      run<true>(out, SoftmaxGradient<T>{rows_, data_.data<T>(), grad.data<T>(), dx},
                0.2 * sizeof(T));
    });
  }

 private:
  static constexpr Index kOne = 1;

  template <bool kIsGradient, class Problem>
  void run(const Out& out, Problem p, double element_cost) const {
    if (p.count == 0 || p.inner == 0) return;
    std::vector<std::int64_t> lengths;
    if (length_) p.lengths = signed_lengths(*length_, lengths);
    const Index rows = p.outer * p.inner;
    const double cost = element_cost * rows * p.count;
    p.slabs = running(choose_slabs(p, kIsGradient));
    const FlushToZero flush(cost);
    if (p.slabs == Slabs::kFolded) return solve(out, p, rows, cost, p.inner);
    if (p.slabs == Slabs::kTransposed) {
      return solve(out, p, rows, cost, p.inner > 2 ? 16 * p.inner : p.kTogether);
    }
    p.inner > 1 || p.count < 64 ? solve(out, p, rows, cost, p.kTogether)
                                : solve(out, p, rows, cost);
  }

  const Tensor& data_;
  const Dims shape_;
  const int axis_;
  SoftmaxRows rows_;
  const Indices* length_ = nullptr;
  SoftmaxMask mask_;
};

template <bool kLog>
void softmax(const Floats& data, std::optional<Index> axis, const std::optional<Indices>& length,
             std::optional<double> temperature, bool use_length, ResultType, InPlaceOut out) {
  Plan plan(data, axis, temperature, kLog);
  require(length || !use_length, "use_length is True, but there is no length");
  if (length) plan.use_lengths(*length);
  plan.normalize(out);
}

template <bool kLog>
void masked_softmax(const Floats& data, const Contiguous& mask, std::optional<Index> axis,
                    std::optional<double> temperature, InPlaceOut out) {
  Plan plan(data, axis, temperature, kLog);
  plan.use_mask(mask);
  plan.normalize(out);
}

void softmax_gradient(const Floats& result, const Floats& grad, std::optional<Index> axis,
                      const std::optional<Indices>& length, const std::optional<Contiguous>& mask,
                      std::optional<double> temperature, bool logarithm, InPlaceOut out) {
  Plan plan(result, axis, temperature, logarithm);
  require(!length || !mask, "length and mask cannot both be given");
  if (length) plan.use_lengths(*length);
  if (mask) plan.use_mask(*mask);
  plan.differentiate(grad, out);
}

template <bool kLog>
Registration register_softmax(const char* name) {
  return register_function<softmax<kLog>>(name, "data", "axis", "length", "temperature",
                                          "use_length", "dtype", "out");
}

template <bool kLog>
Registration register_masked(const char* name) {
  return register_function<masked_softmax<kLog>>(name, "data", "mask", "axis", "temperature",
                                                 "out");
}

const Registration kSoftmax = register_softmax<false>("npx.softmax");
const Registration kLogSoftmax = register_softmax<true>("npx.log_softmax");
const Registration kMasked = register_masked<false>("npx.masked_softmax");
const Registration kMaskedLog = register_masked<true>("npx.masked_log_softmax");
const Registration kGradient =
    register_function<softmax_gradient>("npx.softmax.gradient", "result", "grad", "axis", "length",
                                        "mask", "temperature", "logarithm", "out");

}  // namespace
}  // namespace opsmith
