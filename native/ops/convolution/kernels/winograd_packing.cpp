#include "ops/convolution/kernels/winograd_filters.h"

namespace opsmith {
namespace {

using namespace winograd;

void pack_vector(const WinogradPacking& p, Index group, Range filters, V* columns) {
  const Index slices = p.window.d.kernel, panel = filters.begin / kPanel * kPanel;
  const Index width = round_up(min(kPanel, p.filters - panel), kW);
  const KeptFilters kept(p, p.form, group, filters.begin);
  float* const in_panel = KeptFilters(p, p.form, group, panel).weights + (filters.begin - panel);
  Energies energies;
  for (Index slice = 0; slice < slices; ++slice) {
    for (Index c = 0; c < p.channels; c += kW) {
      const Range channels{c, min(c + kW, p.channels)};
      const Index row = slice * p.channels + c;
      if (p.form.is_transformed) {
        read_filters<true>(p, group, filters, slice, channels, in_panel + row * width,
                           slices * p.channels * width, width, columns, energies);
      } else {
        read_filters<false>(p, group, filters, slice, channels, kept.weights + row * 9 * kW, kW,
                            9 * kW, columns, energies);
      }
    }
  }
  *kept.bounds = energies.bounds();
}

void winograd_packing(const WinogradPacking& p, const Share& share) {
  const Index parts = ceil_div(p.filters, kDirectFilters);
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index first = unit % parts * kDirectFilters, end = min(first + kDirectFilters, p.filters);
    for (Index f = first; f < end; f += kW) {
      pack_vector(p, unit / parts, {f, min(f + kW, end)}, reinterpret_cast<V*>(share.scratch));
    }
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(WinogradPacking, winograd_packing);

}  // namespace opsmith
