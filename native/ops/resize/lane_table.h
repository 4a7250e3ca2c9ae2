// A table laid out for vectors that hold several pixels each.
#pragma once

#include "ops/resize/table.h"
#include "runtime/buffer.h"

namespace opsmith {

template <class T>
class LaneTable {
  using Offset = typename LaneTaps<T>::Offset;

 public:
  // It is to serve this many rows, and stays empty if they are better done pixel by pixel.
  LaneTable(const Table<T>& table, Index channels, Index rows, Isa isa)
      : lanes_((isa == Isa::kAvx512 ? 64
                : isa == Isa::kAvx2 ? 32
                                    : 16) /
               sizeof(T)),
        taps_(taps_if_worthwhile(table, channels, rows)),
        entries_(ceil_div(table.outputs() * channels, lanes_) * taps_),
        memory_(entries_ * (lanes_ * (sizeof(T) + sizeof(Offset)) + sizeof(Index)), "of taps") {
    Index pixel = 0, channel = 0;
    for (Index entry = 0; entry < entries_; entry += taps_) {
      for (Index lane = 0; lane < lanes_; ++lane) {
        const Index first = table.starts[min(pixel, table.outputs())];
        const Index count = table.starts[min(pixel + 1, table.outputs())] - first;
        for (Index tap = 0; tap < taps_; ++tap) {
          const Index at = (entry + tap) * lanes_ + lane;
          offsets()[at] =
              tap < count ? table.sources[first + tap] * channels + channel : LaneTaps<T>::kNoTap;
          weights()[at] = tap < count ? table.weights[first + tap] : 0;
        }
        if (++channel == channels) channel = 0, ++pixel;
      }
    }
    for (Index entry = 0; entry < entries_; ++entry) {
      bases()[entry] = rebase(offsets() + entry * lanes_, table.inputs * channels);
    }
  }

  LaneTaps<T> view() const { return {taps_, bases(), offsets(), weights()}; }

 private:
  Index taps_if_worthwhile(const Table<T>& table, Index channels, Index rows) const {
    constexpr Index kFewestRows = 3, kMostOffsets = 1 << 21;
    if (channels >= lanes_ || rows < kFewestRows || table.inputs * channels > INT32_MAX) return 0;
    // Such taps are scattered, and a load for each channel would be slower than one for all.
    if (channels >= 4 && table.inputs > 2 * table.outputs()) return 0;
    const Index taps = table.most_taps();
    const bool fits =
        taps <= LaneTaps<T>::kMostTaps && taps * table.outputs() * channels <= kMostOffsets;
    return fits ? taps : 0;
  }

  // Makes the offsets count from two vectors within the row that hold them all, if there are such.
  Index rebase(Offset* offsets, Index row_length) const {
    Index base = max(row_length - 2 * lanes_, 0), highest = 0;
    for (Index lane = 0; lane < lanes_; ++lane) {
      if (offsets[lane] >= 0) base = min(base, offsets[lane]);
      highest = max(highest, offsets[lane]);
    }
    if (highest - base >= 2 * lanes_) return LaneTaps<T>::kScattered;
    for (Index lane = 0; lane < lanes_; ++lane) {
      if (offsets[lane] >= 0) offsets[lane] -= base;
    }
    return base;
  }

  T* weights() const { return memory_.data<T>(); }
  Offset* offsets() const { return memory_.data<Offset>() + entries_ * lanes_; }
  Index* bases() const { return reinterpret_cast<Index*>(offsets() + entries_ * lanes_); }

  const Index lanes_, taps_, entries_;
  const Buffer memory_;
};

}  // namespace opsmith
