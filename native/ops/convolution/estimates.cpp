#include "ops/convolution/estimates.h"

#include <cmath>

#include "ops/convolution/kernels/packed.h"
#include "ops/convolution/kernels/pixel_lanes.h"
#include "ops/convolution/kernels/resident.h"
#include "ops/matrix/blocking.h"

namespace opsmith {
namespace {

// The largest of the pixel lanes' boxes of at most `most` positions.
struct FirstBox {
  double positions = 1, cells = 1, real_cells = 1, vectors = 1, boxes = 1;
  double input_phases = 1, output_phases = 1;
  Index width = 0, real_width = 0;

  FirstBox(const ConvolutionShape& s, bool transposed, Index most) {
    double last = 0, step = 1;
    for (const WindowAxis& a : {s.window.w, s.window.h, s.window.d, WindowAxis{s.batch, s.batch}}) {
      const PhasedAxis axis = phased(a, transposed);
      const Index length = even_block(axis.positions, max(most, 1));
      const Index under = size(cells_under(axis, {0, length})), real = clamp(axis.cells, 1, under);
      most /= axis.positions;
      if (!width) width = length, real_width = real;
      positions *= length;
      cells *= under;
      real_cells *= real;
      boxes *= 1.0 * axis.positions / length;
      input_phases *= axis.input_phases;
      output_phases *= axis.output_phases;
      last += (length - 1) * step;
      step *= pitch_of(axis, {0, length});
      vectors = std::min(vectors * length, std::ceil((last + 1) / active_lanes(s.item_bytes)));
    }
  }

  // Of the copy and the sums, with their margins.
  double bytes(const ConvolutionShape& s) const {
    return (cells + 160) * s.item_bytes * groups_together(s) *
           (channels_together(s) * input_phases + s.filters * output_phases);
  }
  // Of the lists of rows and vectors.
  double most_list_bytes() const { return cells * 24 * (input_phases + output_phases + 1); }
};

// About how many of the taps fall in the image, of all that there are.
double real_share(const Window& g) {
  double share = 1;
  for (const WindowAxis& a : {g.d, g.h, g.w}) {
    const Index widest = widest_pad(a);
    const double pad = 1.0 * widest / a.stride * (widest + a.dilate) / a.dilate;
    share *= std::max(1 - pad / a.kernel / a.windows, 0.3);
  }
  return share;
}

}  // namespace

double most_pixels_under(const Window& g, Index batch, Index most) {
  double pixels = 1;
  for (const WindowAxis& a : {g.w, g.h, g.d, WindowAxis{batch, batch}}) {
    pixels *= (clamp(most, 1, a.windows) - 1.0) * a.stride + span(a);
    if (a.windows > 1) most = a.windows > most ? 0 : int(most) / int(a.windows);  // Quicker.
  }
  return pixels;
}

double most_inputs_over(const ConvolutionShape& s, Index most) {
  double inputs = 1;
  for (const WindowAxis& a : {s.window.w, s.window.h, s.window.d, WindowAxis{s.batch, s.batch}}) {
    inputs *= min(ceil_div(clamp(most, 1, a.image) + span(a) - 1, a.stride), a.windows);
    most /= a.image;
  }
  return inputs;
}

Index resident_box(const ConvolutionShape& s, bool transposed) {
  if (!fits_resident(s, transposed)) return 0;
  // A padded copy stays in the L2 cache, and so does a result that a curve passes over again.
  for (Index most = ResidentConvolution::kMostBox; most >= 48; most /= 2) {
    const double inputs = transposed ? most : most_pixels_under(s.window, s.batch, most);
    const double outputs = transposed ? most * tap_count(s.window) : most;
    if ((inputs * s.channels + outputs * s.filters) * s.item_bytes <= 512 << 10) return most;
  }
  return 0;
}

Index packed_box(const ConvolutionShape& s, bool transposed) {
  using Limits = PackedConvolution<float>;
  const Window& g = s.window;
  const double pixel_bytes = 1.0 * s.channels * s.item_bytes, taps = tap_count(g);
  const auto inputs = [&](Index most) {
    return transposed ? most_inputs_over(s, most) : most_pixels_under(g, s.batch, most);
  };
  const auto fits = [&](Index most) {
    return taps * (most + 12) <= Limits::kMostAddresses && pixel_bytes <= 1 << 20 &&
           (s.channels_last || inputs(most) * pixel_bytes <= Limits::kMostCopiedBytes);
  };
  // Each panel reads the box's pixels again, and each box all the weights. So a box stays in the L2
  // cache, unless it would then be too small to hide the time that its weights take to come.
  const double phases = transposed ? 1.0 * g.d.stride * g.h.stride * g.w.stride : 1;
  const auto is_cached = [&](Index most) {
    const double read = std::min(inputs(most), most * taps) * pixel_bytes;
    return read + 256.0 * most <= 400 << 10 || most <= 128 * phases;
  };
  Index most = Limits::kMostBox;
  while (most >= 8 && !(fits(most) && is_cached(most))) most /= 2;
  return most >= 8 ? most : 0;
}

Index sparse_box(const ConvolutionShape& s) {
  using Limits = SparseConvolution;
  const Index taps = tap_count(s.window);
  if (!s.channels_last || s.item_bytes != 4 || s.filters % Limits::kFilters ||
      s.channels * taps > Limits::kMostDepth) {
    return 0;
  }
  // The lists and the sums stay in the L2 cache.
  for (Index most = 512; most >= 64; most /= 2) {
    const double pixels = most_pixels_under(s.window, s.batch, most);
    const double bytes = 3 * std::min<double>(pixels, most * taps) * s.channels + 512 * most;
    if (pixels * (s.channels + 1) <= Limits::kMostListed && (bytes <= 500 << 10 || most == 64))
      return most;
  }
  return 0;
}

Index pixel_lanes_box(const ConvolutionShape& s, bool transposed) {
  const Window& g = s.window;
  if (tap_count(g) > 4096 || std::max({g.d.stride, g.h.stride, g.w.stride}) > 1024) return 0;
  // A box stays in the L2 cache, unless its margins would then outweigh it.
  constexpr double kCachedBytes = 320 << 10, kMostBytes = kScratchBytes * 0.75;
  Index best = 0;
  double room = kMostBytes;
  for (Index most = 64; most <= 8192; most *= 2) {
    const FirstBox box(s, transposed, most);
    if (box.bytes(s) > room || box.bytes(s) + box.most_list_bytes() > kMostBytes) break;
    best = most;
    if (box.boxes == 1) break;
    room = kCachedBytes * (box.cells < 2 * box.positions ? 1 : 3);
  }
  return best;
}

Estimates::Estimates(const ConvolutionShape& shape, bool transposed)
    : ConvolutionShape(shape),
      transposed_(transposed),
      lanes_(active_lanes(item_bytes)),
      taps_(tap_count(window)),
      positions_(1.0 * batch * groups * window_count(window)),
      outputs_(transposed ? 1.0 * batch * groups * image_size(window) : positions_),
      products_(multiply_adds(shape) / lanes_ / 2),
      traffic_(((transposed ? positions_ : 1.0 * batch * groups * image_size(window)) * channels +
                outputs_ * filters) /
               lanes_) {}

double Estimates::group_lanes() const {
  return ((transposed_ ? 15 : 2.1) * products_ + 32 * traffic_) * round_up(groups, lanes_) / groups;
}

double Estimates::each_tap() const {
  const double real = real_share(window), products = products_ * real * lane_waste(filters, lanes_);
  const double planar = channels_last ? 0 : 0.5 * (transposed_ ? 1 : min(window.w.stride, 4));
  const double vectors = ceil_div(filters, lanes_), pairs = positions_ * taps_ * real * vectors;
  const double boxes =
      std::ceil(outputs_ / groups / (transposed_ ? kDeconvolutionBox : kDirectBox));
  const double weights =
      boxes * groups * channels * vectors * (channels_last ? taps_ : round_up(taps_, lanes_));
  if (transposed_)
    return (2.25 + planar) * products + 11 * pairs + 3 * weights + 34 * outputs_ * vectors;
  // Deep products run near full speed, unless few filters share each value that is read from a
  // plane.
  const double pace = channels_last || vectors >= 4 ? 1.6 + 32.0 / channels : 2.75;
  return (pace + planar) * products + 7 * pairs + 44 * weights + 10 * traffic_;
}

double Estimates::pixel_lanes() const {
  const Index most = pixel_lanes_box(*this, transposed_);
  if (!most) return INFINITY;
  const FirstBox box(*this, transposed_, most);
  const Index together = groups_together(*this);
  // Of moving a row of `count` channels, whose values lie `step` apart.
  const auto move = [&](Index count, Index width, double step, double widest_step) {
    const double vectors = ceil_div(width, lanes_);
    if (channels_last && count * together > lanes_ / 4)
      return 12.5 * vectors * round_up(count * together, lanes_) / together;
    if (channels_last) step *= groups * count;
    return count * (step > widest_step ? 2.9 * (width + 4) : 7 * (vectors * step + 1));
  };
  const Index stride = window.w.stride;
  const double reads = box.input_phases * box.real_cells / box.real_width *
                       move(channels, box.real_width, transposed_ ? 1 : stride, 4);
  const double writes = box.output_phases * box.positions / box.width *
                        move(filters, box.width, transposed_ ? stride : 1, 1);
  const double steps = 1.0 * channels * taps_ * (0.62 * filters + 2.15 * ceil_div(filters, 6));
  const double stores =
      5 * box.output_phases * filters * ceil_div(channels, channels_together(*this));
  return box.boxes * groups * (std::ceil(box.vectors / 4) * 4 * (steps + stores) + reads + writes) +
         (channels_last && groups > together ? 17 : 5) * traffic_;
}

double Estimates::packed() const {
  const Index box = packed_box(*this, transposed_);
  if (!box) return INFINITY;
  const double boxes = std::ceil(outputs_ / groups / box), vectors = ceil_div(filters, lanes_);
  // The positions that share a table of addresses.
  const double together = std::max(positions_ / groups / boxes, 1.0);
  const double inputs =
      transposed_ ? most_inputs_over(*this, box) : most_pixels_under(window, batch, box);
  const double copies =
      channels_last ? 0 : 20 * groups * boxes * inputs * ceil_div(channels, lanes_);
  const bool stores = channels_last && filters % lanes_ == 0;
  // A narrow panel gives each value that it reads fewer multiply-adds.
  const bool is_narrow = filters <= 2 * lanes_ && active_isa == Isa::kAvx512;
  const double pace = !is_narrow ? 1.65 : filters > lanes_ && channels >= 64 ? 1.8 : 2.3;
  const double panels = ceil_div(filters, 4 * lanes_);
  return pace * products_ * lane_waste(filters, lanes_) * (1 + 2 / together) + 6.5 * traffic_ +
         positions_ * taps_ * (6 + 8 * panels + 60 / together) + copies +
         outputs_ * (12 + 16 * panels + (stores ? 0 : 12 * vectors)) +
         (prepared ? 0 : 4.0 * panels_size(*this));
}

double Estimates::sparse_below(Index box, bool beats_winograd) const {
  // These are all in units of products_.
  const double pixels = most_pixels_under(window, batch, box);
  const double in_box = std::min(positions_ / groups, 1.0 * box);
  const double listing =
      (lanes_ == 16 ? 24 : 5 * lanes_) * std::min(pixels / in_box / taps_, 1.0) / filters;
  const double fixed = 0.13 + 8 / in_box + 8.0 / (channels * taps_) + listing;
  const double tiled = 16.0 * groups * tile_count(batch, window) / positions_;
  const double rival = beats_winograd ? 0.5 * tiled + 10.0 / channels : 1.08;
  return (rival - fixed) / (1.65 * real_share(window));
}

double Estimates::direct(Index box) const {
  const WindowAxis& w = window.w;
  const double boxes = std::max(positions_ / box, 1.0 * groups);
  // Of each cache line of a plane, a step uses less at a larger stride.
  const double planar = channels_last ? 0 : std::min(0.55 * w.stride * w.stride / w.kernel, 3.0);
  const bool is_padded = widest_pad(window.d) + widest_pad(window.h) + widest_pad(w) > 0;
  const double copied = is_padded ? most_pixels_under(window, batch, box) : 0;
  const double partial_stores = channels_last && 2 * filters < lanes_ ? 12 * outputs_ : 0;
  return (1.8 + planar) * products_ * lane_waste(filters, lanes_) + partial_stores +
         6.5 * traffic_ +
         (boxes * channels * (18.0 * filters * taps_ + 30 * copied) +
          (channels_last ? 0 : 12 * outputs_ * filters)) /
             lanes_;
}

double Estimates::patches() const {
  const WindowAxis& w = window.w;
  const double values = positions_ * channels * taps_;
  if (channels_last) {
    const Index run = channels * (groups == 1 && w.dilate == 1 ? w.kernel : 1);
    return 2 * products_ * lane_waste(batch * window_count(window), lanes_) + 3 * traffic_ +
           values * (18.0 / lanes_ + (taps_ > 1 ? 64.0 / run : 0));
  }
  const double gather = w.stride > 2 ? 34 : w.stride == 2 ? 15 : 4;
  return 1.7 * products_ * lane_waste(window_count(window), lanes_) + 6 * traffic_ +
         values * (gather / lanes_ + 37.0 / w.windows);
}

double Estimates::resident() const {
  // A lone vector of filters has to read a value for each multiply-add.
  return (filters <= lanes_ ? 2.2 : 1.7) * products_ * lane_waste(filters, lanes_) + 6.5 * traffic_;
}

double Estimates::stencil() const {
  return 2.4 * products_ + 24 * traffic_ + 500.0 * batch * groups * filters;
}

double Estimates::winograd() const {
  const Index tiles = tile_count(batch, window),
              blocks = ceil_div(tiles, WinogradConvolution::kMaxTilesInBlock);
  const double slices = 1.0 * groups * channels * window.d.kernel * ceil_div(filters, lanes_);
  if (prepared && channels_last && min(channels, filters) > lanes_)
    return 27 * slices * tiles + 70 * traffic_;
  return slices * (27.0 * tiles + 960.0 * blocks) + 170 * traffic_;
}

double Estimates::scatter() const {
  const WindowAxis& w = window.w;
  const Index pixels = window_count(window);
  const double weights =
      1.0 * batch * ceil_div(pixels, kPixelBlock) * groups * channels * filters * taps_;
  return 1.3 * products_ * lane_waste(pixels, lanes_) + 57 * weights / lanes_ + 18 * traffic_ +
         positions_ * filters * taps_ *
             ((w.stride > 2 ? 3.2 : 0) + 21.0 / lanes_ + 51.0 / w.windows);
}

double Estimates::joined_taps() const {
  const Index width = even_block(taps_, max(kDirectFilters / filters, 1)) * filters;
  return 1.6 * products_ * lane_waste(width, lanes_) + 20 * positions_ * taps_ + 7 * outputs_ +
         32 * traffic_;
}

}  // namespace opsmith
