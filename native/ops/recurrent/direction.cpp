#include "ops/recurrent/direction.h"

#include "ops/matrix/blocking.h"

namespace opsmith {
namespace {

// The inputs' product takes about so many rows at once: enough to keep the threads busy between two
// meetings, and few enough that the sums are still in a cache when the steps read them.
constexpr Index kRowsTogether = 512;
// Blocks of so many sequences instead multiply their inputs step by step, and never meet.
constexpr Index kRowsFillingSteps = 16;
// Packing a weight takes about as long as so many rows take to read it.
constexpr Index kRowsWorthPacking = 4;

constexpr const char* kPurpose = "for the steps of a layer";

// What both passes make of a direction.
template <class T>
class Plan {
 public:
  Plan(const Direction<T>& direction, WeightUse use)
      : maker(isa, use), direction_(direction), shape_(direction.shape) {
    const Index size = shape_.size, rows = (is_gru(shape_.cell) ? 2 : gates_of(shape_.cell)) * size;
    gates_ = {direction.state_weight, {0, rows}, shape_.width};
    if (is_gru(shape_.cell)) second_ = {direction.state_weight, {rows, rows + size}, size};
    if (shape_.projects) second_ = {{direction.projection}, {0, shape_.width}, size};
  }

  // The values that `recurrence` needs room for.
  Index room() const { return maker.room_for(gates_) + maker.room_for(second_); }
  Index work_values() const { return 2 * shape_.batch * max(shape_.size, shape_.width); }

  // In cycles. Reading the weights takes as long as multiplying two rows by them.
  double cost_of(Index steps) const {
    const double products =
        kProductCost<T> * (gates_.count() + second_.count()) * (shape_.batch + 2);
    return steps * (products + 4.0 * shape_.batch * kept_width(shape_) + 100);
  }

  Index blocks() const {
    const Index threads = threads_for(cost_of(shape_.steps));
    return min(round_up(ceil_div(shape_.batch, kTallestBlock), threads), shape_.batch);
  }

  Recurrence<T> recurrence(const Out& out, T* room) const {
    const StepWeight<T> gates = maker.make(out, gates_, room);
    const StepWeight<T> second = maker.make(out, second_, room);
    return {shape_,  direction_.reverse, direction_.lengths, direction_.clip, gates, second,
            blocks()};
  }

  const Isa isa = active_isa;
  const PanelMaker<T> maker;

 private:
  const Direction<T>& direction_;
  const LayerShape& shape_;
  WeightRows<T> gates_, second_{};
};

template <class T>
void multiply_inputs(const Out& out, const Plan<T>& plan, InputProduct<T> p) {
  const double cost = p.weight.outputs * (kProductCost<T> * p.weight.depth + 0.1) * (p.rows + 2);
  p.blocks = ceil_div(p.rows, kTallestBlock);
  p.groups = ceil_div(p.weight.outputs, p.kOutputsTogether);
  solve_on(plan.isa, out, p, p.blocks * p.groups, cost);
}

}  // namespace

template <class T>
void run_forward(const Out& out, const Direction<T>& direction, const ForwardArrays<T>& arrays) {
  const LayerShape& shape = direction.shape;
  const Index batch = shape.batch, outputs = gates_of(shape.cell) * shape.size;
  if (shape.steps == 0 || batch == 0) return;
  const bool packs = shape.steps * batch >= kRowsWorthPacking;
  const Plan<T> plan(direction, packs ? WeightUse::kPacked : WeightUse::kInPlace);
  const WeightRows<T> input_rows{arrays.input_weight, {0, outputs}, arrays.features};
  const double input_cost = kProductCost<T> * input_rows.count() * batch;
  const bool is_ahead = batch < kRowsFillingSteps * plan.blocks();
  const Index together =
      is_ahead ? even_block(shape.steps, max(kRowsTogether / batch, 1)) : shape.steps;
  const Index panels = plan.maker.room_for(input_rows) + plan.room();
  const Index sum_values = (is_ahead ? together : 1) * batch * outputs;
  const Buffer memory((panels + sum_values + plan.work_values()) * sizeof(T), kPurpose);
  T *room = memory.data<T>(), *const sums = room + panels, *const work = sums + sum_values;
  const StepWeight<T> input_weight = plan.maker.make(out, input_rows, room);
  const Recurrence<T> layer = plan.recurrence(out, room);
  const T* const state_bias = arrays.bias + outputs;

  // Once for all, or the thread count would decide which products flush.
  const auto flush = FlushToZero::for_product<T>(plan.cost_of(shape.steps));
  for (Index done = 0; done < shape.steps; done += together) {
    if (done > 0) check_interrupt(out.host);
    const Index count = min(together, shape.steps - done);
    const Index first = direction.reverse ? shape.steps - done - count : done;
    const Range times{first, first + count};
    const T* const x = arrays.x + first * batch * arrays.features;
    const InputProduct<T> inputs{x, count * batch, input_weight, arrays.bias, sums};
    if (is_ahead) multiply_inputs(out, plan, inputs);
    const double cost = plan.cost_of(count) + !is_ahead * count * input_cost;
    const RecurrentSteps<T> steps{arrays.results, layer, times, inputs, is_ahead, state_bias, work};
    solve_on(plan.isa, out, steps, layer.blocks, cost);
  }
}

template <class T>
void run_backward(const Out& out, const Direction<T>& direction, const BackwardArrays<T>& arrays) {
  const LayerShape& shape = direction.shape;
  if (shape.steps == 0 || shape.batch == 0) return;
  const Plan<T> plan(direction, WeightUse::kTransposed);
  const Buffer memory((plan.room() + plan.work_values()) * sizeof(T), kPurpose);
  const Recurrence<T> layer = plan.recurrence(out, memory.data<T>());
  const RecurrentGradient<T> steps{arrays, layer, memory.data<T>() + plan.room()};
  const auto flush = FlushToZero::for_product<T>(plan.cost_of(shape.steps));
  solve_on(plan.isa, out, steps, layer.blocks, plan.cost_of(shape.steps));
}

template void run_forward(const Out&, const Direction<float>&, const ForwardArrays<float>&);
template void run_forward(const Out&, const Direction<double>&, const ForwardArrays<double>&);
template void run_backward(const Out&, const Direction<float>&, const BackwardArrays<float>&);
template void run_backward(const Out&, const Direction<double>&, const BackwardArrays<double>&);

}  // namespace opsmith
