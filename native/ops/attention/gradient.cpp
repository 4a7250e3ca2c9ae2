#include "ops/attention/kernels/gradient.h"

#include "ops/attention/plan.h"
#include "ops/common/broadcast.h"
#include "ops/common/gradients.h"

namespace opsmith {
namespace {

template <class T>
void run(const AttentionGradient<T>& p, double product_cost, const Out& out) {
  const Index units = (p.dmask ? 1 : p.batch * p.key_heads) * p.row_parts * p.key_parts;
  const int products = 2 + !!p.dquery + !!p.dkey + !!p.dvalue;
  solve_with_room(out, p, units, products * product_cost,
                  2 * attention_scratch_bytes<T>(p.width, p.value_width));
}

// A thread that takes whole groups needs five products for each block. If there are too few groups
// for that, the queries' gradient is cut by rows and the others by keys, and they need seven.
template <class T>
void differentiate_operands(const AttentionGradient<T>& p, double product_cost, const Out& out) {
  const Index groups = p.batch * p.key_heads, threads = threads_for(5 * product_cost);
  if (5 * round_up(groups, threads) <= 7 * groups) return run(p, product_cost, out);
  const Index parts = ceil_div(8 * threads, groups);
  AttentionGradient<T> by_rows = p, by_keys = p;
  by_rows.dkey = by_rows.dvalue = by_keys.dquery = nullptr;
  by_rows.row_parts = min(parts, ceil_div(p.queries * p.group_heads, kUnitRows));
  by_keys.key_parts = min(parts, ceil_div(p.keys, kKeyBlock));
  if (p.dquery) run(by_rows, product_cost, out);
  if (p.dkey || p.dvalue) run(by_keys, product_cost, out);
}

// Rows that share a row of the mask add to it one after another, so only the keys can be cut.
template <class T>
void differentiate_mask(AttentionGradient<T> p, Dims rows, Dims mask, double product_cost,
                        const Out& out) {
  Shape scores, padded;
  scores.add(rows).add(p.keys);
  for (int axis = mask.count; axis <= rows.count; ++axis) padded.add(1);
  Rows listed;
  // A number that is added to a whole row changes nothing.
  if (list_broadcast_rows(padded.add(mask), scores, rows.count, listed) == 0) return;
  p.dmask_rows = &listed;
  p.key_parts = min(threads_for(2 * product_cost), ceil_div(p.keys, kKeyBlock));
  run(p, product_cost, out);
}

void attention_gradient(const Matrix& query, const Matrix& key, const Matrix& value,
                        const std::optional<Matrix>& mask, bool causal, std::optional<double> scale,
                        const Floats& result, const Floats& statistics, const Floats& grad,
                        bool of_query, bool of_key, bool of_value, bool of_mask, Out out) {
  AttentionPlan plan(query, key, value, mask, causal, scale);
  const AttentionInputs& inputs = plan.inputs();
  Shape shape, pairs;
  shape.add(plan.rows()).add(inputs.value_width), pairs.add(plan.rows()).add(2);
  require(result.shape == shape, "result must have shape ", Dims(shape), ", got ", result.shape);
  require(statistics.shape == pairs, "statistics must have shape ", Dims(pairs), ", got ",
          statistics.shape);
  check_grad(grad, shape);
  require(of_query || of_key || of_value || of_mask, "no gradient is wanted");
  require(!of_mask || (mask && is_float(mask->dtype)), "only a mask of floats has a gradient");

  with_float_type(result.dtype, [&](auto zero) {
    using T = decltype(zero);
    out.expect(of_query + of_key + of_value + of_mask);
    T* const dquery = of_query ? allocate<T>(out, query.shape) : nullptr;
    T* const dkey = of_key ? allocate<T>(out, key.shape) : nullptr;
    T* const dvalue = of_value ? allocate<T>(out, value.shape) : nullptr;
    T* const dmask = of_mask ? allocate<T>(out, mask->shape) : nullptr;
    if (dmask) clear(out, dmask, mask->size());
    if (inputs.keys == 0 || result.size() == 0) {
      if (dquery) clear(out, dquery, query.size());
      if (dkey) clear(out, dkey, key.size());
      if (dvalue) clear(out, dvalue, value.size());
      return;
    }
    plan.locate_operands(out);
    const AttentionGradient<T> none{
        inputs, result.data<T>(), grad.data<T>(), statistics.data<RowStatistics<T>>(), 1, 1};
    const double product_cost = plan.cost_of_products(sizeof(T)) / 2;
    const FlushToZero flush = flush_for_attention(2 * product_cost);
    AttentionGradient<T> of_operands = none, of_biases = none;
    of_operands.dquery = dquery, of_operands.dkey = dkey, of_operands.dvalue = dvalue;
    of_biases.dmask = dmask;
    if (of_query || of_key || of_value) differentiate_operands(of_operands, product_cost, out);
    if (of_mask) differentiate_mask(of_biases, plan.rows(), mask->shape, product_cost, out);
  });
}

const Registration kGradient = register_function<attention_gradient>(
    "npx.attention.gradient", "query", "key", "value", "mask", "causal", "scale", "result",
    "statistics", "grad", "of_query", "of_key", "of_value", "of_mask", "out");

}  // namespace
}  // namespace opsmith
