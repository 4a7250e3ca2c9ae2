// The arguments that the recurrent functions share.
#pragma once

#include <limits>

#include "ops/indexing/indices.h"
#include "ops/recurrent/kernels/recurrence.h"
#include "runtime/buffer.h"

namespace opsmith {

constexpr Choices<5> choices(Cell) {
  return {"lstm", "gru", "rnn_relu", "rnn_tanh", "gru_reset_first"};
}

inline void check_sequences(const Tensor& array, const char* name) {
  require(array.rank() == 3, name, " must have shape (steps, batch, features), got ", array.shape);
}

template <int kRank>
void check_shape(const Tensor& array, const char* name, const Index (&sizes)[kRank]) {
  const Dims wanted{sizes, kRank};
  require(array.shape == wanted, name, " must have shape ", wanted, ", got ", array.shape);
}

inline CellClip checked_clip(Cell cell, std::optional<double> low, std::optional<double> high,
                             std::optional<bool> clips_nan) {
  constexpr double kEndless = std::numeric_limits<double>::infinity();
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if (!low && !high) return {-kEndless, kEndless, kNan};
  require(low && high, "lstm_state_clip_min and lstm_state_clip_max must be given together");
  require(cell == Cell::kLstm, "lstm_state_clip_min and lstm_state_clip_max need mode 'lstm'");
  require(*low <= *high, "lstm_state_clip_min must be at most lstm_state_clip_max, got ", *low,
          " and ", *high);
  return {*low, *high, clips_nan.value_or(false) ? *low : kNan};
}

// A checked copy, which no other thread can change. Making it reads the elements.
class SequenceLengths {
 public:
  SequenceLengths(const std::optional<Indices>& given, const char* name, Index steps)
      : copy_(given ? given->size() * sizeof(Index) : 0, "for the sequences' lengths") {
    if (!given) return;
    with_indices(*given, [&](const auto* lengths) {
      for (Index i = 0; i < given->size(); ++i) {
        const auto length = lengths[i];
        require(in_range(length, steps + 1) && std::floor(length) == length, name, " holds ",
                length, ", but must hold whole numbers from 0 to ", steps);
        copy_.data<Index>()[i] = static_cast<Index>(length);
      }
    });
  }

  const Index* data() const { return copy_.data<Index>(); }

 private:
  const Buffer copy_;
};

}  // namespace opsmith
