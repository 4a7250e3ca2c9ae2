// 3x3 convolution in 4x4 tiles, with 36 multiplications per tile where the plain sum has 144.
//
// Transforms are vectorised across channels or filters, so an image of any size fills the lanes.
// In 3-D, each plane of the output is an image, and the planes under it count as more channels.
// Plain weights are transformed a cache-sized panel at a time and never stored whole. Prepared ones
// are kept transformed, or else transformed in registers by winograd_fused.h.
// The outputs that fail a check of winograd_guard.h are then summed plainly.
#include "ops/convolution/kernels/winograd_fused.h"
#include "ops/matrix/kernels/dot.h"

namespace opsmith {
namespace {

using namespace winograd;

constexpr Index kTile = WinogradConvolution::kTile;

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
        is_fused_(p.form.memory && !p.form.is_transformed),
        together_(is_fused_ ? kFusedTiles : count_),
        chunk_(is_fused_ ? kFusedChannels
                         : round_up(even_block(p.channels, p.form.memory ? 256 : 64), kW)),
        chunks_(ceil_div(p.channels, chunk_)),
        panel_(is_fused_ ? kW : kPanel),
        input_stride_(together_ * chunk_ + kLine),
        weight_stride_(p.form.memory ? 0 : chunk_ * kPanel + kLine),
        product_stride_(is_fused_ ? kFusedTiles * kW : count_ * kPanel + kLine),
        sets_(ceil_div(count_, together_)) {
    Arena arena(scratch);
    const Index widest = kTile * count_ + 2;
    weights_ = arena.take<float>(kPoints * weight_stride_);
    products_ = arena.take<float>(sets_ * kPoints * product_stride_);
    pixels_ = arena.take<V>(kSide * widest);
    peaks_ = arena.take<V>(kSide * widest);
    columns_ = arena.take<V>(d_.kernel * 9 * kW);
    suspects_ = arena.take<Suspects>(count_ * kTile * kTile);
    too_wide_ = arena.take<bool>(count_);
    tile_peaks_ = arena.take<float>(count_);
    patches_ = arena.take<float>(kRepairsTogether * d_.kernel * 9 * p.channels);
    inputs_ = arena.take<float>(d_.kernel * chunks_ * sets_ * kPoints * input_stride_);
  }

  void run(Range filters) {
    clear_spare_tiles();
    for_each_strip([&](const Strip& strip) { transform_strip(strip); });
    for (Index first = filters.begin; first < filters.end; first += kSuspectBits) {
      const Range batch{first, min(first + kSuspectBits, filters.end)};
      for (Index i = 0; i < count_ * kTile * kTile; ++i) suspects_[i] = 0;
      Suspects wide_filters = 0;
      for (Index f = batch.begin; f < batch.end; f += panel_) {
        const Range panel{f, min(f + panel_, batch.end)};
        is_fused_        ? multiply_vector(f)
        : p_.form.memory ? multiply_kept(panel)
                         : multiply_panel(panel);
        for (Index i = 0; i < size(panel); i += kW) {
          wide_filters |= as_suspects(bounds_[i / kW].is_wide) << (f + i - batch.begin);
        }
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
    return inputs_ + (slice * chunks_ + channel / chunk_) * sets_ * kPoints * input_stride_;
  }

  // Where a tile's first point lies, given the steps from point to point and from tile to tile.
  Index place_of(Index tile, Index stride, Index step) const {
    return is_fused_ ? tile / kFusedTiles * kPoints * stride + tile % kFusedTiles * step
                     : tile * step;
  }

  // The last set is multiplied whole, and stale subnormals would slow it.
  void clear_spare_tiles() const {
    const Index spare = sets_ * together_ - count_;
    for (Index step = 0; spare && step < d_.kernel * chunks_; ++step) {
      float* const first = inputs_of(0, step * chunk_) + place_of(count_, input_stride_, chunk_);
      for (Index i = 0; i < kPoints; ++i) fill<float>(first + i * input_stride_, spare * chunk_, 0);
    }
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
        transform_tile(pixels_ + t * kTile, width,
                       target + place_of(strip.first + t, input_stride_, chunk_));
      }
    }
  }

  // Fills inputs_, which is [slice][chunk][set][point][tile][channel], too_wide_ and tile_peaks_.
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

  // Each of the next three fills bounds_, and products_, which is [set][point][tile][filter].
  void multiply_panel(Range filters) {
    Energies energies[kNV];
    for (Index step = 0; step < d_.kernel * chunks_; ++step) {
      const Index slice = step / chunks_, c = step % chunks_ * chunk_;
      const Range channels{c, min(c + chunk_, p_.channels)};
      // Filters innermost, so that each cache line is written whole while it is in L1.
      for (Index first = c; first < channels.end; first += kW) {
        for (Index f = filters.begin; f < filters.end; f += kW) {
          read_filters<true>(p_, group_, {f, min(f + kW, filters.end)}, slice,
                             {first, min(first + kW, channels.end)},
                             weights_ + (first - c) * kPanel + (f - filters.begin), weight_stride_,
                             kPanel, columns_, energies[(f - filters.begin) / kW]);
        }
      }
      const float* inputs = inputs_of(slice, c);
      for (Index point = 0; point < kPoints; ++point) {
        multiply<float>({count_, round_up(size(filters), kW), size(channels),
                         inputs + point * input_stride_, chunk_, weights_ + point * weight_stride_,
                         kPanel, products_ + point * product_stride_, kPanel, step > 0});
      }
    }
    for (int v = 0; v < kNV; ++v) bounds_[v] = energies[v].bounds();
  }

  void multiply_kept(Range filters) {
    const KeptFilters kept(p_, p_.form, group_, filters.begin);
    const Index width = round_up(size(filters), kW);
    const float* weights = kept.weights;
    for (Index point = 0; point < kPoints; ++point) {
      for (Index step = 0; step < d_.kernel * chunks_; ++step) {
        const Index c = step % chunks_ * chunk_, depth = min(chunk_, p_.channels - c);
        Gemm<float> product{
            count_, width,   depth, inputs_of(step / chunks_, c) + point * input_stride_,
            chunk_, weights, width, products_ + point * product_stride_,
            kPanel, step > 0};
        weights += depth * width;
        product.upcoming = {weights, depth, width};
        multiply(product);
      }
    }
    for (Index v = 0; v < width / kW; ++v) bounds_[v] = kept.bounds[v];
  }

  void multiply_vector(Index filter) {
    const KeptFilters kept(p_, p_.form, group_, filter);
    const float* weights = kept.weights;
    for (Index step = 0; step < d_.kernel * chunks_; ++step) {
      const Index c = step % chunks_ * chunk_, depth = min(chunk_, p_.channels - c);
      const float* const next = weights + depth * 9 * kW;
      FusedProduct product{inputs_of(step / chunks_, c),
                           weights,
                           depth,
                           products_,
                           step > 0,
                           reinterpret_cast<const char*>(next),
                           ceil_div(9 * kVectorBytes, 2 * kSide * sets_)};
      for (Index set = 0; set < sets_; ++set) {
        multiply_fused(product);
        product.inputs += kPoints * input_stride_;
        product.products += kPoints * product_stride_;
      }
      weights = next;
    }
    bounds_[0] = *kept.bounds;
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
        const Bounds& bounds = bounds_[(f - filters.begin) / kW];
        const float peak = tile_peaks_[tile];
        const V faint =
            peak > 0 ? blend(bounds.is_live, (bounds.gains + peak) * kUnderflow, V{}) : V{};
        sum_tile(products_ + place_of(tile, product_stride_, panel_) + (f - filters.begin),
                 pixels_ + t * kTile, width, rows, min(kTile, columns - t * kTile),
                 suspects_ + tile * kTile * kTile, f - first_suspect, faint);
      }
      for (Index row = 0; row < rows; ++row) {
        float* y = p_.y + out_.at(strip.image, filter, (top + row) * w_.windows + strip.left);
        const V* pixels = pixels_ + row * width;
        if (p_.channels_last) {
          const Finisher<float> finisher(p_.epilogue, Along::kFilters, filter, lanes);
          for (Index i = 0; i < columns; ++i, y += out_.pixel) {
            store_up_to(y, finisher.before_curve(pixels[i], y, lanes), lanes);
            prefetch_far(y + kW + kLine - 1);
          }
        } else {
          finish_transposed<Along::kPixels>(from_filter(p_.epilogue, filter), 1,
                                            reinterpret_cast<const float*>(pixels), kW, columns,
                                            lanes, y, out_.channel);
        }
      }
    }
    const ActivationType activation = p_.epilogue.activation;
    for (Index row = top; p_.channels_last && is_curved(activation) && row < top + rows; ++row) {
      const Index first = group_ * p_.filters + filters.begin;
      float* const y = p_.y + out_.at(strip.image, first, row * w_.windows + strip.left);
      size(filters) == out_.pixel
          ? activate_rows(activation, y, 0, 1, columns * out_.pixel)
          : activate_rows(activation, y, out_.pixel, columns, size(filters));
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
  const bool is_fused_;
  const Index together_;  // Tiles in a set, which are multiplied at a time.
  const Index chunk_;     // Channels multiplied at a time.
  const Index chunks_;    // For each tap along the depth.
  const Index panel_;     // Filters multiplied at a time.
  const Index input_stride_, weight_stride_, product_stride_;  // From one point to the next.
  const Index sets_;
  float *inputs_, *weights_, *products_, *patches_, *tile_peaks_;
  V *pixels_, *peaks_, *columns_;
  Suspects* suspects_;
  bool* too_wide_;
  Bounds bounds_[kNV];  // Of the panel's filters.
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
