// What summing and picking share: the order of the units, and reading a tap into each lane.
#pragma once

#include "ops/resize/kernels/pass.h"
#include "simd/vector.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Calls `body(plane, row, pixels)` for each unit.
template <class T, class Body>
OPSMITH_INLINE void for_each_unit(const Pass<T>& p, const Share& share, Body body) {
  const Index width = p.across.outputs, runs = ceil_div(width, p.run);
  const Index first_row = share.begin / runs;
  Index plane = first_row / p.down.outputs, row = first_row % p.down.outputs;
  Index pixel = share.begin % runs * p.run;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    body(plane, row, Range{pixel, min(pixel + p.run, width)});
    if ((pixel += p.run) < width) continue;
    pixel = 0;
    if (++row < p.down.outputs) continue;
    row = 0;
    ++plane;
  }
}

template <class T>
class LaneReader {
  static constexpr Index kW = kLanes<T>;
  using Offset = typename LaneTaps<T>::Offset;

 public:
  // Entries load two whole vectors, so a shorter row is read from a copy in `spare`.
  OPSMITH_INLINE LaneReader(const LaneTaps<T>& taps, const T* row, Index length, T* spare)
      : bases_(taps.bases), offsets_(taps.offsets), row_(length < 2 * kW ? spare : row) {
    if (length >= 2 * kW) return;
    store(spare, load_up_to(row, length));
    store(spare + kW, length > kW ? load_first(row + kW, length - kW) : Vec<T>{});
  }

  // Lanes without a tap get any of the row's values.
  OPSMITH_INLINE Vec<T> read(Index entry) const {
    const Index base = bases_[entry];
#ifndef __clang__  // It has no shuffle by a variable.
    if (__builtin_expect(base != LaneTaps<T>::kScattered, true)) {
      return __builtin_shuffle(load(row_ + base), load(row_ + base + kW), offsets(entry));
    }
#endif
    return gather(row_ + max(base, 0), offsets_ + entry * kW,
                  std::make_integer_sequence<int, kW>{});
  }

  OPSMITH_INLINE Vec<T> read_or_zero(Index entry) const {
    return blend(offsets(entry), Vec<T>{}, read(entry));
  }

 private:
  OPSMITH_INLINE Bits<T> offsets(Index entry) const { return load(offsets_ + entry * kW); }

  template <int... kAt>
  OPSMITH_INLINE static Vec<T> gather(const T* row, const Offset* offsets,
                                      std::integer_sequence<int, kAt...>) {
    return Vec<T>{row[offsets[kAt] & ~LaneTaps<T>::kNoTap]...};
  }

  const Index* bases_;
  const Offset* offsets_;
  const T* row_;
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
