#include <numeric>
#include <vector>

#include "ops/common/gradients.h"
#include "ops/common/room.h"
#include "ops/loss/kernels/loss.h"
#include "ops/loss/labels.h"

namespace opsmith {

enum class Reduction { kSum, kMean, kNone };

constexpr Choices<3> choices(Reduction) { return {"sum", "mean", "none"}; }

namespace {

// Returns the result's shape.
Dims check_shapes(const Tensor& data, const Tensor& label, Reduction reduction) {
  require(data.rank() > 0 && data.shape[data.rank() - 1] > 0,
          "data must have a last axis of at least one class, got shape ", data.shape);
  const Dims rows = data.shape.slice(0, data.rank() - 1);
  require(label.shape == rows, "label must hold a class for each row of data ", data.shape,
          ", in shape ", rows, ", got ", label.shape);
  return reduction == Reduction::kNone ? rows : rows.slice(0, 0);
}

// A checked copy, which no other thread can change.
class Labels {
 public:
  Labels(const Tensor& label, Index classes, std::optional<Index> ignore_index, Reduction reduction)
      : labels_(label.size() * sizeof(Index), "of labels") {
    Index counted = 0;
    with_indices(label, [&](const auto* given) {
      for (Index row = 0, rows = label.size(); row < rows; ++row) {
        const Index number = whole_number(given[row], "label");
        const bool counts = number != ignore_index;
        if (counts) check_class(number, classes);
        data()[row] = counts ? number : CrossEntropy<float>::kIgnored;
        counted += counts;
      }
    });
    divisor_ = reduction == Reduction::kMean ? counted : 1;
  }

  Index* data() const { return labels_.data<Index>(); }
  double divisor() const { return divisor_; }

 private:
  Buffer labels_;
  double divisor_;
};

// A block and its softmax fit the L1 cache. Short rows come in the runs that fill the vectors.
template <class T>
CrossEntropy<T> problem_of(const Tensor& data, const Labels& labels) {
  const Index classes = data.shape[data.rank() - 1];
  const Index block_rows = classes < 64 ? 64 * (64 / classes) : max(4096 / classes, 1);
  return {data.data<T>(), labels.data(), data.size() / classes, classes, block_rows};
}

template <class T>
void run(const Out& out, const CrossEntropy<T>& p) {
  const double cost = p.rows * (0.4 * sizeof(T) * p.classes + 4);
  const Index block_bytes = p.dx ? 0 : round_up(p.block_rows * p.classes * sizeof(T), 64);
  const FlushToZero flush(cost);
  solve_with_room(out, p, ceil_div(p.rows, p.block_rows), cost, kSoftmaxScratchBytes + block_bytes);
}

void cross_entropy(const Floats& data, const Indices& label, Reduction reduction,
                   std::optional<Index> ignore_index, Out out) {
  const Dims shape = check_shapes(data, label, reduction);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const result = allocate<T>(out, shape);
    const Labels labels(label, data.shape[data.rank() - 1], ignore_index, reduction);
    CrossEntropy<T> problem = problem_of<T>(data, labels);
    std::vector<double> totals(ceil_div(problem.rows, problem.block_rows));
    problem.totals = totals.data();
    if (reduction == Reduction::kNone) problem.losses = result;
    run(out, problem);
    if (reduction == Reduction::kNone) return;
    *result = std::accumulate(totals.begin(), totals.end(), 0.0) / labels.divisor();
  });
}

void cross_entropy_gradient(const Floats& data, const Indices& label, Reduction reduction,
                            std::optional<Index> ignore_index, const Floats& grad, Out out) {
  check_grad(grad, check_shapes(data, label, reduction));
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const dx = allocate<T>(out, data.shape);
    const Labels labels(label, data.shape[data.rank() - 1], ignore_index, reduction);
    CrossEntropy<T> problem = problem_of<T>(data, labels);
    problem.grad = grad.data<T>();
    problem.grad_step = reduction == Reduction::kNone;
    problem.divisor = labels.divisor();
    problem.dx = dx;
    run(out, problem);
  });
}

const Registration kLoss = register_function<cross_entropy>(
    "npx.softmax_cross_entropy", "data", "label", "reduction", "ignore_index", "out");
const Registration kGradient =
    register_function<cross_entropy_gradient>("npx.softmax_cross_entropy.gradient", "data", "label",
                                              "reduction", "ignore_index", "grad", "out");

}  // namespace
}  // namespace opsmith
