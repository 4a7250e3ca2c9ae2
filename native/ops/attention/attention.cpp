#include <cmath>

#include "ops/attention/plan.h"

namespace opsmith {

enum class AttentionMethod { kFewRows, kPanels };

constexpr Choices<2> choices(AttentionMethod) { return {"few_rows", "panels"}; }

namespace {

const Registration kMethods = register_methods<AttentionMethod>("attention");

AttentionMethod choose(Index rows) {
  constexpr Index kEnoughForPanels = 8;
  return choose_method<AttentionMethod>(
      [&](AttentionMethod method) {
        return method == AttentionMethod::kPanels || rows <= kMostFewRows;
      },
      [&] {
        return rows < kEnoughForPanels ? AttentionMethod::kFewRows : AttentionMethod::kPanels;
      });
}

// Long keys are cut so that a call with few units has work for many threads. The cuts change the
// rounding, so they depend on the shapes alone.
template <class T>
void cut_keys(Attention<T>& p, Index units, AttentionMethod method) {
  constexpr Index kEnoughUnits = 32;
  const Index shortest = method == AttentionMethod::kFewRows ? 128 : 1024;
  const Index wanted = clamp(p.keys / shortest, 1, ceil_div(kEnoughUnits, units));
  p.piece_keys = round_up(ceil_div(p.keys, wanted), kKeyBlock);
  p.pieces = ceil_div(p.keys, p.piece_keys);
}

template <class T>
void attend(const AttentionPlan& plan, Attention<T> p, AttentionMethod method, const Out& out) {
  const Index groups = p.batch * p.key_heads, rows = p.queries * p.group_heads;
  const Index units = groups * ceil_div(rows, kUnitRows);
  cut_keys(p, units, method);

  T* const joined = p.result;
  RowStatistics<T>* const joined_statistics = p.statistics;
  const Index piece_rows = p.pieces > 1 ? p.pieces * groups * rows : 0;
  const Buffer pieces(piece_rows * (p.value_width + 2) * sizeof(T), "of partial results");
  if (p.pieces > 1) {
    p.result = pieces.data<T>();
    p.statistics = reinterpret_cast<RowStatistics<T>*>(p.result + piece_rows * p.value_width);
  }

  const double cost = plan.cost_of_products(sizeof(T));
  const Index bytes = attention_scratch_bytes<T>(p.width, p.value_width);
  const FlushToZero flush = flush_for_attention(cost);
  if (method == AttentionMethod::kFewRows) {
    solve_with_room(out, AttentionOfFewRows<T>{p}, units * p.pieces, cost, bytes);
  } else {
    // Their queries and sums should stay in the L2 cache.
    const Index unit_bytes = kUnitRows * (p.width + p.value_width) * sizeof(T);
    const Index together = clamp((192 << 10) / unit_bytes, 1, 4);
    solve_with_room(out, AttentionByPanels<T>{p, together}, units * p.pieces, cost,
                    together * bytes);
  }
  if (p.pieces > 1) {
    solve(out, JoinPieces<T>{p, joined, joined_statistics}, groups * rows,
          piece_rows * (20 + 0.2 * p.value_width));
  }
}

enum class Results {
  kByHead,          // (..., heads, tokens, width), like the query.
  kByToken,         // (..., tokens, heads, width), as the next dense layer reads it.
  kWithStatistics,  // By head, and then what the gradient needs of each row's softmax.
  // By token, as a softmax and two products would give them. A row that sees no key, like one with
  // a score of NaN, is then NaN, or is zeros if the weights are guarded against NaN.
  kSpeltOut,
  kSpeltOutWithGuard,
};

template <class T>
void fill_undefined_rows(const Attention<T>& p, T filling, const Out& out) {
  const Index heads = p.key_heads * p.group_heads, rows = p.batch * heads * p.queries;
  parallel_for(out.host, rows, rows, [&](const Share& share) {
    for (Index row = share.begin; row < share.end; ++row) {
      if (p.statistics[row].total > 0) continue;
      const Index head = row / p.queries, token = row % p.queries;
      const Index place = (head / heads * p.queries + token) * heads + head % heads;
      std::fill_n(p.result + place * p.value_width, p.value_width, filling);
    }
  });
}

void compute(Results results, AttentionPlan& plan, const Out& out) {
  const AttentionInputs& p = plan.inputs();
  const Dims rows = plan.rows();
  const Index heads = p.key_heads * p.group_heads;
  const bool gives_statistics = results == Results::kWithStatistics;
  const bool by_token = results != Results::kByHead && !gives_statistics && rows.count >= 2;
  Shape shape;
  by_token ? shape.add(rows.slice(0, rows.count - 2)).add(p.queries).add(heads) : shape.add(rows);
  shape.add(p.value_width);

  with_float_type(plan.dtype(), [&](auto zero) {
    using T = decltype(zero);
    if (gives_statistics) out.expect(2);
    T* const result = allocate<T>(out, shape);
    RowStatistics<T>* statistics = nullptr;
    if (gives_statistics) {
      statistics = reinterpret_cast<RowStatistics<T>*>(allocate<T>(out, Shape().add(rows).add(2)));
    }
    if (p.keys == 0 || Dims(shape).product() == 0) {
      clear(out, result, Dims(shape).product());
      return clear(out, statistics, statistics ? rows.product() : 0);
    }
    plan.locate_operands(out);
    const Index head_step = p.value_width * (by_token ? 1 : p.queries);
    const Index token_step = p.value_width * (by_token ? heads : 1);
    Attention<T> problem{p, result, head_step, token_step, statistics, 1, p.keys};
    const AttentionMethod method = running(choose(p.queries * p.group_heads));
    if (results == Results::kSpeltOut || results == Results::kSpeltOutWithGuard) {
      const Buffer room(rows.product() * sizeof(RowStatistics<T>), "of the rows' totals");
      problem.statistics = room.data<RowStatistics<T>>();
      attend(plan, problem, method, out);
      return fill_undefined_rows<T>(problem, results == Results::kSpeltOut ? NAN : 0, out);
    }
    if (statistics && method != AttentionMethod::kPanels) {
      // The gradient computes the scores in panels, and the statistics must round as they do.
      attend(plan, problem, AttentionMethod::kPanels, out);
      problem.statistics = nullptr;
    }
    attend(plan, problem, method, out);
  });
}

template <Results kResults>
void attention(const Matrix& query, const Matrix& key, const Matrix& value,
               const std::optional<Matrix>& mask, bool causal, std::optional<double> scale,
               Out out) {
  AttentionPlan plan(query, key, value, mask, causal, scale);
  compute(kResults, plan, out);
}

template <Results kResults>
Registration register_attention(const char* name) {
  return register_function<attention<kResults>>(name, "query", "key", "value", "mask", "causal",
                                                "scale", "out");
}

const Registration kAttention = register_attention<Results::kByHead>("npx.attention");
const Registration kByToken = register_attention<Results::kByToken>("npx.attention.by_token");
const Registration kWithStatistics =
    register_attention<Results::kWithStatistics>("npx.attention.with_statistics");
const Registration kSpeltOut = register_attention<Results::kSpeltOut>("npx.attention.spelt_out");
const Registration kWithGuard =
    register_attention<Results::kSpeltOutWithGuard>("npx.attention.spelt_out_with_guard");

}  // namespace
}  // namespace opsmith
