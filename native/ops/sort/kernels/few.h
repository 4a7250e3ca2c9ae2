// Rows with only a few distinct keys. Radix passes are at their slowest there, since each count
// waits for the one before; comparing with each key in turn has no such chain.
#pragma once

#include "ops/sort/kernels/radix.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

template <class Key>
class FewKeys {
 public:
  static constexpr int kMost = 12;

  // Guesses the distinct keys from a sample. There are none if it shows too many.
  FewKeys(const Key* keys, Index count) : keys_(keys) {
    constexpr Index kSample = 96;
    if (count < 4 * kSample) return;
    const Index step = (count / kSample - 1) | 1;
    for (Index i = 0; i < kSample; ++i) {
      const Key key = keys[i * step];
      bool is_known = false;
      for (int j = 0; j < size_; ++j) is_known |= values_[j] == key;
      if (is_known) continue;
      if (size_ == kMost) {
        size_ = 0;
        return;
      }
      values_[size_++] = key;
    }
    insertion_sort(values_, size_);
  }

  int size() const { return size_; }

  // Adds to counts[v] how many keys in the range equal the v-th lowest.
  void count(Range range, Index* counts) const {
    for (int v = 0; v < size_; ++v) {
      const Key value = values_[v];
      Vec<Key> found{};
      Index i = range.begin;
#pragma GCC unroll 4
      for (; i + kLanes<Key> <= range.end; i += kLanes<Key>) found -= load(keys_ + i) == value;
      counts[v] += sum_of_lanes(found)[0];
      for (; i < range.end; ++i) counts[v] += keys_[i] == value;
    }
  }

  // Writes the positions of the v-th lowest key from order[next[v]] on, and moves `next` past them.
  void place(Range range, Index* next, Index* order) const {
    for (int v = 0; v < size_; ++v) {
      const Key *const keys = keys_, value = values_[v];
      Index* target = order + next[v];
      Index i = range.begin;
      for (; i + 64 <= range.end; i += 64) {
        std::uint64_t found = 0;
        OPSMITH_UNROLL
        for (int j = 0; j < 64; j += kLanes<Key>) {
          found |= std::uint64_t{lane_bits(load(keys + i + j) == value)} << j;
        }
        for (; found; found &= found - 1) *target++ = i + __builtin_ctzll(found);
      }
      for (; i < range.end; ++i) {
        if (keys[i] == value) *target++ = i;
      }
      next[v] = target - order;
    }
  }

  // Turns the counts of each part, kMost apart, into starts. Returns how many keys were counted.
  Index counts_to_starts(Index* counts, Index parts) const {
    Index total = 0;
    for (int v = 0; v < size_; ++v) {
      for (Index* entry = counts + v; entry < counts + parts * kMost; entry += kMost) {
        total += *entry;
        *entry = total - *entry;
      }
    }
    return total;
  }

 private:
  const Key* const keys_;
  Key values_[kMost];
  int size_ = 0;
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
