#include "ops/activation/kernels/activate.h"
#include "ops/activation/kernels/sigmoid.h"
#include "ops/common/kernels/problem.h"
#include "ops/recurrent/kernels/step.h"

namespace opsmith {
namespace {

// One step of a block of sequences.
template <class T>
class Step {
 public:
  Step(const RecurrentSteps<T>& p, Range block, Index time)
      : p_(p),
        layer_(p.layer),
        size_(layer_.size),
        time_(time),
        block_(block),
        running_(layer_.lengths, block, time),
        sums_(
            at_time(p.inputs.sums, p.is_ready ? time - p.times.begin : 0, p.inputs.weight.outputs)),
        state_{p.state, layer_.width},
        y_(at_time(p.y, time, p.y_stride)),
        operand_{p.work, max(size_, layer_.width)},
        product_{operand_[layer_.batch], operand_.stride} {}

  void run() const {
    const Index bytes = layer_.width * sizeof(T);
    if (p_.old_states) {
      const RowsOf<T> old = at_time(p_.old_states, time_, layer_.width);
      running_.each([&](Index row) { __builtin_memcpy(old[row], state_[row], bytes); });
    }
    if (const InputProduct<T>& inputs = p_.inputs; !p_.is_ready) {
      const RowsOf<const T> x = at_time(inputs.x, time_, inputs.weight.depth);
      multiply_step<T>({x, inputs.weight, sums_, running_.span(), false, inputs.bias}, time_);
    }
    multiply_step<T>({state_, layer_.gates, sums_, running_.span(), true, p_.state_bias}, time_);
    layer_.cell == Cell::kLstm ? lstm() : is_gru(layer_.cell) ? gru() : plain();
    for (Index row = block_.begin; row < block_.end; ++row) {
      if (!running_.has(row)) __builtin_memset(y_[row], 0, bytes);
    }
  }

 private:
  using V = Vec<T>;

  // A vector's worth of one sequence's units, and where their values lie.
  struct Place : Units<T> {
    T *sums, *state, *cell, *y, *operand, *product, *kept;

    OPSMITH_INLINE V sum(Index gate) const { return this->read(sums, gate); }
    OPSMITH_INLINE V keep(Index run, V values) const {
      if (kept) this->write(kept, run, values);
      return values;
    }
    OPSMITH_INLINE void finish(V new_state) const {
      this->write(state, 0, new_state);
      this->write(y, 0, new_state);
    }
  };

  template <class Value>
  RowsOf<Value> at_time(Value* values, Index time, Index stride) const {
    return {values + time * layer_.batch * stride, stride};
  }

  template <class Visit>
  OPSMITH_INLINE void each_vector(Visit visit) const {
    running_.each([&](Index row) __attribute__((always_inline)) {
      T* const cell = p_.cell ? p_.cell + row * size_ : nullptr;
      T* const kept = p_.kept ? at_time(p_.kept, time_, kept_width(layer_))[row] : nullptr;
      Place at{{0, size_}, sums_[row],    state_[row],   cell,
               y_[row],    operand_[row], product_[row], kept};
      for (; at.first < at.size; at.first += kLanes<T>) visit(at);
    });
  }

  [[gnu::flatten]] void plain() const {
    each_vector([is_relu = layer_.cell == Cell::kRelu](const Place& at) {
      at.finish(at.keep(0, is_relu ? rectified(at.sum(0)) : hyperbolic_tangent(at.sum(0))));
    });
  }

  // In two passes, because the CPU overlaps short chains of maths better than one long one.
  [[gnu::flatten]] void lstm() const {
    each_vector([clip = CellBounds<T>(layer_.clip)](const Place& at) {
      prefetch(at.y + at.first);
      const V input = sigmoid(at.sum(0)), forget = sigmoid(at.sum(1));
      const V candidate = hyperbolic_tangent(at.sum(2)), old = at.read(at.cell);
      at.write(at.cell, 0, clip(fma(forget, old, input * candidate)));
      at.keep(0, input), at.keep(1, forget), at.keep(2, candidate), at.keep(4, old);
    });
    each_vector([projects = layer_.projects](const Place& at) {
      const V output = sigmoid(at.sum(3)), state = output * hyperbolic_tangent(at.read(at.cell));
      at.keep(3, output);
      projects ? at.write(at.operand, 0, at.keep(5, state)) : at.finish(state);
    });
    if (!layer_.projects) return;
    multiply_step<T>({operand_, layer_.second, product_, running_.span()}, time_);
    running_.each([&](Index row) {
      __builtin_memcpy(state_[row], product_[row], layer_.width * sizeof(T));
      __builtin_memcpy(y_[row], product_[row], layer_.width * sizeof(T));
    });
  }

  [[gnu::flatten]] void gru() const {
    const bool resets_first = layer_.cell == Cell::kGruResetFirst;
    each_vector([=](const Place& at) {
      const V reset = at.keep(0, sigmoid(at.sum(0)));
      at.write(at.operand, 0, resets_first ? reset * at.read(at.state) : reset);
    });
    multiply_step<T>({resets_first ? operand_ : state_, layer_.second, product_, running_.span(),
                      false, p_.state_bias + 2 * size_},
                     time_);
    each_vector([=](const Place& at) {
      const V reset = resets_first ? splat<T>(1) : at.read(at.operand),
              product = at.read(at.product);
      const V update = sigmoid(at.sum(1)),
              candidate = hyperbolic_tangent(fma(reset, product, at.sum(2)));
      at.finish(fma(update, at.read(at.state), (1 - update) * candidate));
      at.keep(1, update), at.keep(2, candidate), at.keep(3, product);
    });
  }

  const RecurrentSteps<T>& p_;
  const Recurrence<T>& layer_;
  const Index size_, time_;
  const Range block_;
  const Running running_;
  const RowsOf<T> sums_, state_, y_;
  const RowsOf<T> operand_, product_;  // Of the second product.
};

template <class T>
void take_steps(const RecurrentSteps<T>& p, const Share& share) {
  for (Index block = share.begin; block < share.end; ++block) {
    const Range rows = split(p.layer.batch, p.layer.blocks, block);
    for (Index step = 0; step < size(p.times) && !is_cancelled_at(step); ++step) {
      Step<T>(p, rows, p.layer.reverse ? p.times.end - 1 - step : p.times.begin + step).run();
    }
  }
}

}  // namespace

OPSMITH_KERNEL(RecurrentSteps, take_steps);

}  // namespace opsmith
