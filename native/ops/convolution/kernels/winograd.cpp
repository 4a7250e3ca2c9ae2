// 3x3 convolution in 4x4 tiles, with 36 multiplications per tile where the plain sum has 144.
//
// Transforms are vectorised across channels or filters, so an image of any size fills the lanes.
// In 3-D, each plane of the output is an image, and the planes under it count as more channels.
// Weights are transformed a cache-sized panel at a time and never stored whole.
// The outputs that fail a check of winograd_guard.h are then summed plainly.
#include "ops/convolution/kernels/convolution.h"
#include "ops/convolution/kernels/winograd_guard.h"
#include "ops/convolution/kernels/winograd_transforms.h"
#include "ops/matrix/kernels/dot.h"
#include "ops/matrix/kernels/gemm.h"

namespace opsmith {
namespace {

using namespace winograd;

constexpr Index kW = kLanes<float>, kPanel = kNR<float>, kTile = WinogradConvolution::kTile;
constexpr Index kLine = 16;  // Floats. Added to strides, so that the 36 points fall in 36 sets.

// Stores wait for their cache lines one after another, so this fetches that of the next round.
OPSMITH_INLINE void store_before(float* target, V value, Index next) {
  store(target, value);
  if constexpr (kVectorBytes == 64) prefetch(target + next);
}

// Tiles side by side in one plane of an image.
struct Strip {
  Index first, count;  // Within the block.
  Index image, plane, top, left;
};

class Block {
 public:
  Block(const WinogradConvolution& p, Index group, Range tiles, char* scratch)
      : p_(p),
        d_(p.window.d),
        h_(p.window.h),
        w_(p.window.w),
        group_(group),
        tiles_(tiles),
        count_(size(tiles)),
        in_(p.groups * p.channels, image_size(p.window), p.channels_last),
        out_(p.groups * p.filters, window_count(p.window), p.channels_last),
        chunk_(round_up(even_block(p.channels, 64), kW)),
        chunks_(ceil_div(p.channels, chunk_)),
        input_stride_(count_ * chunk_ + kLine),
        weight_stride_(chunk_ * kPanel + kLine),
        product_stride_(count_ * kPanel + kLine) {
    Arena arena(scratch);
    const Index widest = kTile * count_ + 2;
    weights_ = arena.take<float>(kPoints * weight_stride_);
    products_ = arena.take<float>(kPoints * product_stride_);
    pixels_ = arena.take<V>(kSide * widest);
    peaks_ = arena.take<V>(kSide * widest);
    columns_ = arena.take<V>(d_.kernel * 9 * kW);
    suspects_ = arena.take<Suspects>(count_ * kTile * kTile);
    too_wide_ = arena.take<bool>(count_);
    tile_peaks_ = arena.take<float>(count_);
    patches_ = arena.take<float>(kRepairsTogether * d_.kernel * 9 * p.channels);
    inputs_ = arena.take<float>(d_.kernel * chunks_ * kPoints * input_stride_);
  }

  void run(Range filters) {
    for_each_strip([&](const Strip& strip) { transform_strip(strip); });
    for (Index first = filters.begin; first < filters.end; first += kSuspectBits) {
      const Range batch{first, min(first + kSuspectBits, filters.end)};
      for (Index i = 0; i < count_ * kTile * kTile; ++i) suspects_[i] = 0;
      Suspects wide_filters = 0;
      for (Index f = batch.begin; f < batch.end; f += kPanel) {
        const Range panel{f, min(f + kPanel, batch.end)};
        wide_filters |= multiply_panel(panel) << (f - batch.begin);
        for_each_strip([&](const Strip& strip) { write_strip(strip, panel, batch.begin); });
      }
      repair(batch, wide_filters);
      if (cancelled()) return;
    }
  }

 private:
  // For each output pixel, a bit per filter.
  using Suspects = std::uint64_t;
  static constexpr Index kSuspectBits = 64;
  static constexpr int kRepairsTogether = kRegisters / 4;

  static Suspects as_suspects(Bits<float> mask) {
    Suspects bits = 0;
    for (int lane = 0; lane < kW; ++lane) bits |= static_cast<Suspects>(mask[lane] & 1) << lane;
    return bits;
  }

  template <class Visit>
  void for_each_strip(Visit visit) const {
    const Index across = ceil_div(w_.windows, kTile), down = ceil_div(h_.windows, kTile);
    for (Index tile = tiles_.begin, count; tile < tiles_.end; tile += count) {
      const Index row = tile / across, column = tile % across, plane = row / down;
      count = min(across - column, tiles_.end - tile);
      visit(Strip{tile - tiles_.begin, count, plane / d_.windows, plane % d_.windows,
                  row % down * kTile, column * kTile});
    }
  }

  // Fetches one of `parts` parts of a strip in kW planes, which are too many for the hardware.
  void fetch_rows(const float* first, Index plane, Index rows, Index pitch, Index width, Index part,
                  Index parts) const {
    if (p_.channels_last) return;
    for (Index c = part; c < kW; c += parts) prefetch_rows(first + c * plane, pitch, rows, width);
  }

  float* inputs_of(Index slice, Index channel) const {
    return inputs_ + (slice * chunks_ + channel / chunk_) * kPoints * input_stride_;
  }

  // The part of a strip under one tap along the depth. It also raises peaks_.
  [[gnu::noinline]] void transform_slice(const Strip& strip, Index slice, Range rows,
                                         Range columns) {
    const Index width = kTile * strip.count + 2, plane = position(d_, strip.plane, slice);
    const Index top = plane * h_.image + strip.top - h_.pad, left = strip.left - w_.pad;
    if (!in_image(d_, plane)) rows = {};
    for (Index i = 0; i < kSide * width; ++i) pixels_[i] = V{};

    for (Index c = 0; c < p_.channels; c += kW) {
      const Index lanes = min(kW, p_.channels - c);
      for (Index row = rows.begin; row < rows.end; ++row) {
        const float* x = p_.x + in_.at(strip.image, group_ * p_.channels + c,
                                       (top + row) * w_.image + left + columns.begin);
        V *pixels = pixels_ + row * width + columns.begin, *peaks = peaks_ + (pixels - pixels_);
        if (p_.channels_last) {
          for (Index i = 0; i < size(columns); ++i, x += in_.pixel) {
            pixels[i] = load_up_to(x, lanes);
            prefetch_far(x + kW + kLine - 1);  // The next channels, which may be the next group's.
          }
        } else {
          transpose(x, in_.channel, lanes, size(columns), reinterpret_cast<float*>(pixels), kW,
                    true);
        }
        for (Index i = 0; i < size(columns); ++i) peaks[i] = larger(magnitude(pixels[i]), peaks[i]);
      }
      float* target = inputs_of(slice, c) + c % chunk_;
      for (Index t = 0; t < strip.count; ++t) {
        if (c + kW < p_.channels && size(rows)) {
          fetch_rows(p_.x + in_.at(strip.image, group_ * p_.channels + c + kW,
                                   (top + rows.begin) * w_.image + left + columns.begin),
                     in_.channel, size(rows), w_.image, size(columns), t, strip.count);
        }
        transform_tile(pixels_ + t * kTile, width, target + (strip.first + t) * chunk_);
      }
    }
  }

  // Fills inputs_, which is [slice][chunk][point][tile][channel], too_wide_ and tile_peaks_.
  void transform_strip(const Strip& strip) {
    const Index width = kTile * strip.count + 2;
    const Range rows = inside(strip.top - h_.pad, 1, h_.image, kSide);
    const Range columns = inside(strip.left - w_.pad, 1, w_.image, width);
    for (Index i = 0; i < kSide * width; ++i) peaks_[i] = V{};
    for (Index slice = 0; slice < d_.kernel; ++slice) transform_slice(strip, slice, rows, columns);

    for (Index t = 0; t < strip.count; ++t) {
      V least = splat(kInfinity<float>), most{};
      for (Index row = rows.begin; row < rows.end; ++row) {
        for (Index i = max(t * kTile, columns.begin); i < min(t * kTile + kSide, columns.end);
             ++i) {
          const V peak = largest_lane(peaks_[row * width + i]);
          least = smaller(least, peak);
          most = larger(most, peak);
        }
      }
      too_wide_[strip.first + t] = most[0] > kPixelRange * least[0];
      tile_peaks_[strip.first + t] = most[0];
    }
  }

  [[gnu::noinline]] void transform_tile(const V* pixels, Index width, float* target) const {
    const Index stride = input_stride_, next = chunk_;
    V half[kSide][kSide];
    OPSMITH_UNROLL
    for (int j = 0; j < kSide; ++j) {
      V column[kSide];
      OPSMITH_UNROLL
      for (int i = 0; i < kSide; ++i) column[i] = pixels[i * width + j];
      transform_inputs(column, half[j]);
    }
    OPSMITH_UNROLL
    for (int i = 0; i < kSide; ++i) {
      V row[kSide], points[kSide];
      OPSMITH_UNROLL
      for (int j = 0; j < kSide; ++j) row[j] = half[j][i];
      transform_inputs(row, points);
      OPSMITH_UNROLL
      for (int j = 0; j < kSide; ++j, target += stride) store_before(target, points[j], next);
    }
  }

  // Fills weights_, which is [point][channel][filter], for up to kW filters and channels, and adds
  // the squares of each tap to `energies`, and the weights' bits to `bits`.
  [[gnu::noinline]] void transform_filters(Range filters, Index slice, Range channels,
                                           float* target, V* energies, Bits<float>& bits) const {
    const Index taps = 9 * d_.kernel, depth = taps * p_.channels, stride = weight_stride_;
    const float* weight = p_.weight + (group_ * p_.filters + filters.begin) * depth;
    float* columns = reinterpret_cast<float*>(columns_);
    const Steps steps(kW, taps, p_.channels_last);
    const Index first = channels.begin, count = size(channels);
    if (p_.channels_last) {
      for (Index tap = 9 * slice; tap < 9 * slice + 9; ++tap) {
        transpose(weight + tap * p_.channels + first, depth, size(filters), count,
                  columns + tap * kW * kW, kW, true);
      }
    } else {
      transpose(weight + taps * first, depth, size(filters), taps * count, columns, kW, true);
    }
    Bits<float> seen = bits;
    for (Index c = 0; c < count; ++c, target += kPanel) {
      // Filter c's next weights, which are too short a run for the hardware to foresee.
      const float* next =
          weight + c * depth +
          (p_.channels_last ? 9 * slice * p_.channels + first + kLine : taps * (first + kW));
      const Index lines = p_.channels_last ? 9 : 9 * kW / kLine + 1;
      for (Index i = 0; i < lines; ++i)
        prefetch(next + i * (p_.channels_last ? p_.channels : kLine));
      const V* const square = columns_ + steps.at(0, c, 9 * slice);
      const auto g = [&](int tap) { return square[tap * steps.pixel]; };
      OPSMITH_UNROLL
      for (int tap = 0; tap < 9; ++tap) {
        energies[tap] = fma(g(tap), g(tap), energies[tap]);
        seen |= bits_of(g(tap));
      }
      V half[3][kSide];
      OPSMITH_UNROLL
      for (int j = 0; j < 3; ++j) transform_weights(g(j), g(3 + j), g(6 + j), half[j]);
      float* point = target;
      OPSMITH_UNROLL
      for (int i = 0; i < kSide; ++i) {
        V points[kSide];
        transform_weights(half[0][i], half[1][i], half[2][i], points);
        OPSMITH_UNROLL
        for (int j = 0; j < kSide; ++j, point += stride) {
          store_before(point, points[j], kPanel);
          asm("" : "+r"(point));  // One running pointer, not 36 spilled ones.
        }
      }
    }
    bits = seen;
  }

  // Fills products_, which is [point][tile][filter]. Returns the wide-ranging filters.
  Suspects multiply_panel(Range filters) {
    V energies[kNV][9] = {};
    Bits<float> bits[kNV] = {};
    for (Index step = 0; step < d_.kernel * chunks_; ++step) {
      const Index slice = step / chunks_, c = step % chunks_ * chunk_;
      const Range channels{c, min(c + chunk_, p_.channels)};
      // Filters innermost, so that each cache line is written whole while it is in L1.
      for (Index first = c; first < channels.end; first += kW) {
        for (Index f = filters.begin; f < filters.end; f += kW) {
          transform_filters({f, min(f + kW, filters.end)}, slice,
                            {first, min(first + kW, channels.end)},
                            weights_ + (first - c) * kPanel + (f - filters.begin),
                            energies[(f - filters.begin) / kW], bits[(f - filters.begin) / kW]);
        }
      }
      const float* inputs = inputs_of(slice, c);
      for (Index point = 0; point < kPoints; ++point) {
        multiply<float>({count_, round_up(size(filters), kW), size(channels),
                         inputs + point * input_stride_, chunk_, weights_ + point * weight_stride_,
                         kPanel, products_ + point * product_stride_, kPanel, step > 0});
      }
    }
    Suspects wide = 0;
    for (int v = 0; v < kNV; ++v) {
      V least = energies[v][0], most = least;
      for (const V& energy : energies[v]) {
        least = smaller(least, energy);
        most = larger(most, energy);
      }
      wide |= as_suspects(most > kTapRange * kTapRange * least) << v * kW;
      gains_[v] = 1 + square_root(most);
      is_live_[v] = (bits[v] & INT32_MAX) != 0;
    }
    return wide;
  }

  [[gnu::noinline]] void write_strip(const Strip& strip, Range filters, Index first_suspect) {
    const Index width = kTile * strip.count, columns = min(width, w_.windows - strip.left);
    const Index rows = min(kTile, h_.windows - strip.top);
    const Index top = strip.plane * h_.windows + strip.top;
    for (Index f = filters.begin; f < filters.end; f += kW) {
      const Index lanes = min(kW, filters.end - f), filter = group_ * p_.filters + f;
      for (Index t = 0; t < strip.count; ++t) {
        const Index tile = strip.first + t;
        fetch_rows(p_.y + out_.at(strip.image, filter, top * w_.windows + strip.left), out_.channel,
                   rows, w_.windows, columns, t, strip.count);
        const Index v = (f - filters.begin) / kW;
        const float peak = tile_peaks_[tile];
        const V faint = peak > 0 ? blend(is_live_[v], (gains_[v] + peak) * kUnderflow, V{}) : V{};
        sum_tile(products_ + tile * kPanel + (f - filters.begin), pixels_ + t * kTile, width, rows,
                 min(kTile, columns - t * kTile), suspects_ + tile * kTile * kTile,
                 f - first_suspect, faint);
      }
      for (Index row = 0; row < rows; ++row) {
        float* y = p_.y + out_.at(strip.image, filter, (top + row) * w_.windows + strip.left);
        const V* pixels = pixels_ + row * width;
        if (p_.channels_last) {
          const Finisher<float> finisher(p_.epilogue, Along::kFilters, filter, lanes);
          for (Index i = 0; i < columns; ++i, y += out_.pixel) {
            finisher.store(y, pixels[i], lanes);
            prefetch_far(y + kW + kLine - 1);
          }
        } else {
          finish_transposed<Along::kPixels>(from_filter(p_.epilogue, filter), 1,
                                            reinterpret_cast<const float*>(pixels), kW, columns,
                                            lanes, y, out_.channel);
        }
      }
    }
  }

  [[gnu::noinline]] void sum_tile(const float* products, V* pixels, Index width, Index rows,
                                  Index columns, Suspects* suspects, Index first_bit,
                                  V faint) const {
    const Index stride = product_stride_;
    V half[kSide][kTile], scales[kSide];
    OPSMITH_UNROLL
    for (int i = 0; i < kSide; ++i) {
      V row[kSide];
      OPSMITH_UNROLL
      for (int j = 0; j < kSide; ++j, products += stride) row[j] = load(products);
      transform_products(row, half[i]);
      scales[i] = error_scale(row);
    }
    const V scale = error_scale(scales), small = scale * (1 / kCancellationOfSeveral);

    V sizes[kTile][kTile], least = splat(kInfinity<float>), sum{};
    Bits<float> small_count{};
    OPSMITH_UNROLL
    for (int j = 0; j < kTile; ++j) {
      V column[kSide], outputs[kTile];
      OPSMITH_UNROLL
      for (int i = 0; i < kSide; ++i) column[i] = half[i][j];
      transform_products(column, outputs);
      OPSMITH_UNROLL
      for (int i = 0; i < kTile; ++i) {
        pixels[i * width + j] = outputs[i];
        sizes[i][j] = magnitude(outputs[i]);
        if (i >= rows || j >= columns) continue;
        least = smaller(least, sizes[i][j]);
        small_count -= sizes[i][j] < small;
        sum += outputs[i];
      }
    }

    const V floor = larger(small_count >= kSeveral ? small : scale * (1 / kCancellation), faint);
    const auto not_finite = sum - sum != 0;
    if (!any((least < floor) | not_finite)) return;
    for (int i = 0; i < kTile * kTile; ++i) {
      const auto bad = (sizes[i / kTile][i % kTile] < floor) | not_finite;
      if (any(bad)) suspects[i] |= as_suspects(bad) << first_bit;
    }
  }

  // An output pixel, and the filters for which it needs the plain sum.
  struct Repair {
    float* y;
    Suspects bits;
  };

  // Sums kPixels patches for the filters that any of them needs. No sum depends on its company.
  template <int kPixels>
  [[gnu::noinline]] void sum_plainly(const Repair* repairs, const float* patches,
                                     Range filters) const {
    const Index depth = d_.kernel * 9 * p_.channels;
    Suspects left = 0;
    for (int i = 0; i < kPixels; ++i) left |= repairs[i].bits;
    while (left) {
      Index bit = __builtin_ctzll(left);
      const auto recompute = [&](auto& totals) {
        constexpr int kFilters = sizeof totals[0] / sizeof(double);
        const Index first = group_ * p_.filters + filters.begin + bit;
        add_dot_products(patches, p_.weight + first * depth, depth, depth, totals);
        for (Index f = first; f < first + kFilters; ++f, ++bit) {
          for (int i = 0; i < kPixels; ++i) {
            if (!(repairs[i].bits >> bit & 1)) continue;
            finish_one<float>(p_.epilogue, f, totals[i][f - first],
                              repairs[i].y + f * out_.channel);
          }
          left &= left - 1;
        }
      };
      constexpr int kRun = kPixels > 1 ? 3 : 8;
      double one[kPixels][1] = {}, run[kPixels][kRun] = {};
      (~left >> bit & ((1 << kRun) - 1)) == 0 && bit + kRun <= kSuspectBits ? recompute(run)
                                                                            : recompute(one);
    }
  }

  // Pixels with many suspects wait for others, with which they share each load of the weights.
  [[gnu::noinline]] void repair(Range filters, Suspects wide_filters) const {
    const Index depth = d_.kernel * 9 * p_.channels;
    const Suspects all = ~Suspects{0} >> (kSuspectBits - size(filters));
    Repair waiting[kRepairsTogether];
    Index count = 0;
    for_each_strip([&](const Strip& strip) {
      for (Index i = 0; i < strip.count * kTile * kTile; ++i) {
        const Index t = i / (kTile * kTile), tile = strip.first + t;
        const Suspects own = too_wide_[tile] ? all : suspects_[strip.first * kTile * kTile + i];
        const Suspects bits = (own | wide_filters) & all;
        if (!bits) continue;
        const Point window{strip.plane, strip.top + i / kTile % kTile,
                           strip.left + t * kTile + i % kTile};
        if (window.h >= h_.windows || window.w >= w_.windows) continue;
        float* const patch = patches_ + count * depth;
        gather_window(p_, strip.image, group_, window, patch);
        waiting[count] = {
            p_.y +
                out_.at(strip.image, 0, (window.d * h_.windows + window.h) * w_.windows + window.w),
            bits};
        if (!wide_filters && 4 * __builtin_popcountll(bits) < size(filters)) {
          sum_plainly<1>(waiting + count, patch, filters);
        } else if (++count == kRepairsTogether) {
          sum_plainly<kRepairsTogether>(waiting, patches_, filters);
          count = 0;
        }
      }
    });
    for (Index i = 0; i < count; ++i) sum_plainly<1>(waiting + i, patches_ + i * depth, filters);
  }

  const WinogradConvolution& p_;
  const WindowAxis d_, h_, w_;
  const Index group_;
  const Range tiles_;
  const Index count_;
  const Steps in_, out_;
  const Index chunk_;                                          // Channels multiplied at a time.
  const Index chunks_;                                         // For each tap along the depth.
  const Index input_stride_, weight_stride_, product_stride_;  // From one point to the next.
  float *inputs_, *weights_, *products_, *patches_, *tile_peaks_;
  V *pixels_, *peaks_, *columns_;
  Suspects* suspects_;
  bool* too_wide_;
  // For the panel's filters: one more than their magnitudes, and which of them are not all zeros.
  V gains_[kNV];
  Bits<float> is_live_[kNV];
};

void winograd_convolution(const WinogradConvolution& p, const Share& share) {
  const auto [blocks, parts] = p.blocking;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Range part = split(p.filters, parts, unit % parts, kPanel);
    const Range block = split(tile_count(p.batch, p.window), blocks, unit / parts % blocks);
    if (size(part) && size(block)) Block(p, unit / parts / blocks, block, share.scratch).run(part);
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(WinogradConvolution, winograd_convolution);

}  // namespace opsmith
