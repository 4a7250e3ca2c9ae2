// Resampling that only copies, and so keeps any dtype's bits.
#include "ops/resize/kernels/rows.h"

namespace opsmith {
namespace {

// For at least kPiece bytes. The last piece may overlap the one before it.
template <int kPiece>
OPSMITH_INLINE void copy_pieces(const char* source, Index bytes, char* target) {
  using Piece = typename VectorOf<char, kPiece>::Unaligned;
  const auto copy = [=](Index at) __attribute__((always_inline)) {
    *reinterpret_cast<Piece*>(target + at) = *reinterpret_cast<const Piece*>(source + at);
  };
  for (Index at = 0; at < bytes - kPiece; at += kPiece) {
    copy(at);
    asm("");  // A call of memcpy costs more than these few moves.
  }
  copy(bytes - kPiece);
}

// Copies pixels in the largest pieces that fit in one.
template <int kPiece = kVectorBytes>
void pick_pixels(const char* row, const Index* sources, Range pixels, Index bytes, char* target) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece) return pick_pixels<kPiece / 2>(row, sources, pixels, bytes, target);
  }
  const auto copy_all = [=](Index each) __attribute__((always_inline)) {
#pragma GCC unroll 2
    for (Index i = pixels.begin; i < pixels.end; ++i) {
      copy_pieces<kPiece>(row + sources[i] * each, each, target + i * each);
    }
  };
  bytes == kPiece ? copy_all(kPiece) : copy_all(bytes);
}

OPSMITH_INLINE void pick_lanes(const Picking& p, const float* row, Range pixels, float* target) {
  constexpr Index kW = kLanes<float>;
  alignas(kVectorBytes) float spare[2 * kW];
  const LaneReader<float> reader(p.lanes, row, p.across.inputs * p.channels, spare);
  const Index begin = pixels.begin * p.channels, end = pixels.end * p.channels;
  for (Index at = begin, entry = begin / kW; at < end; at += kW, ++entry) {
    store_up_to(target + at, reader.read(entry), end - at);
  }
}

void pick(const Picking& p, const Share& share) {
  const Index pixel = p.channels * p.item_size;
  const Index x_row = p.across.inputs * pixel, y_row = p.across.outputs * pixel;
  const char* previous = nullptr;
  for_each_unit<float>(p, share, [&](Index plane, Index row, Range pixels) {
    const Index source = plane * p.down.inputs + (p.down.sources ? p.down.sources[row] : 0);
    const char* const x = static_cast<const char*>(p.x) + source * x_row;
    char* const y = static_cast<char*>(p.y) + (plane * p.down.outputs + row) * y_row;
    // Whole vectors are picked as fast as they are copied, and from fewer lines of the cache.
    const bool is_slow = p.lanes.taps ? p.across.inputs > p.across.outputs : pixel < kVectorBytes;
    if (is_slow && p.down.sources && x == previous) {
      __builtin_memcpy(y, y - y_row, y_row);
    } else if (p.lanes.taps) {
      pick_lanes(p, reinterpret_cast<const float*>(x), pixels, reinterpret_cast<float*>(y));
    } else {
      pick_pixels(x, p.across.sources, pixels, pixel, y);
    }
    previous = x;
  });
}

}  // namespace

OPSMITH_PLAIN_KERNEL(Picking, pick);

}  // namespace opsmith
