// Doubling narrow pixels: each is widened to an integer of twice its size, and fills both halves.
#include "ops/resize/kernels/pass.h"
#include "simd/vector.h"

namespace opsmith {
namespace {

// Reads rows in the largest pieces that fit in one. The last may overlap the one before it.
template <class Pixel, class Pair, int kPiece = kVectorBytes / 2>
void double_rows(const Doubling& p, const Share& share) {
  const Index bytes = p.row_bytes, repeats = p.repeats;
  if constexpr (kPiece > sizeof(Pixel)) {
    if (bytes < kPiece) return double_rows<Pixel, Pair, kPiece / 2>(p, share);
  }
  const char* x = static_cast<const char*>(p.x) + share.begin * bytes;
  char* y = static_cast<char*>(p.y) + share.begin * repeats * 2 * bytes;
  const auto copy = [&](Index at) __attribute__((always_inline)) {
    typename VectorOf<Pixel, kPiece>::Type pixels;
    __builtin_memcpy(&pixels, x + at, kPiece);
    using Pairs = typename VectorOf<Pair, 2 * kPiece>::Type;
    Pairs pairs = __builtin_convertvector(pixels, Pairs);
    pairs |= pairs << 8 * sizeof(Pixel);
    __builtin_memcpy(y + 2 * at, &pairs, sizeof pairs);
  };
  for (Index rows = size(share); rows > 0; --rows, x += bytes) {
    for (Index i = 0; i < repeats; ++i, y += 2 * bytes) {
      for (Index at = 0; at < bytes - kPiece; at += kPiece) copy(at);
      copy(bytes - kPiece);
    }
  }
}

void double_pixels(const Doubling& p, const Share& share) {
  if (p.pixel_bytes == 1) return double_rows<std::uint8_t, std::uint16_t>(p, share);
  if (p.pixel_bytes == 2) return double_rows<std::uint16_t, std::uint32_t>(p, share);
  double_rows<std::uint32_t, std::uint64_t>(p, share);
}

}  // namespace

OPSMITH_PLAIN_KERNEL(Doubling, double_pixels);

}  // namespace opsmith
