// A row's result is the mean of its pieces' results, each weighted by its share of the softmax.
#include "ops/attention/kernels/group.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace {

template <class T>
void join_pieces(const JoinPieces<T>& p, const Share& share) {
  const Index heads = p.key_heads * p.group_heads, rows = p.batch * heads * p.queries;
  const Exponential<T> exponential(p);
  T* const weights = reinterpret_cast<T*>(share.scratch);
  for (Index row = share.begin; row < share.end; ++row) {
    const RowStatistics<T>* const statistics = p.statistics + row;
    T largest = kNoScore<T>, total = 0;
    for (Index i = 0; i < p.pieces; ++i) {
      if (statistics[i * rows].largest > largest) largest = statistics[i * rows].largest;
    }
    for (Index i = 0; i < p.pieces; ++i) {
      const RowStatistics<T> piece = statistics[i * rows];
      total += weights[i] = piece.total * exponential(splat(piece.largest), splat(largest))[0];
    }
    if (p.joined_statistics) p.joined_statistics[row] = {largest, total};

    const T factor = total == 0 ? 0 : 1 / total;
    const Index head = row / p.queries, token = row % p.queries;
    const Index offset = head / heads * heads * p.queries * p.value_width +
                         head % heads * p.result_head_step + token * p.result_token_step;
    for (Index at = 0; at < p.value_width; at += kLanes<T>) {
      Vec<T> sum{};
      for (Index i = 0; i < p.pieces; ++i) {
        const T* const piece = p.result + i * rows * p.value_width + offset;
        sum = fma(splat(weights[i] * factor), load_up_to(piece + at, p.value_width - at), sum);
      }
      store_up_to(p.joined + offset + at, sum, p.value_width - at);
    }
  }
}

}  // namespace
}  // namespace OPSMITH_ISA

OPSMITH_KERNEL(JoinPieces, join_pieces);

}  // namespace opsmith
