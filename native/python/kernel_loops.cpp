#include "python/kernel_loops.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace opsmith::python {
namespace {

constexpr Index kMostElements = std::numeric_limits<Index>::max() / 2;
constexpr Index kUnknown = -1;  // In a variant: read at run time.
// An accumulator takes at most a few hundred values in a row, which bounds a float sum's error.
constexpr Index kSegmentAlong = 8192, kSegmentAcross = 256;
constexpr Index kWidestTile = 1024;  // Its accumulators stay in the L1 cache.
constexpr Index kLongestShortRow = 64, kManyRows = 4096;
constexpr Index kFewestLanes = 8;  // As in include/reduction.h.

// Only the bytes of an array that is too large to allocate can overflow.
Index wrapping_product(Index a, Index b) {
  return static_cast<Index>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

// A 64-bit division would be a large part of a tiny call.
Index count_parts(Index whole, Index part) {
  return whole <= part ? whole > 0 : (whole + part - 1) / part;
}

}  // namespace

bool KernelLoops::broadcast(Index size) {
  const auto gives_shape = [&](const KernelOperand& operand) {
    return operand.is_broadcast() && !operand.is_new &&
           !(rules_.is_reduction && operand.is_output());
  };
  bool has_array = false, has_raw = false, has_scalar = false;
  for (const KernelOperand& operand : operands_) {
    has_raw |= (operand.role & kIsRaw) != 0;
    has_scalar |= (operand.role & kIsScalar) != 0;
    if ((operand.role & kIsRaw) && operand.is_new && size == kNoSize) return false;
    if (!gives_shape(operand)) continue;
    has_array = true;
    rank_ = std::max(rank_, operand.rank);
  }
  if (size != kNoSize) {
    rank_ = 1;
    shape_[0] = size;
    return !has_array && size <= kMostElements;
  }
  if (!has_array) return !rules_.is_reduction && has_scalar && !has_raw;

  std::fill_n(shape_, rank_, 1);
  for (const KernelOperand& operand : operands_) {
    for (int own = 0; gives_shape(operand) && own < operand.rank; ++own) {
      Index& extent = shape_[rank_ - operand.rank + own];
      if (extent == 1) extent = operand.shape[own];
      if (operand.shape[own] != 1 && operand.shape[own] != extent) return false;
    }
  }
  Index elements = 1;
  for (int axis = 0; axis < rank_; ++axis) {
    if (shape_[axis] && __builtin_mul_overflow(elements, shape_[axis], &elements)) return false;
  }
  return elements <= kMostElements;
}

bool KernelLoops::arrange(std::uint64_t reduced_axes, bool keepdims) {
  for (int axis = 0; axis < rank_; ++axis) {
    const bool is_reduced = reduced_axes >> axis & 1;
    Nest& nest = is_reduced ? reduced_ : kept_;
    if (shape_[axis] != 1) nest.at[nest.count++] = {shape_[axis], axis};
    (is_reduced ? length_ : outputs_) *= shape_[axis];
    out_axis_[axis] = is_reduced ? kNoAxis : out_rank_;
    if (is_reduced && !keepdims) continue;
    out_steps_[out_rank_] = 1;
    out_shape_[out_rank_++] = is_reduced ? 1 : shape_[axis];
  }
  if (length_ == 0 && !rules_.has_identity) return false;
  for (const KernelOperand& operand : operands_) {
    if (!operand.is_broadcast() || !operand.is_output() || operand.is_new) continue;
    if (!std::equal(out_shape_, out_shape_ + out_rank_, operand.shape,
                    operand.shape + operand.rank)) {
      return false;
    }
  }

  if (rules_.may_order_kept) is_reordered_ = follow_memory(kept_);
  if (rules_.may_order_reduced) follow_memory(reduced_);
  Index step = 1;
  for (int loop = kept_.count - 1; loop >= 0; step *= kept_.at[loop--].size) {
    out_steps_[out_axis_[kept_.at[loop].axis]] = step;
  }
  merge(kept_);
  merge(reduced_);
  return true;
}

const Index* KernelLoops::output_strides(Index itemsize, Index* strides) const {
  if (!is_reordered_ || is_empty()) return nullptr;
  for (int axis = 0; axis < out_rank_; ++axis) {
    strides[axis] = wrapping_product(out_steps_[axis], itemsize);
  }
  return strides;
}

[[gnu::always_inline]] inline Index KernelLoops::stride(const KernelOperand& operand,
                                                        int axis) const {
  // A loop of one step may pass for contiguous, and so share the usual compiled code.
  if (axis == kNoAxis) return operand.itemsize;
  const int own = operand.is_output() ? out_axis_[axis] : axis - (rank_ - operand.rank);
  if (own < 0) return 0;
  if (operand.is_new) return wrapping_product(out_steps_[own], operand.itemsize);
  return operand.shape[own] == 1 ? 0 : operand.strides[own];
}

// Puts the loops with longer strides outside, and tells whether any moved. As for NumPy's ufuncs,
// an array has no say on an axis along which it is broadcast, and C order settles a tie.
bool KernelLoops::follow_memory(Nest& nest) const {
  bool moved = false;
  for (int from = 1; from < nest.count; ++from) {
    int to = from;
    for (int other = from - 1; other >= 0; --other) {
      double lead = 0;
      bool is_decided = false;
      for (const KernelOperand& operand : operands_) {
        if (!operand.is_broadcast() || operand.is_new) continue;
        if (rules_.is_reduction && operand.is_output()) continue;
        const double mine = stride(operand, nest.at[from].axis);
        const double theirs = stride(operand, nest.at[other].axis);
        if (mine == 0 || theirs == 0) continue;
        is_decided = true;
        lead += std::abs(mine) - std::abs(theirs);
      }
      if (is_decided && lead <= 0) break;
      if (is_decided) to = other;
    }
    if (to == from) continue;
    moved = true;
    std::rotate(nest.at + to, nest.at + from, nest.at + from + 1);
  }
  return moved;
}

void KernelLoops::merge(Nest& nest) const {
  int count = 0;
  for (int next = 0; next < nest.count; ++next) {
    Loop loop = nest.at[next];
    const auto continues = [&](const KernelOperand& operand) {
      return !operand.is_broadcast() || stride(operand, nest.at[count - 1].axis) ==
                                            wrapping_product(loop.size, stride(operand, loop.axis));
    };
    if (count && std::all_of(operands_.begin(), operands_.end(), continues)) {
      loop.size *= nest.at[--count].size;
    }
    nest.at[count++] = loop;
  }
  if (count == 0) nest.at[count++] = {1, kNoAxis};
  nest.count = count;
}

// Counts the inputs whose neighbours in this loop are apart in memory.
int KernelLoops::count_scattered(const Loop& loop) const {
  return std::count_if(operands_.begin(), operands_.end(), [&](const KernelOperand& operand) {
    if (!operand.is_broadcast() || operand.is_output()) return false;
    const Index step = stride(operand, loop.axis);
    return step > operand.itemsize || step < -operand.itemsize;
  });
}

// An element's cost. It decides how many threads are used, and never a result.
double KernelLoops::guess_cycles(const Loop& inner) const {
  Index bytes = 0;
  for (const KernelOperand& operand : operands_) bytes += operand.is_broadcast() * operand.itemsize;
  return rules_.millicycles * 1e-3 + bytes / 32.0 + count_scattered(inner) + 8.0 / (inner.size + 1);
}

void KernelLoops::divide() {
  std::size_t most = 16 + 3 * rank_;
  for (const KernelOperand& operand : operands_) most += 5 + 3 * rank_ + 2 * operand.rank;
  if (most > std::size(few_words_)) {
    many_words_.reset(new Index[most]);
    words_ = many_words_.get();
  }
  rules_.is_reduction ? divide_reduction() : divide_elementwise();
}

void KernelLoops::divide_elementwise() {
  Nest coordinates;
  if (rules_.has_coordinates) {
    coordinates.count = rules_.merges_coordinates ? kept_.count : rank_;
    for (int at = 0; at < coordinates.count; ++at) {
      coordinates.at[at] = rules_.merges_coordinates ? kept_.at[at] : Loop{shape_[at], at};
    }
  }
  write_variant(rules_.has_coordinates ? coordinates.count : kUnknown, false, 0, kept_.inner());
  write_raw_arrays(coordinates);
  write_nest(kept_);
  write(outputs_);
  for (int at = 0; at < coordinates.count; ++at) write(coordinates.at[at].size);
  phases[0] = {count_parts(outputs_, rules_.grain), outputs_ * guess_cycles(kept_.inner())};
}

void KernelLoops::divide_reduction() {
  const Loop &kept = kept_.inner(), &row = reduced_.inner();
  // Code for this very length repays its compile: a short loop is mostly overhead.
  const bool has_many_short_rows = reduced_.count == 1 && 1 < row.size &&
                                   row.size <= kLongestShortRow && kept.size >= kManyRows &&
                                   !count_scattered(row);
  // Whether vectors hold several outputs, rather than several terms of one.
  const bool across = !has_many_short_rows && (std::min(kept.size, row.size) < kFewestLanes
                                                   ? kept.size > row.size
                                                   : count_scattered(kept) < count_scattered(row));
  const Index segment_length = across ? kSegmentAcross : kSegmentAlong;
  const Index segments = std::max<Index>(count_parts(length_, segment_length), 1);
  const Index columns = std::max<Index>(kept.size, 1);
  const int rows_in_segment =
      int(segment_length) / int(std::clamp<Index>(length_, 1, segment_length));
  const Index width =
      std::min(columns, across ? kWidestTile : std::clamp<Index>(rows_in_segment, 1, kWidestTile));
  const Index tiles_per_row = count_parts(columns, width);
  const Index tiles = count_parts(outputs_, columns) * tiles_per_row;

  write_variant(kUnknown, across, has_many_short_rows ? length_ : 0, across ? kept : row);
  write_raw_arrays(kept_);
  write_nest(kept_);
  write_nest(reduced_);
  write(outputs_, length_, width, tiles_per_row, tiles, segment_length, segments);
  phases[0] = {tiles * segments, outputs_ * (length_ * guess_cycles(across ? kept : row) + 5)};
  if (segments == 1) return;
  phases[phase_count++] = {tiles, outputs_ * (segments + 5.0)};
  partials = outputs_ * segments;
}

void KernelLoops::write_variant(int indexer_rank, bool across, Index run, const Loop& of_inputs) {
  const auto note = [&](auto... numbers) {
    ((variant_[variant_size_++] = static_cast<char>(numbers)), ...);
  };
  note(indexer_rank, across, run);
  for (const KernelOperand& operand : operands_) {
    Index rank = 0, step = kUnknown, row_step = kUnknown;
    if (operand.is_broadcast()) {
      const int kept = kept_.inner().axis;
      const Index along = stride(operand, operand.is_output() ? kept : of_inputs.axis);
      if (along == 0 || along == operand.itemsize) step = along;
      const Index between = run && !operand.is_output() ? stride(operand, kept) : kUnknown;
      if (between == 0 || between == operand.itemsize || between == run * operand.itemsize) {
        row_step = between / operand.itemsize;
      }
    } else if (operand.role & kIsRaw) {
      rank = operand.is_new ? 1 : operand.rank;
      if (operand.is_new || operand.is_packed) step = operand.itemsize;
    }
    note(rank, step, row_step);
  }
}

// Each has its size, its shape and its strides.
void KernelLoops::write_raw_arrays(const Nest& coordinates) {
  for (const KernelOperand& operand : operands_) {
    if (operand.role & kIsExposed) {
      const Loop *first = coordinates.at, *last = first + coordinates.count;
      write(outputs_);
      for (const Loop* loop = first; loop != last; ++loop) write(loop->size);
      for (const Loop* loop = first; loop != last; ++loop) {
        write(stride(operand, loop->axis));
      }
    } else if ((operand.role & kIsRaw) && operand.is_new) {
      write(outputs_, outputs_, operand.itemsize);
    } else if (operand.role & kIsRaw) {
      write(Dims{operand.shape, operand.rank}.product());
      for (int axis = 0; axis < operand.rank; ++axis) write(operand.shape[axis]);
      for (int axis = 0; axis < operand.rank; ++axis) write(operand.strides[axis]);
    }
  }
}

void KernelLoops::write_nest(const Nest& nest) {
  write(nest.count);
  for (int loop = nest.count - 1; loop >= 0; --loop) {
    write(nest.at[loop].size);
    for (const KernelOperand& operand : operands_) {
      if (operand.is_broadcast()) write(stride(operand, nest.at[loop].axis));
    }
  }
}

}  // namespace opsmith::python
