// Attention, a block of keys at a time, with a softmax that is corrected as larger scores turn up.
//
// A *group* is one key head of one batch entry, with the query heads that share it. Its *rows* are
// those heads' queries, token by token, so that rows which are computed together see the same keys.
#pragma once

#include "ffi/value.h"
#include "ops/common/kernels/problem.h"

namespace opsmith {

inline constexpr Index kKeyBlock = 64;

// The rows of a unit of `panels`, on any instruction set, and the most that `few_rows` takes.
inline constexpr Index kUnitRows = 64, kMostFewRows = 16;

// An array of (..., heads, tokens, width), in any dtype. Steps are in bytes, and 0 if it
// broadcasts.
struct Heads {
  const char* memory;
  Index head_step, token_step;
  Index element_step;  // Only a mask's may differ from the size of an element.
  DType dtype;
};

struct LeadingAxis {
  Index size, query_step, key_step, value_step, mask_step;
};

struct AttentionInputs {
  Heads query, key, value, mask;  // Without a mask, its memory is null.
  const LeadingAxis* leading;     // Innermost first. Their sizes multiply to `batch`.
  Index batch, key_heads, group_heads, queries, keys, width, value_width;
  bool is_causal;
  // Their product is the scale. The first comes before the mask, and the second is free: it is part
  // of the exponential.
  double early_scale, late_scale;
};

// What a row's softmax needs besides its scores: weight = exp((score - largest) * late) / total.
template <class T>
struct RowStatistics {
  T largest, total;
};

// The keys are cut into pieces of `piece_keys`, each of which gives a whole set of results.
template <class T>
struct Attention : AttentionInputs {
  T* result;
  Index result_head_step, result_token_step;  // In elements.
  RowStatistics<T>* statistics;               // Of (pieces, batch, heads, queries), or null.
  Index pieces, piece_keys;
};

// A unit is kUnitRows rows of a group, with a piece of its keys. Each row has a lane.
template <class T>
struct AttentionByPanels : Attention<T> {
  Index units_together;  // How many may share one pass over the keys.
};

// A unit is a group, with a piece of its keys. Each key has a lane, and then each column of values.
template <class T>
struct AttentionOfFewRows : Attention<T> {};

// Joins the pieces' results. A unit is a query of one head.
template <class T>
struct JoinPieces : Attention<T> {
  T* joined;
  RowStatistics<T>* joined_statistics;  // May be null.
};

// No kernel takes more scratch memory than this, for each unit that it holds at once.
template <class T>
static constexpr Index attention_scratch_bytes(Index width, Index value_width) {
  return 4 * kUnitRows * (width + value_width + 4 * kKeyBlock) * sizeof(T);
}

}  // namespace opsmith
