// Runs a program of elementwise steps over broadcast operands, in one pass through memory.
// A value that varies along fewer axes than its reader has an earlier, smaller pass of its own.
#include <forward_list>

#include "ops/chain/frame.h"
#include "ops/copy/contiguous.h"
#include "runtime/buffer.h"

namespace opsmith {
namespace {

constexpr Index kFloatBytes = sizeof(float), kLineFloats = 16;
constexpr Index kWorthTransposing = 2048, kUnbufferedBlock = 4 * kChainBlock;  // Elements.
constexpr double kCyclesPerStream = 0.15, kCyclesPerStep = 0.06, kCyclesPerCurve = 0.7;

// As in `npx.activation`, all but relu give 0 for a subnormal result.
bool flushes(Operation operation) {
  return operation == Operation::kErf || operation > Operation::kActivation;
}

bool is_curve(Operation operation) {
  return flushes(operation) || (operation >= Operation::kExp && operation <= Operation::kLog);
}

// Joins the axes along which every input is evenly spaced.
void merge_axes(Chain& p) {
  int last = 0;
  for (int axis = 1; axis < p.rank; ++axis) {
    const bool joins = std::all_of(p.inputs, p.inputs + p.input_count, [&](const auto& input) {
      return input.byte_strides[axis] == input.byte_strides[last] * p.sizes[last];
    });
    if (joins) {
      p.sizes[last] *= p.sizes[axis];
      continue;
    }
    p.sizes[++last] = p.sizes[axis];
    for (int i = 0; i < p.input_count; ++i) {
      p.inputs[i].byte_strides[last] = p.inputs[i].byte_strides[axis];
    }
  }
  p.rank = last + 1;
}

Chain::Reading reading_of(const Chain& p, const Chain::Input& input) {
  bool is_dense = !input.holds_bools, is_constant = true;
  Index dense_stride = kFloatBytes;
  for (int axis = 0; axis < p.cut_axis + (p.piece > 1); dense_stride *= p.sizes[axis++]) {
    is_dense &= input.byte_strides[axis] == dense_stride;
    is_constant &= input.byte_strides[axis] == 0;
  }
  if (is_constant) return Chain::Reading::kOneNumber;
  return is_dense ? Chain::Reading::kInPlace : Chain::Reading::kGathered;
}

bool needs_buffers(const Chain& p) {
  return p.step_count > 1 || p.rank > 1 ||
         std::any_of(p.inputs, p.inputs + p.input_count, [](const Chain::Input& input) {
           return input.byte_strides[0] &&
                  (input.holds_bools || input.byte_strides[0] != kFloatBytes);
         });
}

// Returns the number of blocks.
Index cut_into_blocks(Chain& p, Index most) {
  Index slice = 1, blocks = 1;
  for (p.cut_axis = 0; p.cut_axis < p.rank - 1; slice *= p.sizes[p.cut_axis++]) {
    if (slice * p.sizes[p.cut_axis] > most) break;
  }
  p.piece = p.sizes[p.cut_axis];
  if (p.piece * slice > most) {
    // So many slices fill whole cache lines, which keeps the next block aligned.
    const Index aligned = kLineFloats / min(slice & -slice, kLineFloats);
    p.piece = most / slice;
    if (p.piece > aligned) p.piece -= p.piece % aligned;
    blocks = ceil_div(p.sizes[p.cut_axis], p.piece);
  }
  for (int axis = p.cut_axis + 1; axis < p.rank; ++axis) blocks *= p.sizes[axis];
  for (int i = 0; i < p.input_count; ++i) p.inputs[i].reading = reading_of(p, p.inputs[i]);
  return blocks;
}

// From the last step back: a value holds a buffer from its last reader to its own step.
void assign_buffers(Chain& p, BitSet unplaced) {
  int buffer_of[kMaxChainValues];
  BitSet busy = 0;
  for (int i = p.step_count; i--;) {
    Chain::Step& step = p.steps[i];
    if (!step.result) busy &= ~only(step.buffer = buffer_of[step.value]);
    for (const int argument : step.arguments) {
      if (!holds(unplaced, argument)) continue;
      unplaced &= ~only(argument);
      busy |= only(buffer_of[argument] = lowest(~busy));
    }
  }
}

class Evaluation {
 public:
  Evaluation(const ChainProgram& program, const Tensor* const* operands, const Frame& frame,
             const Out& out)
      : program_(program), operands_(operands), frame_(frame), out_(out) {}

  void allocate_results() {
    Shape shape;
    for (int place = frame_.rank; place--;) shape.add(frame_.sizes[frame_.order[place]]);
    for (BitSet left = program_.results; left; left &= left - 1) {
      arrays_[lowest(left)] = allocate<float>(out_, shape);
    }
    is_empty_ = Dims(shape).product() == 0;
  }

  void run() {
    if (is_empty_) return;
    for (BitSet small = find_small_values(); small; small &= small - 1) {
      const int value = lowest(small);
      arrays_[value] = temporary(frame_.elements(axes_[value]));
      run_pass(only(value), axes_[value]);
      stored_ |= only(value);
    }
    run_pass(program_.results, frame_.long_axes);
  }

 private:
  // Notes along which axes each value varies.
  BitSet find_small_values() {
    BitSet small = 0;
    for (int value = 0; value < program_.count; ++value) {
      const ChainProgram::Row& row = program_.rows[value];
      if (!row.reads) {
        const bool is_operand = row.operation == Operation::kOperand;
        axes_[value] = is_operand ? frame_.varies_along[row.arguments[0]] : 0;
        continue;
      }
      BitSet axes = holds(program_.results, value) ? frame_.long_axes : 0;
      for (const int argument : row.arguments) axes |= axes_[argument];
      axes_[value] = axes;
      for (const int argument : row.arguments) {
        if (program_.rows[argument].reads && axes_[argument] != axes) small |= only(argument);
      }
    }
    return small;
  }

  void run_pass(BitSet targets, BitSet axes) {
    BitSet needed = targets;
    for (int value = program_.count; value--;) {
      if (holds(needed & ~stored_, value)) needed |= program_.rows[value].reads;
    }
    Chain p;
    p.rank = p.input_count = p.constant_count = p.step_count = 0;
    for (int place = 0; place < frame_.rank; ++place) {
      if (holds(axes, frame_.order[place])) p.sizes[p.rank++] = frame_.sizes[frame_.order[place]];
    }
    if (p.rank == 0) p.sizes[p.rank++] = 1;

    double cycles = kCyclesPerStream;
    BitSet computed = 0;
    bool has_flushing_step = false;
    for (; needed; needed &= needed - 1) {
      const int value = lowest(needed);
      const auto& [operation, arguments, reads] = program_.rows[value];
      if (operation == Operation::kConstant) {
        Chain::Constant& constant = p.constants[p.constant_count++] = {0, value};
        std::memcpy(&constant.number, arguments, sizeof(float));
      } else if (!reads || holds(stored_, value)) {
        describe_input(value, axes, p.inputs[p.input_count++]);
        cycles += kCyclesPerStream;
      } else {
        float* const result = holds(targets, value) ? arrays_[value] : nullptr;
        p.steps[p.step_count++] = {
            operation, value, {arguments[0], arguments[1], arguments[2]}, 0, result};
        computed |= only(value);
        has_flushing_step |= flushes(operation);
        cycles += is_curve(operation) ? kCyclesPerCurve : kCyclesPerStep;
      }
    }
    assign_buffers(p, computed & ~targets);
    merge_axes(p);
    const Index blocks = cut_into_blocks(p, needs_buffers(p) ? kChainBlock : kUnbufferedBlock);
    const double cost = cycles * frame_.elements(axes);
    const FlushToZero flush(cost, has_flushing_step);
    solve(out_, p, blocks, cost);
  }

  void describe_input(int value, BitSet axes, Chain::Input& input) {
    const Tensor* operand = nullptr;
    if (!holds(stored_, value)) operand = operands_[program_.rows[value].arguments[0]];
    if (operand && copy_if_transposed(value, *operand, axes)) operand = nullptr;
    input.value = value;
    input.memory = static_cast<const char*>(operand ? operand->memory : arrays_[value]);
    input.holds_bools = operand && operand->dtype == DType::kBool;
    input.byte_strides[0] = 0;
    Index *stride = input.byte_strides, dense_stride = kFloatBytes;
    for (int place = 0; place < frame_.rank; ++place) {
      const int axis = frame_.order[place];
      if (holds(axes_[value], axis)) {
        *stride++ = operand ? Frame::byte_stride(*operand, axis) : dense_stride;
        dense_stride *= frame_.sizes[axis];
      } else if (holds(axes, axis)) {
        *stride++ = 0;
      }
    }
  }

  // Block by block, such an operand would be read with one element to a cache line.
  bool copy_if_transposed(int value, const Tensor& operand, BitSet axes) {
    const Index count = frame_.elements(axes_[value]), item = item_size(operand.dtype);
    if (count < kWorthTransposing || axes_[value] != axes) return false;
    Index sizes[kMaxRank], strides[kMaxRank];
    int rank = 0;
    for (int place = frame_.rank; place--;) {
      const int axis = frame_.order[place];
      if (!holds(axes, axis)) continue;
      sizes[rank] = frame_.sizes[axis];
      strides[rank++] = Frame::byte_stride(operand, axis);
    }
    if (std::find(strides, strides + rank - 1, item) == strides + rank - 1) return false;
    arrays_[value] = temporary(count);
    copy_contiguous({operand.memory, {sizes, rank}, strides, operand.dtype}, DType::kFloat32,
                    arrays_[value], out_);
    stored_ |= only(value);
    return true;
  }

  float* temporary(Index count) {
    if (count > kStackFloats - stack_used_) {
      return buffers_.emplace_front(count * kFloatBytes, "of temporary values").data<float>();
    }
    return stack_ + std::exchange(stack_used_, stack_used_ + round_up(count, kLineFloats));
  }

  static constexpr Index kStackFloats = 1024;

  const ChainProgram& program_;
  const Tensor* const* const operands_;
  const Frame& frame_;
  const Out& out_;
  bool is_empty_ = false;
  BitSet axes_[kMaxChainValues];
  float* arrays_[kMaxChainValues];  // Dense along the value's axes, in the frame's order.
  BitSet stored_ = 0;               // The values that are read from those.
  std::forward_list<Buffer> buffers_;
  Index stack_used_ = 0;
  alignas(64) float stack_[kStackFloats];
};

using Operand = const std::optional<Strided>&;

// The results have their axes in the largest operand's memory order. Unless that is C order, one
// more result follows: the argument of `transpose` that gives them the broadcast shape.
// The operands come after `out`, so that a call need give only those that it has.
void chain(const Contiguous& table, Out out, Operand a, Operand b, Operand c, Operand d, Operand e,
           Operand f, Operand g, Operand h) {
  const Tensor* operands[kMaxChainOperands];
  int count = 0;
  for (const auto* operand : {&a, &b, &c, &d, &e, &f, &g, &h}) {
    if (!*operand) break;
    const Tensor& data = *(operands[count++] = &**operand);
    if (data.dtype != DType::kFloat32 && data.dtype != DType::kBool) {
      fail(ErrorKind::kType, "operands must hold float32 or bool, got ", data.dtype);
    }
  }
  const ChainProgram program(table, count);
  const Frame frame(operands, count);
  Evaluation evaluation(program, operands, frame, out);
  evaluation.allocate_results();
  if (frame.is_permuted) {
    const Index rank = frame.rank;
    auto* const axes = static_cast<std::int64_t*>(out.allocate({&rank, 1}, DType::kInt64));
    for (int place = 0; place < rank; ++place) {
      axes[rank - 1 - frame.order[place]] = rank - 1 - place;
    }
  }
  evaluation.run();
}

const Registration kChain = register_function<chain>("runtime.chain", "program", "out", "a", "b",
                                                     "c", "d", "e", "f", "g", "h");

}  // namespace
}  // namespace opsmith
