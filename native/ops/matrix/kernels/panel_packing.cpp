#include "ops/common/kernels/copy.h"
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
    const char* const source = p.values + (first * layout.depth + k) * item;
    float* const target =
        reinterpret_cast<float*>(p.panels + first * output_bytes(layout) + k * width * item);
    if (layout.dtype == DType::kFloat32) {
      transpose(reinterpret_cast<const float*>(source), layout.depth, width, steps, target, width);
      continue;
    }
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
