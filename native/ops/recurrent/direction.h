// Running one direction of one layer, forwards or backwards, on arguments that have been checked.
#pragma once

#include "ops/recurrent/panels.h"

namespace opsmith {

template <class T>
struct Direction {
  LayerShape shape;
  bool reverse;
  const Index* lengths;
  CellClip clip;
  LayerWeight<T> state_weight;
  const T* projection;
};

template <class T>
struct ForwardArrays {
  const T* x;
  Index features;
  LayerWeight<T> input_weight;
  const T* bias;  // The inputs', and then the state's.
  StepResults<T> results;
};

template <class T>
void run_forward(const Out& out, const Direction<T>& direction, const ForwardArrays<T>& arrays);

template <class T>
void run_backward(const Out& out, const Direction<T>& direction, const BackwardArrays<T>& arrays);

// Fills a state that is about to be advanced. None stands for zeros.
template <class T>
void start_state(T* target, const std::optional<Floats>& given, Index count) {
  given ? std::copy_n(given->data<T>(), count, target) : std::fill_n(target, count, T{});
}

}  // namespace opsmith
