// A stack of layers, whose parameters are one vector: for each layer and direction the inputs'
// weight, the state's and any projection, and after all of those their two biases.
#include "ops/recurrent/checks.h"
#include "ops/recurrent/direction.h"

namespace opsmith {
namespace {

// The first of Cell's enumerators.
enum class Mode { kLstm, kGru, kRelu, kTanh };

constexpr Choices<4> choices(Mode) { return {"lstm", "gru", "rnn_relu", "rnn_tanh"}; }

struct Stack {
  LayerShape shape;
  Index features, layers, directions;

  // Those of one direction, as a double because absurd sizes would overflow.
  double weight_count(Index inputs) const {
    const double gates = 1.0 * gates_of(shape.cell) * shape.size;
    return gates * inputs + gates * shape.width + 1.0 * shape.projects * shape.width * shape.size;
  }
  double bias_count() const {
    return 2.0 * gates_of(shape.cell) * shape.size * layers * directions;
  }
  double parameter_count() const {
    const double above = (layers - 1) * weight_count(directions * shape.width);
    return directions * (weight_count(features) + above) + bias_count();
  }
};

Stack checked_stack(const Tensor& data, const Tensor& state,
                    const std::optional<Floats>& state_cell, Cell cell,
                    std::optional<Index> state_size, std::optional<Index> num_layers,
                    Index directions, std::optional<Index> projection_size) {
  check_sequences(data, "data");
  require(state.rank() == 3, "state must have shape (layers * directions, batch, width), got ",
          state.shape);
  const bool is_lstm = cell == Cell::kLstm;
  require(state_cell || !is_lstm, "mode 'lstm' needs state_cell, got None");
  require(!state_cell || is_lstm, "state_cell goes only with mode 'lstm'");
  require(!projection_size || is_lstm, "projection_size goes only with mode 'lstm'");
  const bool has_size = projection_size && state_cell->rank() == 3;
  const Index size = state_size.value_or((has_size ? state_cell->shape : state.shape)[2]);
  const Index width = projection_size.value_or(size);
  const Index layers = num_layers.value_or(max(state.shape[0] / directions, 1));
  const auto check_count = [](const char* name, Index count) {
    constexpr Index kLargest = Index{1} << 40;
    require(count >= 1 && count <= kLargest, name, " must be from 1 to 2^40, got ", count);
  };
  check_count("state_size", size);
  check_count("projection_size", width);
  check_count("num_layers", layers);
  const Index batch = data.shape[1];
  check_shape(state, "state", {layers * directions, batch, width});
  if (is_lstm) check_shape(*state_cell, "state_cell", {layers * directions, batch, size});
  const LayerShape shape{cell, data.shape[0], batch, size, width, projection_size.has_value()};
  return {shape, data.shape[2], layers, directions};
}

template <class T>
void run_stack(const Out& out, const Stack& stack, const T* x, const Tensor& parameters,
               const Index* lengths, CellClip clip, T* states, T* cells, T* y) {
  const LayerShape& shape = stack.shape;
  const Index outputs = gates_of(shape.cell) * shape.size,
              y_stride = stack.directions * shape.width;
  const Index y_values = shape.steps * shape.batch * y_stride;
  if (y_values == 0) return;
  const Buffer between(min(stack.layers - 1, 2) * y_values * sizeof(T), "for a layer's result");
  const T* weights = parameters.data<T>();
  const T* bias = weights + parameters.size() - static_cast<Index>(stack.bias_count());
  for (Index layer = 0, features = stack.features; layer < stack.layers; ++layer) {
    if (layer % 16 == 15) check_interrupt(out.host);
    T* const result = layer + 1 == stack.layers ? y : between.data<T>() + layer % 2 * y_values;
    for (Index side = 0; side < stack.directions; ++side) {
      const T* const state_weight = weights + outputs * features;
      const T* const projection = state_weight + outputs * shape.width;
      const StepResults<T> results{states, cells, result + side * shape.width, y_stride};
      run_forward<T>(out, {shape, side == 1, lengths, clip, {state_weight}, projection},
                     {x, features, {weights}, bias, results});
      weights += static_cast<Index>(stack.weight_count(features));
      bias += 2 * outputs;
      states += shape.batch * shape.width;
      if (cells) cells += shape.batch * shape.size;
    }
    x = result;
    features = y_stride;
  }
}

void rnn(const Floats& data, const Floats& parameters, const Floats& state,
         const std::optional<Floats>& state_cell, const std::optional<Indices>& sequence_length,
         Mode mode, std::optional<Index> state_size, std::optional<Index> num_layers,
         bool bidirectional, bool state_outputs, double p, std::optional<bool> use_sequence_length,
         std::optional<Index> projection_size, std::optional<double> clip_min,
         std::optional<double> clip_max, std::optional<bool> clip_nan, Out out) {
  const Cell cell = static_cast<Cell>(mode);
  const Stack stack = checked_stack(data, state, state_cell, cell, state_size, num_layers,
                                    1 + bidirectional, projection_size);
  const LayerShape& shape = stack.shape;
  const double count = stack.parameter_count();
  require(count < 0x1p53, "state_size ", shape.size,
          " needs more parameters than an array can hold");
  require(parameters.rank() == 1 && parameters.size() == count, "parameters must have shape (",
          static_cast<Index>(count), ",) for data of shape ", data.shape, " and state of shape ",
          state.shape, ", got ", parameters.shape);
  require(p >= 0 && p <= 1, "p must be from 0 to 1, got ", p);
  require(sequence_length || !use_sequence_length.value_or(false),
          "use_sequence_length is True, but there is no sequence_length");
  const auto lengths = use_sequence_length.value_or(true) ? sequence_length : std::nullopt;
  if (lengths) check_shape(*lengths, "sequence_length", {shape.batch});
  const CellClip clip = checked_clip(cell, clip_min, clip_max, clip_nan);

  out.expect(1 + state_outputs * (state_cell ? 2 : 1));
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const y = allocate<T>(
        out, Shape().add(shape.steps).add(shape.batch).add(stack.directions * shape.width));
    T* states = state_outputs ? allocate<T>(out, state.shape) : nullptr;
    T* cells = state_outputs && state_cell ? allocate<T>(out, state_cell->shape) : nullptr;
    const Index cell_values = state_cell ? state_cell->size() : 0;
    const Buffer unseen(!state_outputs * (state.size() + cell_values) * sizeof(T),
                        "for the states");
    if (!state_outputs) {
      states = unseen.data<T>();
      cells = state_cell ? states + state.size() : nullptr;
    }
    const SequenceLengths checked(lengths, "sequence_length", shape.steps);
    start_state(states, state, state.size());
    start_state(cells, state_cell, cell_values);
    run_stack(out, stack, data.data<T>(), parameters, checked.data(), clip, states, cells, y);
  });
}

const Registration kRnn = register_function<rnn>(
    "npx.rnn", "data", "parameters", "state", "state_cell", "sequence_length", "mode", "state_size",
    "num_layers", "bidirectional", "state_outputs", "p", "use_sequence_length", "projection_size",
    "lstm_state_clip_min", "lstm_state_clip_max", "lstm_state_clip_nan", "out");

}  // namespace
}  // namespace opsmith
