// A prepared weight as panels, and the products that read them.
#pragma once

#include "ops/matrix/kernels/factor.h"
#include "runtime/isa.h"

namespace opsmith {

// The outputs of a register tile.
static constexpr Index panel_width(Isa isa) {
#ifdef __aarch64__
  constexpr Index kBaselineWidth = 16;
#else
  constexpr Index kBaselineWidth = 8;
#endif
  return isa == Isa::kAvx512 ? 64 : isa == Isa::kAvx2 ? 16 : kBaselineWidth;
}

// A matrix of (outputs, depth), cut into panels of `width` outputs; the last has what is left.
// A panel holds its outputs' values for one step of the depth, then for the next, so a product
// reads it from end to end. bfloat16 instead holds two steps in each 32 bits, which a shift and a
// mask turn into floats.
struct PanelLayout {
  Index outputs, depth, width;
  DType dtype;  // float32, float16 or bfloat16.
};

// A narrow panel is read in whole vectors, so this much follows the last one.
inline constexpr Index kPanelSlack = 64;

static constexpr Index value_bytes(const PanelLayout& layout) {
  return layout.dtype == DType::kFloat32 ? 4 : 2;
}

// What one output takes. 16-bit values fill whole pairs.
static constexpr Index output_bytes(const PanelLayout& layout) {
  return round_up(layout.depth * value_bytes(layout), 4);
}

// From values in C order, or from float32 in Fortran order.
// Units are (panel, kDepthTogether steps).
struct PanelPacking {
  static constexpr Index kDepthTogether = 256;

  PanelLayout layout;
  const char* values;
  char* panels;
  bool is_transposed;
};

// c = epilogue(a weight^T). Each sum is taken in order, over blocks of the depth that nothing else
// decides, so a row's result depends neither on the method nor on the other rows.
struct PanelProduct {
  Factor a;
  PanelLayout layout;
  const char* panels;
  Index depth_block;  // Even.
  Epilogue<float> epilogue;
  float* c;
};

// For rows so few that reading the weight is the work. A unit is a panel.
struct StreamedPanels {
  static constexpr Index kMostRows = 3;

  const PanelProduct& product;
};

// By register tiles. A block of a's rows, `slab` deep, stays in the L2 cache while panels pass.
// Units are (block of rows, part of the outputs).
struct TiledPanels {
  static constexpr Index kTileRows = 6;

  const PanelProduct& product;
  Index row_blocks, parts;
  Index slab;  // Whole blocks of the depth.
  bool copies_a;
  bool is_weight_cached;  // Whether it stays there from one block of rows to the next.
};

}  // namespace opsmith
