#include "ops/matrix/prepared.h"

#include "ops/matrix/blocking.h"
#include "ops/matrix/kernels/panels.h"

namespace opsmith {
namespace {

enum class PreparedMethod { kPlain, kStreamedPanels, kTiledPanels };

constexpr Choices<3> choices(PreparedMethod) {
  return {"plain", "streamed_panels", "tiled_panels"};
}

const Registration kMethods = register_methods<PreparedMethod>("prepared_product");

// The steps that a tile adds up before it stores its sums.
constexpr Index kMostDepthBlock = 576;

// Fewer would leave the lanes of a panel nearly empty.
constexpr Index kFewestOutputs = 8;

// One output's values, as they were stored.
void read_output(const PanelLayout& layout, const void* panels, Index output, void* values) {
  const Index lane = output % layout.width, first = output - lane;
  const Index width = min(layout.width, layout.outputs - first);
  const char* const panel = static_cast<const char*>(panels) + first * output_bytes(layout);
  const auto gather = [&](auto item) {
    const Index bytes = layout.depth * value_bytes(layout);
    const char* source = panel + lane * item;
    char* const target = static_cast<char*>(values);
    Index at = 0;
    for (; at + item <= bytes; at += item, source += width * item) {
      std::memcpy(target + at, source, item);
    }
    if (at < bytes) std::memcpy(target + at, source, 2);  // Half of a pair.
  };
  layout.dtype == DType::kFloat16 ? gather(std::integral_constant<Index, 2>{})
                                  : gather(std::integral_constant<Index, 4>{});
}

// Whether a matrix of float32 has no gaps, and this axis is its inner one.
bool lies_along(const Tensor& matrix, int inner) {
  const Index* const strides = matrix.byte_strides;
  if (!strides) return inner == 1;
  return strides[inner] == 4 && strides[1 - inner] == 4 * matrix.shape[inner];
}

// They are made of `source`, if the weight stores nothing yet.
const char* panels_of(const Weight& weight, const PanelLayout& layout, const Out& out,
                      const Tensor* source = nullptr) {
  const Index bytes = layout.outputs * output_bytes(layout);
  const auto pack = [&](const void* stored, void* form, const Out&) {
    char* const panels = static_cast<char*>(form);
    const Index pieces = ceil_div(layout.depth, PanelPacking::kDepthTogether);
    const char* const values = source ? source->data<char>() : static_cast<const char*>(stored);
    solve(out, PanelPacking{layout, values, panels, source && !lies_along(*source, 1)},
          ceil_div(layout.outputs, layout.width) * pieces, 0.5 * bytes);
    std::memset(panels + bytes, 0, kPanelSlack);
  };
  const auto unpack = [layout](const void* form, void* stored, const Out& out) {
    const Index row_bytes = layout.depth * value_bytes(layout);
    parallel_for(out.host, layout.outputs, 3.0 * layout.outputs * layout.depth,
                 [&](const Share& share) {
                   for (Index i = share.begin; i < share.end; ++i) {
                     read_output(layout, form, i, static_cast<char*>(stored) + i * row_bytes);
                   }
                 });
  };
  const auto read_row = [layout](const void* form, Index row, void* values) {
    read_output(layout, form, row, values);
  };
  return static_cast<const char*>(
      weight.packed({"panels", {layout.width}}, bytes + kPanelSlack, pack, unpack, read_row, out));
}

// Reading the weight, multiplying, and writing the result.
double panel_cost(const PanelProduct& p) {
  const double rows = p.a.count;
  return p.layout.outputs *
         (0.1 * output_bytes(p.layout) + rows * (kProductCost<float> * p.layout.depth + 0.5));
}

void solve_streamed(Isa isa, const Out& out, const PanelProduct& p) {
  const double cost = panel_cost(p);
  const Index panels = ceil_div(p.layout.outputs, p.layout.width);
  const Index group = isa == Isa::kAvx512 ? 2 : 4;
  solve_on(isa, out, StreamedPanels{p}, panels, cost,
           panels >= group * threads_for(cost) ? group : 1);
}

// Blocks of at most `tallest` rows, and more if the threads would otherwise have unequal shares.
Index row_blocks_for(Index rows, Index tallest, Index panels, Index threads) {
  const Index blocks = ceil_div(rows, tallest);
  if (blocks * panels >= 6 * threads) return blocks;
  // Each block reads the whole weight, which takes a few tiles to pay for.
  const Index lowest = (panels < threads ? 1 : 4) * TiledPanels::kTileRows;
  return max(blocks, min(round_up(blocks, threads / std::gcd(panels, threads)), rows / lowest));
}

void solve_tiled(Isa isa, const Out& out, const PanelProduct& p) {
  // A block of a shares an L2 cache of 1 MB with three blocks of panels.
  constexpr Index kBlockValues = 100 << 10, kCachedBytes = 256 << 10, kTallest = 240;
  const Index rows = p.a.count, outputs = p.layout.outputs, depth = p.layout.depth;
  const Index panels = ceil_div(outputs, p.layout.width);
  const double cost = panel_cost(p);
  const Index blocks_per_slab = max(kBlockValues / rows / p.depth_block, 1);
  const Index slab = p.depth_block * even_block(ceil_div(depth, p.depth_block), blocks_per_slab);
  const Index row_blocks =
      row_blocks_for(rows, min(kBlockValues / slab, kTallest), panels, threads_for(cost));
  // Parts of rows that lie a multiple of 8 KB apart would fill only some of the cache's sets.
  const bool is_crowded = slab < depth && p.a.step % 2048 == 0 && panels >= 4 && rows > 24;
  const bool copies_a = p.a.dtype != DType::kFloat32 || !runs_along_depth(p.a) || is_crowded;
  // Parts are few if each must copy its rows, or bring them into the cache, anew.
  const Index parts = copies_a || slab < depth
                          ? max(filter_parts(row_blocks, panels, 1, cost), ceil_div(outputs, 4096))
                          : panels;
  const bool is_weight_cached = outputs * output_bytes(p.layout) <= kCachedBytes;
  solve_on(isa, out, TiledPanels{p, row_blocks, parts, slab, copies_a, is_weight_cached},
           row_blocks * parts, cost);
}

void multiply_by_panels(PreparedMethod method, const Out& out, const Factor& a,
                        const Weight& weight, Index depth, const Epilogue<float>& epilogue,
                        float* c) {
  const Isa isa = active_isa;
  const PanelLayout layout{weight.array().shape[0], depth, panel_width(isa),
                           *float_dtype(weight.format())};
  const PanelProduct product{a,
                             layout,
                             panels_of(weight, layout, out),
                             round_up(even_block(depth, kMostDepthBlock), 16),
                             epilogue,
                             c};
  const auto flush = FlushToZero::for_product<float>(0.1 * a.count * layout.outputs * depth);
  method == PreparedMethod::kStreamedPanels ? solve_streamed(isa, out, product)
                                            : solve_tiled(isa, out, product);
}

}  // namespace

bool packs_directly(const Tensor& matrix) {
  return matrix.rank() == 2 && matrix.dtype == DType::kFloat32 && matrix.size() > 0 &&
         matrix.shape[0] >= kFewestOutputs && (lies_along(matrix, 0) || lies_along(matrix, 1));
}

void pack_directly(const Tensor& matrix, const Weight& weight, const Out& out) {
  const PanelLayout layout{matrix.shape[0], matrix.shape[1], panel_width(active_isa), matrix.dtype};
  panels_of(weight, layout, out, &matrix);
}

template <class T>
void run_prepared_product(const Out& out, Factor a, const Weight& weight, Index depth,
                          Epilogue<T> epilogue, T* c) {
  const Index outputs = weight.array().shape[0];
  const std::optional<DType> dtype = float_dtype(weight.format());
  const auto can_compute = [&](PreparedMethod method) {
    if (method == PreparedMethod::kPlain) return true;
    return sizeof(T) == 4 && dtype && dtype != DType::kFloat64 && depth > 0 &&
           (method == PreparedMethod::kTiledPanels || a.count <= StreamedPanels::kMostRows);
  };
  const auto method = running(choose_method<PreparedMethod>(can_compute, [&] {
    if (outputs < kFewestOutputs || !can_compute(PreparedMethod::kTiledPanels))
      return PreparedMethod::kPlain;
    return can_compute(PreparedMethod::kStreamedPanels) ? PreparedMethod::kStreamedPanels
                                                        : PreparedMethod::kTiledPanels;
  }));
  if constexpr (sizeof(T) == 4) {
    if (method != PreparedMethod::kPlain) {
      return multiply_by_panels(method, out, a, weight, depth, epilogue, c);
    }
  }
  Factor b = dense_factor<T>(dtype ? nullptr : weight.values<T>(out), outputs, depth);
  if (dtype) {
    b.memory = static_cast<const char*>(weight.stored(out));
    b.item_bytes = item_size(b.dtype = *dtype);
  }
  run_product<T>(out, {a, b, depth, epilogue, c});
}

template void run_prepared_product(const Out&, Factor, const Weight&, Index, Epilogue<float>,
                                   float*);
template void run_prepared_product(const Out&, Factor, const Weight&, Index, Epilogue<double>,
                                   double*);

}  // namespace opsmith
