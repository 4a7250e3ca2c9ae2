// Convolution that skips the zeros in its data, of which a relu leaves half or more. Each pixel
// becomes a list of its other values, and each of those scales a row of the packed weights.
// That loads a vector for every multiply-add, so the rows must come from the L1 cache.
#include "ops/convolution/kernels/direct_unit.h"
#include "ops/convolution/kernels/packed.h"
#include "simd/compress.h"

namespace opsmith {
namespace {

using V = Vec<float>;

// Enough sums to hide the latency of a multiply-add.
constexpr int kVectors = 8, kPanels = kVectors / kNV;
constexpr Index kW = kLanes<float>, kWidth = kVectors * kW, kLine = 16;
constexpr Index kRowBytes = kNR<float> * sizeof(float);
constexpr Index kCachedBytes = 24 << 10;  // Of the weights in one pass.
static_assert(SparseConvolution::kFilters % kWidth == 0);

// For one chunk of the channels, the lists of all pixels, end to end.
struct Lists {
  float* values;
  std::uint16_t* rows;    // For each value, the bytes from the chunk's first weights to its own.
  std::uint32_t* starts;  // For each pixel, and for the end.
};

// One tap and one chunk of the channels, for kWidth filters.
struct Pass {
  Lists lists;          // From that tap's pixel.
  const Index* pixels;  // The first of each window.
  Index count;
  const float* weights;
  Index panel_stride, channels;
  float* sums;  // [window][filter]
  bool is_first, is_last;
  const float* fetched;  // Rows like those of the output, a part of which is fetched, or null.
  Index y_stride;
};

[[gnu::noinline, gnu::flatten]] void add_pass(const Pass& pass) {
  const Pass p = pass;
  const char* panels[kPanels];
  OPSMITH_UNROLL
  for (int j = 0; j < kPanels; ++j) {
    panels[j] = reinterpret_cast<const char*>(p.weights + j * p.panel_stride);
  }
  // The next pass's weights follow these, or after the last lie in the next panels.
  Index upcoming = p.channels * kRowBytes;
  if (p.is_last) upcoming += (kPanels - 1) * p.panel_stride * sizeof(float);
  const Index share = ceil_div(p.channels * kRowBytes, p.count);
  for (Index i = 0, due = upcoming; i < p.count; ++i) {
    for (due += share; upcoming < due; upcoming += 64) {
      OPSMITH_UNROLL
      for (int j = 0; j < kPanels; ++j) prefetch_far(panels[j] + upcoming);
    }
    if (p.fetched) {
      OPSMITH_UNROLL
      for (Index j = 0; j < kWidth / 2; j += kLine) prefetch_far(p.fetched + i * p.y_stride + j);
    }
    float* const total = p.sums + i * kWidth;
    V sums[kVectors] = {};
    const std::uint32_t* const list = p.lists.starts + p.pixels[i];
    for (Index k = list[0], end = list[1]; k < end; ++k) {
      const V value = splat(p.lists.values[k]);
      const Index offset = p.lists.rows[k];
      OPSMITH_UNROLL
      for (int j = 0; j < kPanels; ++j) {
        const float* row = reinterpret_cast<const float*>(panels[j] + offset);
        asm("" : "+r"(row));  // An index in each address would cost an operation for each.
        OPSMITH_UNROLL
        for (int v = 0; v < kNV; ++v) {
          sums[j * kNV + v] = fma(value, load(row + v * kW), sums[j * kNV + v]);
        }
      }
    }
    if (!p.is_first) {
      OPSMITH_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[v] += load(total + v * kW);
    }
    OPSMITH_UNROLL
    for (int v = 0; v < kVectors; ++v) store(total + v * kW, sums[v]);
  }
}

// Finishes the sums, which are [window][kWidth].
[[gnu::noinline, gnu::flatten]] void finish_sums(Epilogue<float> epilogue, const float* sums,
                                                 Index count, float* y, Index stride) {
  constexpr int kRows = 4;
  for (Index row = 0; row < count; row += kRows) {
    Index rows[kRows];
    OPSMITH_UNROLL
    for (int i = 0; i < kRows; ++i) rows[i] = min(row + i, count - 1);
    for (Index f = 0; f < kWidth; f += kW) {
      V column[kRows];
      OPSMITH_UNROLL
      for (int i = 0; i < kRows; ++i) column[i] = load(sums + rows[i] * kWidth + f);
      const Finisher<float> finisher(epilogue, Along::kFilters, f);
      finisher.store_all(column, [&](int i) { return y + rows[i] * stride + f; });
    }
  }
}

class SparseBox {
 public:
  SparseBox(const SparseConvolution& p, Index unit, Arena arena)
      : p_(p),
        g_(p.window),
        unit_(p, unit),
        filters_(split(p.filters, p.parts, unit % p.parts, kWidth)),
        seen_(grid_of(pixels_under(g_, unit_.box), 1, true)),
        count_(volume(unit_.box)),
        chunk_(even_block(p.channels, kCachedBytes / (kWidth * sizeof(float)))),
        chunks_(ceil_div(p.channels, chunk_)),
        lists_(arena.take<Lists>(chunks_)),
        pixels_(arena.take<Index>(count_)),
        sums_(arena.take<float>(count_ * kWidth)) {
    const Index cells = volume(seen_.box);
    for (Index i = 0; i < chunks_; ++i) {
      lists_[i] = {arena.take<float>(cells * chunk_), arena.take<std::uint16_t>(cells * chunk_),
                   arena.take<std::uint32_t>(cells + 1)};
      lists_[i].starts[0] = 0;
    }
  }

  bool run() const {
    if (size(filters_) == 0) return true;
    make_lists();
    locate_windows(g_, unit_.box, seen_, pixels_);
    for (Index f = filters_.begin; f < filters_.end; f += kWidth) {
      add_filters(f);
      const Epilogue<float> epilogue = from_filter(unit_.epilogue, f);
      finish_sums(epilogue, sums_, count_, unit_.y + f, unit_.out.w);
      if (!Finisher<float>::is_inlined(epilogue.activation)) {
        activate_rows(epilogue.activation, unit_.y + f, unit_.out.w, count_, kWidth);
      }
      if (cancelled()) return false;
    }
    return true;
  }

 private:
  // The padding gets empty lists, and so do the pixels that a stride passes over.
  void make_lists() const {
    const Grid in = grid_of(all_pixels(p_.batch, g_), p_.groups * p_.channels, true);
    const auto is_read = [](const WindowAxis& a, Index at) {
      return in_image(a, at) && (a.stride <= span(a) || (at + a.pad) % a.stride < span(a));
    };
    const Index next = (g_.w.stride > span(g_.w) ? min(g_.w.stride, g_.w.image) : 1) * in.w;
    Index cell = 0;
    for_each_row(seen_.box, [&](Index n, Point at) {
      const bool is_row_read = is_read(g_.d, at.d) && is_read(g_.h, at.h);
      for (; at.w < seen_.box.w.end; ++at.w, ++cell) {
        if (is_row_read && is_read(g_.w, at.w)) {
          list_pixel(p_.x + offset(in, n, at) + unit_.group * p_.channels, cell, 2 * next);
        } else {
          for (Index i = 0; i < chunks_; ++i) lists_[i].starts[cell + 1] = lists_[i].starts[cell];
        }
      }
    });
  }

  [[gnu::noinline]] void list_pixel(const float* x, Index cell, Index ahead) const {
    Bits<float> first_rows;
    OPSMITH_UNROLL
    for (int lane = 0; lane < kW; ++lane) first_rows[lane] = lane * kRowBytes;
    const Lists* next = lists_;
    for (Index left = p_.channels, chunk = chunk_; left > 0; left -= chunk, x += chunk) {
      const Lists lists = *next++;
      const Index channels = min(chunk, left);
      Index end = lists.starts[cell];
      Bits<float> rows = first_rows;
      for (Index c = 0; c < channels; c += kW, rows += int{kW * kRowBytes}) {
        prefetch_far(x + c + ahead);
        end += store_nonzeros(load_up_to(x + c, channels - c), rows, lists.values + end,
                              lists.rows + end);
      }
      lists.starts[cell + 1] = end;
    }
  }

  void add_filters(Index filter) const {
    const Index taps = tap_count(g_), depth = taps * p_.channels;
    const float* weights = p_.panels + (unit_.group * p_.filters + filter) * depth;
    const Index residual = p_.epilogue.residual_offset / Index{sizeof(float)};
    Index left = taps * chunks_;
    Point tap{};
    for (Index t = 0; t < taps; ++t, next_tap(g_, tap)) {
      for (Index i = 0; i < chunks_; ++i) {
        Lists lists = lists_[i];
        lists.starts += tap_offset(seen_, g_, tap);
        const Index channels = min(chunk_, p_.channels - i * chunk_);
        // The last passes each fetch half of the output, or of the residual.
        const float* fetched = nullptr;
        if (--left < (residual ? 4 : 2)) {
          fetched = unit_.y + filter + left % 2 * (kWidth / 2) + left / 2 * residual;
        }
        add_pass({lists, pixels_, count_, weights, depth * kNR<float>, channels, sums_, !t && !i,
                  !left, fetched, unit_.out.w});
        weights += channels * kNR<float>;
      }
    }
  }

  const SparseConvolution& p_;
  const Window& g_;
  const Unit<float> unit_;
  const Range filters_;
  const Grid seen_;  // The pixels under the box, with the padding.
  const Index count_, chunk_, chunks_;
  Lists* const lists_;
  Index* const pixels_;
  float* const sums_;
};

void sparse_convolution(const SparseConvolution& p, const Share& share) {
  for (Index unit = share.begin; unit < share.end; ++unit) {
    if (!SparseBox(p, unit, Arena(share.scratch)).run()) return;
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(SparseConvolution, sparse_convolution);

}  // namespace opsmith
