// The lowest keys of a stream. Of equal keys the earliest are kept, and stay in their order.
#pragma once

#include "ops/sort/kernels/radix.h"
#include "simd/shuffle.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

template <class Key>
struct Cutoff {
  Key key;
  Index ties;  // How many of the keys that equal it are wanted.
};

// The last of the `wanted` lowest keys, found a digit at a time. `spare` may be `keys`.
template <class Key>
Cutoff<Key> find_cutoff(const Key* keys, Index count, Index wanted, Key* spare) {
  constexpr int kDigitBits = 7;
  for (;; keys = spare) {
    const Summary<Key> summary = summarize(keys, count);
    if (summary.low == summary.high) return {summary.low, wanted};
    const int shift = max(0, bit_width(summary.span()) - kDigitBits);
    const auto digit_of = [&](Key key) -> Index {
      return (static_cast<Unsigned<Key>>(key) - summary.low) >> shift;
    };
    Index counts[1 << kDigitBits] = {}, digit = 0, kept = 0;
    for (Index i = 0; i < count; ++i) ++counts[digit_of(keys[i])];
    for (; wanted > counts[digit]; ++digit) wanted -= counts[digit];
    for (Index i = 0; i < count; ++i) kept += digit_of(spare[kept] = keys[i]) == digit;
    count = kept;
  }
}

// It lives at the start of `selector_bytes` of memory, and its arrays follow.
template <class Key>
class Selector {
 public:
  static Selector& start(char* memory, Index wanted) {
    Selector& s = *reinterpret_cast<Selector*>(memory);
    s.wanted_ = wanted;
    s.capacity_ = selection_capacity(wanted);
    s.size_ = 0;
    s.taken_ = 0;
    s.is_bounded_ = false;
    s.bound_ = static_cast<Key>(~Unsigned<Key>{0} >> 1);
    s.positions_ = reinterpret_cast<Index*>(memory + 256);
    s.keys_ = reinterpret_cast<Key*>(s.positions_ + s.capacity_);
    s.spare_ = s.keys_ + s.capacity_;
    return s;
  }

  // The keys at positions `first`, `first + 1` and so on. Once it has taken `patience` keys, it
  // asks `look_ahead()` for a key that the stream's wanted ones are sure not to exceed.
  template <class LookAhead>
  void feed(const Key* keys, Index count, Index first, Index patience, LookAhead look_ahead) {
    constexpr int kStep = kLanes<Key>;
    Index i = 0;
    if (size_ == 0 && wanted_ <= kStep && count >= 2 * kStep) i = seed(keys, count, first);
    for (; i < count && !is_bounded_; ++i) take(keys[i], first + i);
    for (; i + 4 * kStep <= count; i += 4 * kStep) {
      const Vec<Key> bound = splat(bound_);
      Bits<Key> below[4];
      OPSMITH_UNROLL
      for (int j = 0; j < 4; ++j) below[j] = bound > load(keys + i + j * kStep);
      if (!any(below[0] | below[1] | below[2] | below[3])) continue;
      std::uint64_t found = 0;
      OPSMITH_UNROLL
      for (int j = 0; j < 4; ++j) found |= std::uint64_t{lane_bits(below[j])} << j * kStep;
      for (; found; found &= found - 1) {
        const Index at = i + __builtin_ctzll(found);
        offer(keys[at], first + at);
      }
      if (taken_ < patience) continue;
      taken_ = kNeverAgain;
      if (const Key ceiling = look_ahead(); ceiling < bound_) bound_ = ceiling + 1;
    }
    for (; i < count; ++i) offer(keys[i], first + i);
  }

  OPSMITH_INLINE void offer(Key key, Index position) {
    if (!is_bounded_ || key < bound_) take(key, position);
  }

  // `later` saw later positions only.
  void merge(const Selector& later) {
    for (Index i = 0; i < later.size_; ++i) offer(later.keys_[i], later.positions_[i]);
  }

  // Leaves no more than the wanted candidates.
  void trim() {
    if (size_ <= wanted_) return;
    auto [bound, ties] = find_cutoff(keys_, size_, wanted_, spare_);
    Index kept = 0;
    for (Index i = 0, size = size_; i < size; ++i) {
      const Key key = keys_[kept] = keys_[i];
      positions_[kept] = positions_[i];
      ties -= key == bound;
      kept += (key < bound) | ((key == bound) & (ties >= 0));
    }
    size_ = kept;
    tighten(bound);
  }

  // Forgets the candidates, of a sample of the stream, and keeps the bound that they give.
  void start_below_sample() {
    trim();
    if (size_ == wanted_) {
      bound_ = summarize(keys_, size_).high + 1;
      is_bounded_ = true;
    }
    size_ = 0;
  }

  // So few are wanted that they are kept in order throughout.
  bool is_ordered() const { return wanted_ <= 16; }
  Key* keys() const { return keys_; }
  const Index* positions() const { return positions_; }
  Index size() const { return size_; }
  Index taken() const { return taken_; }
  bool is_bounded() const { return is_bounded_; }
  Key bound() const { return bound_; }
  // After `trim`, room for as many again.
  Index* unused_positions() const { return positions_ + wanted_; }

 private:
  static constexpr Index kNeverAgain = -(Index{1} << 62);

  void tighten(Key bound) {
    is_bounded_ = true;
    bound_ = bound < bound_ ? bound : bound_;
  }

  // Takes the first candidates from among keys that are sure to be good, since each that is later
  // displaced costs a mispredicted branch. Returns how many keys it has dealt with.
  Index seed(const Key* keys, Index count, Index first) {
    constexpr int kStep = kLanes<Key>;
    Vec<Key> lows = load(keys), at_most{};
    for (Index i = kStep; i + kStep <= count; i += kStep) lows = smaller(lows, load(keys + i));
    OPSMITH_UNROLL
    for (int lane = 0; lane < kStep; ++lane) at_most -= lows >= lows[lane];
    // As many lanes as keys are wanted reach down to this.
    const Vec<Key> ceiling =
        across_lanes(at_most >= static_cast<Key>(wanted_) ? lows : largest_lane(lows),
                     [](auto a, auto b) { return smaller(a, b); });
    Index i = 0;
    for (; !is_bounded_; i += kStep) {
      for (unsigned found = lane_bits(load(keys + i) <= ceiling); found; found &= found - 1) {
        const Index at = i + __builtin_ctz(found);
        offer(keys[at], first + at);
      }
    }
    return i;
  }

  OPSMITH_INLINE void take(Key key, Index position) {
    Key* const keys = keys_;
    Index* const positions = positions_;
    ++taken_;
    if (!is_ordered()) {
      keys[size_] = key;
      positions[size_] = position;
      if (++size_ == capacity_) trim();
      return;
    }
    Index at = size_ == wanted_ ? size_ - 1 : size_++;
    for (; at > 0 && keys[at - 1] > key; --at) {
      keys[at] = keys[at - 1];
      positions[at] = positions[at - 1];
    }
    keys[at] = key;
    positions[at] = position;
    if (size_ == wanted_) tighten(keys[size_ - 1]);
  }

  Index wanted_, capacity_, size_, taken_;
  bool is_bounded_;
  Key bound_;  // Only lower keys can still be among the best.
  Index* positions_;
  Key *keys_, *spare_;
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
