// A unit of the methods that have a filter per vector lane: a box of outputs, and some filters.
#pragma once

#include "ops/convolution/kernels/patch.h"
#include "ops/matrix/kernels/gemm.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// Copies some channels of `from` into an array that holds the box of `to`, with zeros around them.
template <class T>
void copy_padded(const T* source, const Grid& from, T* target, const Grid& to, Index channels,
                 bool channels_last) {
  fill<T>(target, volume(to.box) * channels, 0);
  const Box real = overlap(from.box, to.box);
  // A row is one run, or a run for each channel, or one for each pixel of a group.
  const bool is_one_run = channels_last && from.w == channels;
  const Index runs = is_one_run ? 1 : channels_last ? size(real.w) : channels;
  const Index length = size(real.w) * channels / max(runs, 1);
  const Index from_step = channels_last ? from.w : from.channel;
  const Index to_step = channels_last ? to.w : to.channel;
  for_each_row(real, [&](Index n, Point at) {
    const T* run = source + offset(from, n, at);
    T* place = target + offset(to, n, at);
    for (Index i = 0; i < runs; ++i, run += from_step, place += to_step) {
      copy(run, length, place);
    }
  });
}

template <class T>
struct Unit {
  Index group;
  Box box;
  Range filters;
  Grid out;
  T* y;                  // At the box's first position and the group's first filter.
  Epilogue<T> epilogue;  // From that filter.

  Unit(const Direct<T>& p, Index unit)
      : group(unit / p.parts % p.groups),
        box(nth_box(p.boxes, unit / p.parts / p.groups)),
        filters(split(p.filters, p.parts, unit % p.parts, kNR<T>)),
        out(grid_of(p.boxes.whole, p.groups * p.filters, p.channels_last)),
        y(p.y + offset(out, box.n.begin, corner(box)) + group * p.filters * out.channel),
        epilogue(from_filter(p.epilogue, group * p.filters)) {}

  // For channels last: finishes `sums`, which is (positions, stride).
  void write_pixels(const T* sums, Index stride, Index filter, Index count) const {
    for (Index i = 0, end = volume(box); i < end; ++i) {
      finish_run<Along::kFilters>(epilogue, filter, sums + i * stride, count,
                                  y + i * out.w + filter);
    }
  }

  // For channels first: where a filter's output at the box's position `i` goes.
  T* output(Index filter, Index i) const {
    return y + i / out.channel * out.n + filter * out.channel + i % out.channel;
  }

  void write_planes(const T* sums, Index stride, Range positions, Index filter, Index count) const {
    for (Index i = positions.begin, run; i < positions.end; i += run, sums += run * stride) {
      run = min(positions.end - i, out.channel - i % out.channel);
      finish_transposed<Along::kPixels>(from_filter(epilogue, filter), 1, sums, stride, run, count,
                                        output(filter, i), out.channel);
    }
  }
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
