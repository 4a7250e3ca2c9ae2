// The steps of one direction of a recurrent layer. No sequence depends on another, so a unit is a
// block of them, which one thread takes through the steps without waiting for any other.
#pragma once

#include "runtime/index.h"

namespace opsmith {

// An LSTM's gates lie in the order input, forget, candidate, output, and a GRU's in the order
// reset, update, candidate. kGru resets the state's product, and kGruResetFirst the state itself.
enum class Cell { kLstm, kGru, kRelu, kTanh, kGruResetFirst };

static constexpr bool is_gru(Cell cell) {
  return cell == Cell::kGru || cell == Cell::kGruResetFirst;
}
static constexpr Index gates_of(Cell cell) {
  return cell == Cell::kLstm ? 4 : is_gru(cell) ? 3 : 1;
}

// A matrix of (outputs, depth). Packed, it is cut into panels of a register tile's width, and each
// holds its outputs' values for one step of the depth, then for the next.
template <class T>
struct StepWeight {
  const T* values;
  Index outputs, depth;
  bool is_packed;
};

// From values in C order: of (outputs, depth), or of (depth, outputs). A unit is a panel.
template <class T>
struct StepPacking {
  StepWeight<T> plain;
  bool is_transposed;
  T* panels;
};

// A block of so many rows stays in the L2 cache while a weight passes.
inline constexpr Index kTallestBlock = 120;

// sums = x weight^T + bias. Units are (block of rows, group of outputs).
template <class T>
struct InputProduct {
  static constexpr Index kOutputsTogether = 128;

  const T* x;
  Index rows;
  StepWeight<T> weight;
  const T* bias;
  T* sums;
  Index blocks = 0, groups = 0;
};

// The bounds of an LSTM's cell, and what a NaN becomes there.
struct CellClip {
  double low, high, of_nan;
};

struct LayerShape {
  Cell cell;
  Index steps, batch;
  Index size;   // Of a gate, and of an LSTM's cell.
  Index width;  // Of the state, which is `size` unless it is projected.
  bool projects;
};

// What a step keeps for the gradient, in runs of `size` values: its gates once activated, and then
// a GRU's product of the state for its candidate, or an LSTM's old cell and unprojected state.
static constexpr Index kept_width(const LayerShape& shape) {
  const bool is_gated = gates_of(shape.cell) > 1;
  return (gates_of(shape.cell) + is_gated + shape.projects) * shape.size;
}

// The gradients of a step's sums, and then that of a GRU's product for its candidate, or that of a
// projected state.
static constexpr Index sums_gradient_width(const LayerShape& shape) {
  return gates_of(shape.cell) * shape.size + (is_gru(shape.cell) || shape.projects) * shape.width;
}

// What both passes know.
template <class T>
struct Recurrence : LayerShape {
  bool reverse;
  const Index* lengths;  // Null if every sequence has all the steps.
  CellClip clip;
  StepWeight<T> gates;   // Without a GRU's candidate.
  StepWeight<T> second;  // A GRU's candidate, an LSTM's projection, or empty.
  Index blocks;
};

template <class T>
struct StepResults {
  T *state, *cell;  // Advanced in place.
  T* y;
  Index y_stride;
  T *kept = nullptr, *old_states = nullptr;  // For the gradient, if it is wanted.
};

template <class T>
struct RecurrentSteps : StepResults<T> {
  const Recurrence<T>& layer;
  Range times;
  // The states' products are added to its sums. If it `is_ready`, it has the rows of those times.
  // Otherwise each step computes its own rows of it, over those of the step before.
  const InputProduct<T>& inputs;
  bool is_ready;
  const T* state_bias;
  T* work;  // Two matrices of (batch, the larger of size and width).
};

template <class T>
struct BackwardArrays {
  const T *kept, *old_states, *grad;
  T* of_sums;             // Zero already, past the end of a sequence.
  T *of_state, *of_cell;  // Those of the last states, which become those of the first.
};

// Its weights are the transposes of the forward pass's.
template <class T>
struct RecurrentGradient : BackwardArrays<T> {
  const Recurrence<T>& layer;
  T* work;  // The same two matrices.
};

}  // namespace opsmith
