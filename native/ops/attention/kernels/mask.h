// Reading a block of a mask as the numbers to add to the scores.
#pragma once

#include "ops/attention/kernels/group.h"
#include "simd/flags.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// How much of a block's keys its rows see.
enum class Sight {
  kNone,
  kSome,  // Or all, but with a bias.
  kAll,
};

// A hidden key stays hidden, whatever its score.
template <class V>
OPSMITH_INLINE V with_bias(V score, V early_scale, V bias) {
  return bias == kHidden<Lane<V>> ? bias : fma(score, early_scale, bias);
}

template <class T>
class MaskBlock {
 public:
  MaskBlock(const Heads& mask, Index most_rows, Arena& arena)
      : mask_(mask),
        is_bool_(mask.dtype == DType::kBool),
        room_(arena.take<T>(most_rows * kKeyBlock)) {}

  // Finds these rows of the mask, for at most kKeyBlock keys. Without a mask, all is seen.
  OPSMITH_INLINE Sight read(const Group& group, const Row* rows, Index count, Range keys) {
    if (!mask_.memory) return Sight::kAll;
    keys_ = size(keys);
    const Index step = mask_.element_step;
    const bool is_ready = is_bool_ ? step == 1 : step == sizeof(T) && mask_.dtype == kDTypeOf<T>;
    for (Index i = 0; i < count; ++i) {
      const char* const row = group.mask(rows[i]) + keys.begin * step;
      rows_[i] = is_ready ? row : convert(row, room_ + i * kKeyBlock);
    }
    return survey(count);
  }

  // The keys without the last ones that a row hides, as it does padding.
  Range trimmed(const Group& group, Row row, Range keys) {
    const Sight sight = read(group, &row, 1, keys);
    if (sight != Sight::kSome) return {keys.begin, sight == Sight::kAll ? keys.end : keys.begin};
    T all[kKeyBlock];
    for (Index at = 0; at < keys_; at += kLanes<T>) store(all + at, biases(0, at));
    Index count = keys_;
    while (count > 0 && all[count - 1] == kHidden<T>) --count;
    return {keys.begin, keys.begin + count};
  }

  // For a vector of keys, from `at` on. Lanes beyond the last key hold no number in particular.
  OPSMITH_INLINE Vec<T> biases(Index row, Index at) const {
    if (!is_bool_) return load_up_to(static_cast<const T*>(rows_[row]) + at, keys_ - at);
    const auto* const flags = static_cast<const std::uint8_t*>(rows_[row]) + at;
    return blend(false_lanes_up_to<T>(flags, keys_ - at), splat(kHidden<T>), Vec<T>{});
  }

  // What follows those keys in the row: the CPU follows too few rows at once to foresee it.
  OPSMITH_INLINE void fetch_next_block(Index row, Index at) const {
    const Index item_bytes = is_bool_ ? 1 : sizeof(T);
    prefetch_far(static_cast<const char*>(rows_[row]) +
                 (at + kKeyBlock + kLanes<T> - 1) * item_bytes);
  }

 private:
  // To contiguous bools, or numbers of T.
  [[gnu::noinline]] const void* convert(const char* row, T* target) const {
    if (is_bool_) return gather<1>(row, target);
    alignas(8) char gathered[kKeyBlock * 8];
    const void* const numbers = mask_.dtype == DType::kFloat64   ? gather<8>(row, gathered)
                                : mask_.dtype == DType::kFloat32 ? gather<4>(row, gathered)
                                                                 : gather<2>(row, gathered);
    caster(mask_.dtype, kDTypeOf<T>)(numbers, 0, 1, keys_, target, 0);
    return target;
  }

  template <Index kBytes>
  const void* gather(const char* row, void* target) const {
    const Index step = mask_.element_step, count = keys_;
    if (step == kBytes) return row;
#pragma GCC unroll 4
    for (Index i = 0; i < count; ++i) {
      __builtin_memcpy(static_cast<char*>(target) + i * kBytes, row + i * step, kBytes);
    }
    return target;
  }

  Sight survey(Index count) const {
    Bits<T> changes{}, shows{};
    for (Index row = 0; row < count; ++row) {
      for (Index at = 0; at < keys_; at += kLanes<T>) {
        const Vec<T> bias = biases(row, at);
        const Bits<T> is_key = first_lanes<T>(min(keys_ - at, kLanes<T>));
        changes |= bits_of(magnitude(bias)) & is_key;
        shows |= (bits_of(bias) ^ bits_of(splat(kHidden<T>))) & is_key;
      }
      if (any(changes != 0) && any(shows != 0)) return Sight::kSome;
    }
    return any(shows != 0) ? Sight::kAll : Sight::kNone;
  }

  const Heads& mask_;
  const bool is_bool_;
  T* const room_;
  const void* rows_[kUnitRows];
  Index keys_ = 0;
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
