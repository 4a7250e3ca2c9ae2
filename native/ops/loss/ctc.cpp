#include <vector>

#include "ops/common/gradients.h"
#include "ops/common/room.h"
#include "ops/loss/kernels/loss.h"
#include "ops/loss/labels.h"

namespace opsmith {

enum class BlankLabel { kFirst, kLast };

constexpr Choices<2> choices(BlankLabel) { return {"first", "last"}; }

namespace {

using Lengths = std::optional<Indices>;

// A call whose shapes are checked. Its labels and lengths are not read until it runs.
class Plan {
 public:
  Plan(const Tensor& data, const Tensor& label, const Lengths& data_lengths,
       const Lengths& label_lengths, BlankLabel blank_label)
      : data_(data), label_(label), data_lengths_(data_lengths), label_lengths_(label_lengths) {
    require(data.rank() == 3 && data.shape[2] > 0,
            "data must have shape (steps, batch, classes), with at least one class, got ",
            data.shape);
    require(label.rank() == 2 && label.shape[0] == data.shape[1],
            "label must have shape (batch, labels), with the batch of data ", data.shape, ", got ",
            label.shape);
    check_shape(data_lengths, "data_lengths");
    check_shape(label_lengths, "label_lengths");
    blank_ = blank_label == BlankLabel::kFirst ? 0 : data.shape[2] - 1;
    padding_ = blank_label == BlankLabel::kFirst ? 0 : -1;
  }

  Dims batch() const { return data_.shape.slice(1, 2); }

  template <class T>
  void run(const Out& out, T* losses, const T* grad, T* dx) const {
    const Index steps = data_.shape[0], count = data_.shape[1], classes = data_.shape[2];
    const Buffer labels(label_.size() * sizeof(Index), "of labels");
    std::vector<CtcSequence> sequences(count);
    double cost = 0, lattice_size = 0;
    for (Index number = 0; number < count; ++number) {
      const CtcSequence& sequence = sequences[number] =
          read_sequence(number, labels.data<Index>() + number * label_.shape[1]);
      const double row_size = ctc_row_size(sequence.length);
      const double rows = Ctc<T>::kLatticeRows + (dx ? 2.0 * sequence.steps : 0);
      lattice_size = std::max(lattice_size, rows * row_size);
      cost += steps * (0.4 * sizeof(T) * classes + 10 * row_size + 100);
    }
    if (count == 0) return;
    // Without steps, an array of no bytes may claim any number of classes.
    const Index used_classes = steps > 0 ? classes : 0;
    const double bytes =
        kSoftmaxScratchBytes + 256.0 + used_classes * sizeof(T) + lattice_size * sizeof(double);
    if (bytes > 0x1p50) fail(ErrorKind::kMemory, "no memory for ", bytes, " bytes of paths");
    const Ctc<T> problem{data_.data<T>(), sequences.data(), steps, count, used_classes,
                         blank_,          losses,           grad,  dx};
    const FlushToZero flush(cost);
    solve_with_room(out, problem, count, cost, round_up(static_cast<Index>(bytes), 64));
  }

 private:
  void check_shape(const Lengths& lengths, const char* name) const {
    if (!lengths) return;
    require(lengths->shape == batch(), name, " must have the batch's shape ", batch(), ", got ",
            lengths->shape);
  }

  static Index read_length(const Lengths& lengths, Index number, Index most, const char* name) {
    if (!lengths) return most;
    const Index length = whole_number_at(*lengths, number, name);
    require(length >= 0 && length <= most, name, " holds ", length, ", but must be from 0 to ",
            most);
    return length;
  }

  // Copies the labels, so that no other thread can change them once they are checked.
  CtcSequence read_sequence(Index number, Index* labels) const {
    const Index width = label_.shape[1];
    const Index most = read_length(label_lengths_, number, width, "label_lengths");
    Index length = 0;
    for (; length < most; ++length) {
      const Index label = whole_number_at(label_, number * width + length, "label");
      if (label == padding_ && !label_lengths_) break;
      check_class(label, data_.shape[2]);
      require(label != blank_, "label holds ", label, ", but that class is the blank; ",
              "blank_label says whether the first or the last is");
      labels[length] = label;
    }
    return {labels, length, read_length(data_lengths_, number, data_.shape[0], "data_lengths")};
  }

  const Tensor &data_, &label_;
  const Lengths &data_lengths_, &label_lengths_;
  Index blank_, padding_;
};

void ctc_loss(const Floats& data, const Indices& label, const Lengths& data_lengths,
              const Lengths& label_lengths, bool use_data_lengths, bool use_label_lengths,
              BlankLabel blank_label, Out out) {
  require(data_lengths || !use_data_lengths,
          "use_data_lengths is True, but there are no data_lengths");
  require(label_lengths || !use_label_lengths,
          "use_label_lengths is True, but there are no label_lengths; pass them by keyword");
  const Plan plan(data, label, data_lengths, label_lengths, blank_label);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    plan.run<T>(out, allocate<T>(out, plan.batch()), nullptr, nullptr);
  });
}

void ctc_gradient(const Floats& data, const Indices& label, const Lengths& data_lengths,
                  const Lengths& label_lengths, BlankLabel blank_label, const Floats& grad,
                  Out out) {
  const Plan plan(data, label, data_lengths, label_lengths, blank_label);
  check_grad(grad, plan.batch());
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    plan.run<T>(out, nullptr, grad.data<T>(), allocate<T>(out, data.shape));
  });
}

const Registration kLoss =
    register_function<ctc_loss>("npx.ctc_loss", "data", "label", "data_lengths", "label_lengths",
                                "use_data_lengths", "use_label_lengths", "blank_label", "out");
const Registration kGradient =
    register_function<ctc_gradient>("npx.ctc_loss.gradient", "data", "label", "data_lengths",
                                    "label_lengths", "blank_label", "grad", "out");

}  // namespace
}  // namespace opsmith
