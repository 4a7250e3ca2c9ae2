// The products of a recurrent layer: a few rows at a time, by weights that are read again and
// again.
#include "ops/common/kernels/copy.h"
#include "ops/common/kernels/problem.h"
#include "ops/matrix/kernels/dot.h"
#include "ops/matrix/kernels/gemm.h"
#include "ops/recurrent/kernels/step.h"

namespace opsmith {
namespace {

template <class T>
void pack_panels(const StepPacking<T>& p, const Share& share) {
  const Index outputs = p.plain.outputs, depth = p.plain.depth;
  for (Index first = share.begin * kNR<T>; first < share.end * kNR<T>; first += kNR<T>) {
    const Index width = min(kNR<T>, outputs - first);
    T* const panel = p.panels + first * depth;
    if (!p.is_transposed) {
      const T* const source = p.plain.values + first * depth;
      // Each strip fetches the next in order, which the CPU would see only as many short streams.
      const auto fetch = [=](Vec<T> values, T*, Index, Index k, Index row) {
        prefetch(source + (row + kLanes<T>)*depth + k * kLanes<T>);
        return values;
      };
      transpose(source, depth, width, depth, panel, kNR<T>, true, fetch);
      continue;
    }
    for (Index k = 0; k < depth; ++k) {
      const T* const row = p.plain.values + k * outputs + first;
      for (Index j = 0; j < width; j += kLanes<T>) {
        store(panel + k * kNR<T> + j, load_up_to(row + j, width - j));
      }
    }
  }
}

// A single row takes several panels at once, for enough sums to hide a multiply-add's latency.
constexpr int kRowVectors = 8;
template <class T>
constexpr Index kRowWidth = kRowVectors * kLanes<T>;

// Each sum is taken in the microkernel's order.
template <class T>
void multiply_row(const StepProduct<T>& p, Index first) {
  const Index depth = p.weight.depth;
  const T *const a = p.a[p.rows.begin], *const panels = p.weight.values + first * depth;
  Vec<T> sums[kRowVectors] = {};
  for (Index k = 0; k < depth; ++k) {
    const Vec<T> left = splat(a[k]);
    OPSMITH_UNROLL
    for (int j = 0; j < kRowVectors; ++j) {
      const T* const step = panels + (j / kNV * depth + k) * kNR<T>;
      sums[j] = fma(left, load(step + j % kNV * kLanes<T>), sums[j]);
    }
  }
  T* const c = p.c[p.rows.begin];
  OPSMITH_UNROLL
  for (int j = 0; j < kRowVectors; ++j, first += kLanes<T>) {
    if (p.accumulate) sums[j] += load(c + first);
    if (p.bias) sums[j] += load(p.bias + first);
    store(c + first, sums[j]);
  }
}

template <class T>
void multiply_panel(const StepProduct<T>& p, Index first) {
  const StepWeight<T>& w = p.weight;
  multiply(Gemm<T>{size(p.rows), min(kNR<T>, w.outputs - first), w.depth, p.a[p.rows.begin],
                   p.a.stride, w.values + first * w.depth, kNR<T>, p.c[p.rows.begin] + first,
                   p.c.stride, p.accumulate, from_filter(Epilogue<T>{p.bias}, first)});
}

template <int kOutputs, class T>
OPSMITH_INLINE void dot_outputs(const StepProduct<T>& p, Index row, Index first) {
  const Index depth = p.weight.depth;
  const DotProducts<kOutputs, 1, T> products(p.weight.values + first * depth, depth, p.a[row], 0,
                                             depth);
  T* const c = p.c[row] + first;
  OPSMITH_UNROLL
  for (int i = 0; i < kOutputs; ++i) {
    c[i] = products(i, 0) + (p.accumulate ? c[i] : 0) + (p.bias ? p.bias[first + i] : 0);
  }
}

// `outputs` starts at a multiple of kRowWidth.
template <class T>
void multiply_outputs(const StepProduct<T>& p, Range outputs, bool is_downward) {
  if (!p.weight.is_packed) {
    for (Index row = p.rows.begin; row < p.rows.end; ++row) {
      Index at = outputs.begin;
      for (; at + kRowVectors <= outputs.end; at += kRowVectors)
        dot_outputs<kRowVectors>(p, row, at);
      for (; at < outputs.end; ++at) dot_outputs<1>(p, row, at);
    }
    return;
  }
  const Index width = size(p.rows) == 1 ? kRowWidth<T> : kNR<T>;
  const Index turns = ceil_div(size(outputs), width), step = is_downward ? -width : width;
  Index first = outputs.begin + is_downward * (turns - 1) * width;
  for (Index turn = 0; turn < turns; ++turn, first += step) {
    const Index end = min(first + width, outputs.end);
    if (end - first == kRowWidth<T>) {
      multiply_row(p, first);
    } else {
      for (Index at = first; at < end; at += kNR<T>) multiply_panel(p, at);
    }
  }
}

template <class T>
void multiply_inputs(const InputProduct<T>& p, const Share& share) {
  static_assert(InputProduct<T>::kOutputsTogether % kRowWidth<T> == 0);
  const Index outputs = p.weight.outputs;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Range rows = split(p.rows, p.blocks, unit / p.groups, kMR);
    const Index first = unit % p.groups * p.kOutputsTogether;
    multiply_outputs<T>({{p.x, p.weight.depth}, p.weight, {p.sums, outputs}, rows, false, p.bias},
                        {first, min(first + p.kOutputsTogether, outputs)}, false);
  }
}

}  // namespace

inline namespace OPSMITH_ISA {

// Each step starts where the last one ended. Of a weight that just outgrows a cache, most is then
// still there, where the same order every time would find none.
template <class T>
void multiply_step(const StepProduct<T>& p, Index time) {
  if (size(p.rows) > 0) multiply_outputs(p, {0, p.weight.outputs}, time % 2);
}

template void multiply_step(const StepProduct<float>&, Index);
template void multiply_step(const StepProduct<double>&, Index);

}  // namespace OPSMITH_ISA

OPSMITH_KERNEL(StepPacking, pack_panels);
OPSMITH_KERNEL(InputProduct, multiply_inputs);

}  // namespace opsmith
