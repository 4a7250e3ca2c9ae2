// The loops of one call of a user kernel: their order, and how they are cut into units. They are
// worked out at every call, so that a new shape costs no more than an old one.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "ffi/value.h"

namespace opsmith::python {

// `opsmith.kernels._cpu.Role`
enum KernelRole {
  kIsScalar = 1,
  kIsOutput = 2,
  kIsRaw = 4,
  kIsByElement = 8,
  kIsWalked = 16,
  kIsExposed = 32
};

// `opsmith.kernels._cpu.Rules`
struct KernelRules {
  Index is_reduction, has_identity;
  Index may_order_kept, may_order_reduced;
  Index has_coordinates, merges_coordinates;
  Index grain, millicycles;
};

struct KernelOperand {
  int role;
  int rank;
  Index itemsize;
  const Index *shape, *strides;
  bool is_packed;
  bool is_new;  // An output that is yet to be allocated, and so has no shape or strides.

  bool is_broadcast() const { return !(role & (kIsScalar | kIsRaw)); }
  bool is_output() const { return role & kIsOutput; }
};

class KernelLoops {
 public:
  static constexpr int kMostAxes = 64, kMostOperands = 128;
  static constexpr Index kNoSize = -1;

  struct Phase {
    Index units;
    double cycles;
  };

  KernelLoops(const KernelRules& rules, const KernelOperand* operands, Index count)
      : rules_(rules), operands_{operands, operands + count} {}

  // The steps, in order. False means a bad call, for which Python has the words.
  bool broadcast(Index size);
  bool arrange(std::uint64_t reduced_axes, bool keepdims);
  void divide();

  int rank() const { return rank_; }
  bool is_empty() const { return outputs_ == 0; }
  Dims output_shape() const { return {out_shape_, out_rank_}; }
  // Fills in a new output's strides and returns them, or returns null for C order.
  const Index* output_strides(Index itemsize, Index* strides) const;

  std::string_view variant() const { return {variant_, variant_size_}; }  // See `_cpu.py`.
  Dims layout() const { return {words_, word_count_}; }                   // See `include/arrays.h`.

  Phase phases[2];
  int phase_count = 1;
  Index partials = 0;  // How many pass from the first phase to the second.

 private:
  struct Operands {
    const KernelOperand *first, *last;
    const KernelOperand* begin() const { return first; }
    const KernelOperand* end() const { return last; }
  };
  // One or more of the call's axes, with the strides of the innermost.
  struct Loop {
    Index size;
    int axis;
  };
  // The outermost first. Once merged there is at least one.
  struct Nest {
    Loop at[kMostAxes];
    int count = 0;
    const Loop& inner() const { return at[count - 1]; }
  };
  static constexpr int kNoAxis = -1;

  Index stride(const KernelOperand& operand, int axis) const;
  bool follow_memory(Nest& nest) const;
  void merge(Nest& nest) const;
  int count_scattered(const Loop& loop) const;
  double guess_cycles(const Loop& inner) const;
  void divide_elementwise();
  void divide_reduction();
  void write_variant(int indexer_rank, bool across, Index run, const Loop& of_inputs);
  void write_raw_arrays(const Nest& coordinates);
  void write_nest(const Nest& nest);
  template <class... Words>
  void write(Words... words) {
    ((words_[word_count_++] = words), ...);
  }

  const KernelRules& rules_;
  const Operands operands_;
  int rank_ = 0, out_rank_ = 0;
  Index shape_[kMostAxes], out_shape_[kMostAxes];
  int out_axis_[kMostAxes];     // Of each of the call's axes; kNoAxis if it is reduced.
  Index out_steps_[kMostAxes];  // A new output's strides, in elements.
  bool is_reordered_ = false;
  Index outputs_ = 1, length_ = 1;
  Nest kept_, reduced_;
  char variant_[3 * (kMostOperands + 1)];
  std::size_t variant_size_ = 0;
  Index few_words_[256], *words_ = few_words_;
  std::unique_ptr<Index[]> many_words_;
  int word_count_ = 0;
};

}  // namespace opsmith::python
