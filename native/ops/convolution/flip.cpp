#include "ops/convolution/flip.h"

#include <cmath>

#include "runtime/buffer.h"

namespace opsmith {
namespace {

// Reverses the taps and swaps channels with filters. Returns whether all weights are finite.
template <class T>
bool flip_weights(const Out& out, const Convolution<T>& p, T* result) {
  // As in the convolution that this is the transpose of.
  const Index taps = tap_count(p.window), channels = p.filters, filters = p.channels;
  const Index from_channel = p.channels_last ? 1 : taps, from_tap = p.channels_last ? channels : 1;
  const Index to_filter = p.channels_last ? 1 : taps, to_tap = p.channels_last ? filters : 1;
  constexpr Index kBlock = 16;
  const Index blocks = ceil_div(channels, kBlock);
  std::atomic<bool> is_finite{true};
  parallel_for(out.host, p.groups * blocks, 1.5 * p.groups * filters * channels * taps,
               [&](const Share& share) {
                 bool finite = true;
                 for (Index unit = share.begin; unit < share.end; ++unit) {
                   const Index group = unit / blocks * filters * channels * taps,
                               first = unit % blocks * kBlock;
                   for (Index f = 0; f < filters; ++f) {
                     for (Index c = first; c < min(first + kBlock, channels); ++c) {
                       const T* from = p.weight + group + f * channels * taps + c * from_channel;
                       T* to = result + group + c * filters * taps + f * to_filter +
                               (taps - 1) * to_tap;
                       for (Index t = 0; t < taps; ++t, from += from_tap, to -= to_tap) {
                         finite &= std::isfinite(*to = *from);
                       }
                     }
                   }
                 }
                 if (!finite) is_finite = false;
               });
  return is_finite;
}

}  // namespace

template <class T>
bool run_flipped(const Out& out, const Convolution<T>& p, std::optional<Summation> summation) {
  const Buffer weights(p.groups * p.channels * p.filters * tap_count(p.window) * sizeof(T),
                       "to flip the weights");
  if (!flip_weights(out, p, weights.data<T>())) return false;
  ConvolutionShape shape = flipped(p);
  shape.prepared = nullptr;
  run_plan<T>(out, {shape, p.x, weights.data<T>(), p.epilogue, p.y},
              choose_convolution(shape, summation));
  return true;
}

template bool run_flipped(const Out&, const Convolution<float>&, std::optional<Summation>);
template bool run_flipped(const Out&, const Convolution<double>&, std::optional<Summation>);

}  // namespace opsmith
