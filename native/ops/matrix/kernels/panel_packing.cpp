#include "ops/common/kernels/copy.h"
#include "ops/common/kernels/prefetch.h"
#include "ops/common/kernels/problem.h"
#include "ops/matrix/kernels/panels.h"
#include "simd/formats.h"

namespace opsmith {
namespace {

// Turns `count` pairs of 16-bit values into all the first ones, and then all the second.
void separate_pairs(const float* pairs, Index count, std::uint16_t* target) {
  for (Index i = 0; i < count; i += kLanes<float>) {
    const Naturals both = (Naturals)load_up_to(pairs + i, count - i);
    store_part(target + i, __builtin_convertvector(both, Halves), count - i);
    store_part(target + count + i, __builtin_convertvector(both >> 16, Halves), count - i);
  }
}

// By their bits, so whatever the CPU's mode. They keep their signs.
void clear_subnormals(float* values, Index count) {
  map(values, values, count, [](Vec<float> x) {
    const Naturals bits = (Naturals)x;
    return (Vec<float>)((bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits);
  });
}

// The rows lie too far apart for the CPU to foresee them.
void copy_steps(const float* source, Index stride, Index steps, Index width, float* target) {
  constexpr Index kStepsAhead = 16;
  for (Index k = 0; k < steps; ++k) {
    if (k + kStepsAhead < steps) prefetch_rows(source + (k + kStepsAhead) * stride, 0, 1, width);
    map(source + k * stride, target + k * width, width, Unchanged{});
  }
}

// 16-bit values are transposed in pairs, as if those were floats.
void pack_panels(const PanelPacking& p, const Share& share) {
  const PanelLayout& layout = p.layout;
  const Index item = value_bytes(layout), pieces = ceil_div(layout.depth, p.kDepthTogether);
  constexpr Index kPairs = PanelPacking::kDepthTogether / 2;
  Arena arena(share.scratch);
  float* const rows = arena.take<float>(layout.width * kPairs);
  float* const columns = arena.take<float>(layout.width * kPairs);
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index first = unit / pieces * layout.width, k = unit % pieces * p.kDepthTogether;
    const Index width = min(layout.width, layout.outputs - first);
    const Index steps = min(p.kDepthTogether, layout.depth - k), pairs = ceil_div(steps, 2);
    float* const target =
        reinterpret_cast<float*>(p.panels + first * output_bytes(layout) + k * width * item);
    if (layout.dtype == DType::kFloat32) {
      const float* const values = reinterpret_cast<const float*>(p.values);
      p.is_transposed
          ? copy_steps(values + k * layout.outputs + first, layout.outputs, steps, width, target)
          : transpose(values + first * layout.depth + k, layout.depth, width, steps, target, width);
      clear_subnormals(target, steps * width);
      continue;
    }
    const char* const source = p.values + (first * layout.depth + k) * item;
    for (Index row = 0; row < width; ++row) {
      rows[row * kPairs + pairs - 1] = 0;
      __builtin_memcpy(rows + row * kPairs, source + row * layout.depth * item, steps * item);
    }
    const bool keeps_pairs = layout.dtype == DType::kBFloat16;
    transpose(rows, kPairs, width, pairs, keeps_pairs ? target : columns, width);
    for (Index at = 0; !keeps_pairs && at < pairs * width; at += width) {
      separate_pairs(columns + at, width, reinterpret_cast<std::uint16_t*>(target + at));
    }
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(PanelPacking, pack_panels);

}  // namespace opsmith
