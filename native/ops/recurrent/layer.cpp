// One direction of one layer with separate weights, for models and for gradients.
#include "ops/recurrent/checks.h"
#include "ops/recurrent/direction.h"

namespace opsmith {
namespace {

using Optional = std::optional<Floats>;

template <class T>
const T* values_of(const Optional& array) {
  return array ? array->data<T>() : nullptr;
}

LayerShape checked_shape(Cell cell, const Tensor& sequences, const Tensor& state_weight,
                         const Optional& projection, const std::optional<Indices>& lengths) {
  const Index gates = gates_of(cell);
  require(state_weight.rank() == 2 && state_weight.size() > 0 && state_weight.shape[0] % gates == 0,
          "state_weight must have shape (", gates, " * size, width) and some elements, got ",
          state_weight.shape);
  const Index size = state_weight.shape[0] / gates,
              width = projection ? state_weight.shape[1] : size;
  check_shape(state_weight, "state_weight", {gates * size, width});
  require(!projection || cell == Cell::kLstm, "projection needs the cell 'lstm'");
  if (projection) check_shape(*projection, "projection", {width, size});
  if (lengths) check_shape(*lengths, "lengths", {sequences.shape[1]});
  return {cell, sequences.shape[0], sequences.shape[1], size, width, projection.has_value()};
}

void check_states(const LayerShape& shape, const Optional& hidden, const Optional& memory) {
  if (hidden) check_shape(*hidden, "hidden", {1, shape.batch, shape.width});
  require(!memory || shape.cell == Cell::kLstm, "memory needs the cell 'lstm'");
  if (memory) check_shape(*memory, "memory", {1, shape.batch, shape.size});
}

// The states that a pass leaves, as its next results.
template <class T>
struct States {
  const LayerShape& shape;
  T *hidden, *memory;

  States(const Out& out, const LayerShape& shape)
      : shape(shape),
        hidden(allocate<T>(out, Shape().add(1).add(shape.batch).add(shape.width))),
        memory(shape.cell == Cell::kLstm
                   ? allocate<T>(out, Shape().add(1).add(shape.batch).add(shape.size))
                   : nullptr) {}

  void start(const Optional& first_hidden, const Optional& first_memory) const {
    start_state(hidden, first_hidden, shape.batch * shape.width);
    if (memory) start_state(memory, first_memory, shape.batch * shape.size);
  }
};

template <class T>
T* allocate_steps(const Out& out, const LayerShape& shape, Index width) {
  return allocate<T>(out, Shape().add(shape.steps).add(shape.batch).add(width));
}

// Steps past a sequence's end write nothing there.
template <class T>
void clear_steps(T* values, const LayerShape& shape, Index width, const Index* lengths) {
  for (Index row = 0; lengths && row < shape.batch; ++row) {
    for (Index time = lengths[row]; time < shape.steps; ++time) {
      std::fill_n(values + (time * shape.batch + row) * width, width, T{});
    }
  }
}

// Returns y, the last hidden state, an LSTM's last memory, and with `keep` what `gradient` needs.
void layer(const Floats& data, const OrWeight<Floats>& input_weight,
           const OrWeight<Floats>& state_weight, const Floats& bias, const Optional& hidden,
           const Optional& memory, const std::optional<Indices>& lengths, Cell cell, bool reverse,
           Out out, const Optional& projection, std::optional<double> clip_min,
           std::optional<double> clip_max, std::optional<bool> clip_nan, std::optional<bool> keep) {
  check_sequences(data, "data");
  const LayerShape shape = checked_shape(cell, data, state_weight, projection, lengths);
  const Index outputs = state_weight.shape[0], features = data.shape[2];
  check_shape(input_weight, "input_weight", {outputs, features});
  check_shape(bias, "bias", {2 * outputs});
  check_states(shape, hidden, memory);
  const CellClip clip = checked_clip(cell, clip_min, clip_max, clip_nan);
  const bool keeps = keep.value_or(false);

  out.expect(2 + (cell == Cell::kLstm) + 2 * keeps);
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const y = allocate_steps<T>(out, shape, shape.width);
    const States<T> states(out, shape);
    T* const kept = keeps ? allocate_steps<T>(out, shape, kept_width(shape)) : nullptr;
    T* const old_states = keeps ? allocate_steps<T>(out, shape, shape.width) : nullptr;
    const SequenceLengths checked(lengths, "lengths", shape.steps);
    states.start(hidden, memory);
    if (keeps) {
      clear_steps(kept, shape, kept_width(shape), checked.data());
      clear_steps(old_states, shape, shape.width, checked.data());
    }
    const LayerWeight<T> of_inputs{input_weight.data<T>(), input_weight.prepared};
    const LayerWeight<T> of_state{state_weight.data<T>(), state_weight.prepared};
    const StepResults<T> results{states.hidden, states.memory, y, shape.width, kept, old_states};
    run_forward<T>(out, {shape, reverse, checked.data(), clip, of_state, values_of<T>(projection)},
                   {data.data<T>(), features, of_inputs, bias.data<T>(), results});
  });
}

// From the gradients of y and of the last states, to those of the sums and of the first states.
void gradient(const Floats& grad, const Optional& hidden, const Optional& memory,
              const Floats& kept, const Floats& old_states, const Floats& state_weight,
              const Optional& projection, const std::optional<Indices>& lengths, Cell cell,
              bool reverse, std::optional<double> clip_min, std::optional<double> clip_max,
              std::optional<bool> clip_nan, Out out) {
  check_sequences(grad, "grad");
  require(cell != Cell::kGruResetFirst, "the cell 'gru_reset_first' has no gradient");
  const LayerShape shape = checked_shape(cell, grad, state_weight, projection, lengths);
  check_shape(grad, "grad", {shape.steps, shape.batch, shape.width});
  check_shape(kept, "kept", {shape.steps, shape.batch, kept_width(shape)});
  check_shape(old_states, "old_states", {shape.steps, shape.batch, shape.width});
  check_states(shape, hidden, memory);
  const CellClip clip = checked_clip(cell, clip_min, clip_max, clip_nan);

  out.expect(2 + (cell == Cell::kLstm));
  with_float_type(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const of_sums = allocate_steps<T>(out, shape, sums_gradient_width(shape));
    const States<T> states(out, shape);
    const SequenceLengths checked(lengths, "lengths", shape.steps);
    states.start(hidden, memory);
    clear_steps(of_sums, shape, sums_gradient_width(shape), checked.data());
    const LayerWeight<T> weight{state_weight.data<T>()};
    const BackwardArrays<T> arrays{kept.data<T>(), old_states.data<T>(), grad.data<T>(),
                                   of_sums,        states.hidden,        states.memory};
    run_backward<T>(out, {shape, reverse, checked.data(), clip, weight, values_of<T>(projection)},
                    arrays);
  });
}

const Registration kLayer = register_function<layer>(
    "npx.rnn.layer", "data", "input_weight", "state_weight", "bias", "hidden", "memory", "lengths",
    "cell", "reverse", "out", "projection", "lstm_state_clip_min", "lstm_state_clip_max",
    "lstm_state_clip_nan", "keep");
const Registration kGradient = register_function<gradient>(
    "npx.rnn.gradient", "grad", "hidden", "memory", "kept", "old_states", "state_weight",
    "projection", "lengths", "cell", "reverse", "lstm_state_clip_min", "lstm_state_clip_max",
    "lstm_state_clip_nan", "out");

}  // namespace
}  // namespace opsmith
