// Each pixel is loaded once for all of a tile's windows. Pixels are found through a table of their
// addresses, in which the padding is a pixel of zeros, so the image's edges are no special case.
#include "ops/convolution/kernels/tiled_depthwise.h"

#include "ops/common/kernels/prefetch.h"
#include "ops/convolution/kernels/patch.h"

namespace opsmith {
namespace {

using V = Vec<float>;

constexpr Index kW = kLanes<float>, kBytes = sizeof(float);
constexpr int kNarrowTile = TiledDepthwise::kNarrowTile, kWideTile = 7;
constexpr int kTallTile = kRegisters == 32 ? 2 : 1;
constexpr Index kPiece = 16 * kWideTile;  // The most windows of a row that one table serves.
constexpr Index kTablePitch = 2 * kPiece + 24;

// What all tiles have in common.
struct Layer {
  const float* weights;  // (taps, channels)
  Index channels, y_stride;
  Index lead;  // The vectors start this many channels early, which aligns all but the outer two.
  Epilogue<float> epilogue;
  // The next rows of the data and of the result, which tiles fetch, or null if those are cached.
  mutable const float *next_x, *next_y;
};

template <int kVectors>
OPSMITH_INLINE void fetch(const float*& next) {
  OPSMITH_UNROLL
  for (int i = 0; i < kVectors * kW; i += 16) prefetch_far(next + i);
  next += kVectors * kW;
}

// Every channel of kRows by kColumns windows, whose first pixel's address is at `table`.
template <int kKernel, int kStride, int kRows, int kColumns>
[[gnu::noinline, gnu::flatten]] void sum_tile(const Layer& layer, const Index* table, float* y) {
  constexpr int kHeight = (kRows - 1) * kStride + kKernel;
  constexpr int kWidth = (kColumns - 1) * kStride + kKernel;
  for (Index next = -layer.lead; next < layer.channels; next += kW) {
    const Index c = clamp(next, 0, layer.channels - kW);
    const float* weight = layer.weights + c;
    if (layer.next_x) {
      fetch<kRows * kColumns * kStride * kStride>(layer.next_x);
      fetch<kRows * kColumns>(layer.next_y);
    }
    V sums[kRows * kColumns] = {}, weights[kKernel][kKernel];
    OPSMITH_UNROLL
    for (int i = 0; i < kHeight; ++i) {
      OPSMITH_UNROLL
      for (int j = 0; j < kKernel; ++j) {
        if (i >= kKernel) continue;
        asm("" : "+r"(weight));  // One running pointer, not a spilled one for each tap.
        weights[i][j] = load(weight);
        weight += layer.channels;
      }
      OPSMITH_UNROLL
      for (int j = 0; j < kWidth; ++j) {
        const float* const source = reinterpret_cast<const float*>(table[i * kTablePitch + j]);
        const V pixel = in_register(load(source + c));
        OPSMITH_UNROLL
        for (int n = 0; n < kRows * kKernel; ++n) {
          const int row = n / kKernel, down = i - row * kStride;
          const int across = n % kKernel, column = (j - across) / kStride;
          if (down < 0 || down >= kKernel) continue;
          if (j < across || (j - across) % kStride || column >= kColumns) continue;
          V& sum = sums[row * kColumns + column];
          sum = in_register(fma(weights[down][across], pixel, sum));
        }
      }
    }
    asm volatile("" ::: "memory");  // Or each address would be worked out early, and spilled.
    const Index down = layer.y_stride, across = layer.channels;
    Finisher<float>(layer.epilogue, Along::kFilters, c).store_all(sums, [=](int i) {
      return y + c + i / kColumns * down + i % kColumns * across;
    });
  }
  if (Finisher<float>::is_inlined(layer.epilogue.activation)) return;
  activate_rows(layer.epilogue.activation, y, layer.y_stride, kRows, kColumns * layer.channels);
}

// A last tile overlaps the one before it.
template <int kKernel, int kStride, int kRows>
void sum_band(const Layer& layer, const Index* table, Index width, float* y) {
  for (Index next = 0, count; next < width; next += count) {
    const Index left = width - next;
    const bool is_wide = width >= kWideTile && left > kNarrowTile && left != 2 * kNarrowTile;
    count = is_wide ? kWideTile : kNarrowTile;
    const Index first = min(next, width - count);
    const auto sum = is_wide ? sum_tile<kKernel, kStride, kRows, kWideTile>
                             : sum_tile<kKernel, kStride, kRows, kNarrowTile>;
    sum(layer, table + first * kStride, y + first * layer.channels);
  }
}

template <int kRows>
auto sum_band_for(const WindowAxis& w) {
  if (w.kernel == 3) return w.stride == 1 ? sum_band<3, 1, kRows> : sum_band<3, 2, kRows>;
  return w.stride == 1 ? sum_band<5, 1, kRows> : sum_band<5, 2, kRows>;
}

// Fills the table for these windows of an image.
void locate_pixels(const TiledDepthwise& p, const float* image, Range rows, Range columns,
                   const float* zeros, Index* table) {
  const WindowAxis &h = p.window.h, &w = p.window.w;
  const Index top = position(h, rows.begin, 0), left = position(w, columns.begin, 0);
  const Index width = (size(columns) - 1) * w.stride + w.kernel, step = p.groups * kBytes;
  const Index padding = reinterpret_cast<Index>(zeros);
  const Range real = inside(left, 1, w.image, width);
  Vec<Index> steps;
  OPSMITH_UNROLL
  for (int i = 0; i < kLanes<Index>; ++i) steps[i] = i * step;
  for (Index row = top; row < position(h, rows.end - 1, h.kernel); ++row, table += kTablePitch) {
    const Range seen = in_image(h, row) ? real : Range{};
    for (Index j = 0; j < seen.begin; ++j) table[j] = padding;
    for (Index j = seen.begin; j < seen.end; j += kLanes<Index>) {
      store(table + j,
            steps + (reinterpret_cast<Index>(image) + (row * w.image + left + j) * step));
    }
    for (Index j = seen.end; j < width; j += kLanes<Index>) store(table + j, splat(padding));
  }
}

void tiled_depthwise(const TiledDepthwise& p, const Share& share) {
  const WindowAxis &h = p.window.h, &w = p.window.w;
  const Index channels = p.groups, taps = h.kernel * w.kernel, x_stride = w.image * channels;
  Arena arena(share.scratch);
  Index* const table = arena.take<Index>(((kTallTile - 1) * h.stride + h.kernel) * kTablePitch);
  float* const zeros = arena.take<float>(channels);
  fill<float>(zeros, channels, 0);
  // A vector that straddles two cache lines takes twice as long, which is worth one more in eight.
  const bool aligns = channels % kW == 0 && channels >= 8 * kW;
  const Index lead = aligns ? reinterpret_cast<Index>(p.x) / kBytes % kW : 0;
  Layer layer{p.by_tap, channels, w.windows * channels, lead, p.epilogue, nullptr, nullptr};
  if (!p.by_tap) {
    float* const weights = arena.take<float>(taps * channels + kW) + lead;
    transpose(p.weight, taps, channels, taps, weights, channels);
    layer.weights = weights;
  }
  const Index pieces = ceil_div(w.windows, kPiece);
  for (Index unit = share.begin, count; unit < share.end; unit += count) {
    const Index row = unit % h.windows;
    count = min(min(h.windows - row, share.end - unit), kTallTile);
    const float* const image = p.x + unit / h.windows * h.image * x_stride;
    float* const y = p.y + unit * layer.y_stride;
    if (p.fetches) {
      layer.next_x = image + position(h, row + count - 1, h.kernel) * x_stride;
      layer.next_y = y + count * layer.y_stride;
    }
    const auto sum = count == 1 ? sum_band_for<1>(w) : sum_band_for<kTallTile>(w);
    for (Index piece = 0; piece < pieces; ++piece) {
      const Range columns = pieces == 1 ? Range{0, w.windows} : split(w.windows, pieces, piece);
      locate_pixels(p, image, {row, row + count}, columns, p.padding ? p.padding : zeros, table);
      sum(layer, table, size(columns), y + columns.begin * channels);
    }
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(TiledDepthwise, tiled_depthwise);

}  // namespace opsmith
