// Channels share their geometry, so a cell, which is one pixel or bin, has a channel in each lane.
// Both methods do the same arithmetic in the same order.
#include "ops/regions/kernels/regions.h"

#include "ops/common/kernels/loops.h"

namespace opsmith {
namespace {

template <class Cell>
constexpr Index kWidth = sizeof(Cell) / sizeof(Lane<Cell>);

// Makes a square of cells from up to as many elements of each channel. The rest is zero.
template <class T, class Cell>
void read_cells(const T* source, Index stride, Index channels, Index count, Cell* cells) {
  if constexpr (sizeof(Cell) == kVectorBytes) {
    Cell square[kWidth<Cell>];
    OPSMITH_UNROLL
    for (Index c = 0; c < kWidth<Cell>; ++c) {
      square[c] = c < channels ? load_first(source + c * stride, count) : Cell{};
    }
    transpose_square(square);
    OPSMITH_UNROLL
    for (Index i = 0; i < kWidth<Cell>; ++i) cells[i] = square[i];
  } else {
    for (Index i = 0; i < count; ++i) {
      cells[i] = Cell{};
      for (Index c = 0; c < channels; ++c) cells[i][c] = source[c * stride + i];
    }
  }
}

template <class T, class Cell>
void write_cells(T* target, Index stride, Index channels, Index count, const Cell* cells) {
  if constexpr (sizeof(Cell) == kVectorBytes) {
    Cell square[kWidth<Cell>];
    OPSMITH_UNROLL
    for (Index i = 0; i < kWidth<Cell>; ++i) square[i] = i < count ? cells[i] : Cell{};
    transpose_square(square);
    for (Index c = 0; c < channels; ++c) store_first(target + c * stride, square[c], count);
  } else {
    for (Index c = 0; c < channels; ++c) {
      for (Index i = 0; i < count; ++i) target[c * stride + i] = cells[i][c];
    }
  }
}

// Some channels of an image and of its gradient, in place.
template <class T>
struct Planes {
  using Cell = typename VectorOf<T, 16>::Type;

  Index channels, pixels;
  const T* x = nullptr;
  T* dx = nullptr;

  Planes(Index channels, Index pixels, char*) : channels(channels), pixels(pixels) {}

  void open(const T* data) { x = data; }

  OPSMITH_INLINE Cell get(Index pixel) const {
    Cell cell{};
    OPSMITH_UNROLL
    for (Index c = 0; c < kWidth<Cell>; ++c) cell[c] = x[min(c, channels - 1) * pixels + pixel];
    return cell;
  }

  void open_gradient(T* gradient) {
    dx = gradient;
    __builtin_memset(dx, 0, channels * pixels * sizeof(T));
  }

  OPSMITH_INLINE void add(Index pixel, Cell cell) const {
    OPSMITH_UNROLL
    for (Index c = 0; c < kWidth<Cell>; ++c) {
      if (c < channels) dx[c * pixels + pixel] += cell[c];
    }
  }

  void close_gradient(T*) const {}
};

// The same, as copies in the scratch.
template <class T>
struct Lanes {
  using Cell = Vec<T>;

  Index channels, pixels;
  Cell *free, *x = nullptr, *dx = nullptr;

  Lanes(Index channels, Index pixels, char* scratch)
      : channels(channels), pixels(pixels), free(reinterpret_cast<Cell*>(scratch)) {}

  void open(const T* data) {
    x = free;
    free += round_up(pixels, kLanes<T>);
    for (Index at = 0; at < pixels; at += kLanes<T>) {
      read_cells(data + at, pixels, channels, min(pixels - at, kLanes<T>), x + at);
    }
  }

  OPSMITH_INLINE Cell get(Index pixel) const { return x[pixel]; }

  void open_gradient(T*) {
    dx = free;
    __builtin_memset(dx, 0, pixels * sizeof(Cell));
  }

  OPSMITH_INLINE void add(Index pixel, Cell cell) const { dx[pixel] += cell; }

  void close_gradient(T* gradient) const {
    for (Index at = 0; at < pixels; at += kLanes<T>) {
      write_cells(gradient + at, pixels, channels, min(pixels - at, kLanes<T>), dx + at);
    }
  }
};

// What a bin computes from its rows and columns, and how its gradient goes back to them.
template <class T, class Map>
struct Bin {
  using Cell = typename Map::Cell;

  const Map& map;
  const Tap<T>* taps;
  Index width;
  Range rows, columns;

  OPSMITH_INLINE Cell average() const {
    Cell total{};
    for (Index i = rows.begin; i < rows.end; ++i) {
      const Index start = taps[i].at * width;
      Cell sum{};
      for (Index j = columns.begin; j < columns.end; ++j) {
        sum += map.get(start + taps[j].at) * taps[j].weight;
      }
      total += sum * taps[i].weight;
    }
    return total;
  }

  OPSMITH_INLINE void spread(Cell grad) const {
    for (Index i = rows.begin; i < rows.end; ++i) {
      const Index start = taps[i].at * width;
      const Cell share = grad * taps[i].weight;
      for (Index j = columns.begin; j < columns.end; ++j) {
        map.add(start + taps[j].at, share * taps[j].weight);
      }
    }
  }

  OPSMITH_INLINE Cell maximum() const {
    if (size(rows) == 0 || size(columns) == 0) return Cell{};
    Cell best = Cell{} - kInfinity<T>;
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index column = columns.begin; column < columns.end; ++column) {
        const Cell value = map.get(row * width + column);
        const Cell higher = value > best ? value : best;
        best = value == value ? higher : value;
      }
    }
    return best;
  }

  // To the first pixel that is the maximum, or is NaN.
  OPSMITH_INLINE void route(Cell grad) const {
    const Cell best = maximum();
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index column = columns.begin; column < columns.end; ++column) {
        const Cell value = map.get(row * width + column);
        const auto is_source = (value == best) | (value != value);
        map.add(row * width + column, is_source ? grad : Cell{});
        grad = is_source ? Cell{} : grad;
      }
    }
  }
};

template <class T, class Map>
void pool_region(const Regions<T>& p, const Map map, Index region, Index channel) {
  using Cell = typename Map::Cell;
  const Index bins = p.bin_rows * p.bin_columns, offset = (region * p.channels + channel) * bins;
  const Range* const rows = p.spans + region * (p.bin_rows + p.bin_columns);
  const Range* const columns = rows + p.bin_rows;
  Index row = 0, column = 0;
  in_blocks(bins, kWidth<Cell>, [&](Index begin, Index end) {
    Cell cells[kWidth<Cell>];
    if (p.grad) read_cells(p.grad + offset + begin, bins, map.channels, end - begin, cells);
    for (Index i = 0; i < end - begin; ++i) {
      const Bin<T, Map> bin{map, p.taps, p.width, rows[row], columns[column]};
      if (p.grad) {
        p.is_maximum ? bin.route(cells[i]) : bin.spread(cells[i]);
      } else {
        cells[i] = p.is_maximum ? bin.maximum() : bin.average();
      }
      if (++column == p.bin_columns) column = 0, ++row;
    }
    if (!p.grad) write_cells(p.y + offset + begin, bins, map.channels, end - begin, cells);
  });
}

template <class T, class Map>
void pool_channels(const Regions<T>& p, Index image, Range channels, char* scratch) {
  constexpr Index kTogether = kWidth<typename Map::Cell>;
  const Index pixels = p.height * p.width, count = p.starts[image + 1] - p.starts[image];
  const Index* const regions = p.order + p.starts[image];
  for (Index channel = channels.begin; channel < channels.end; channel += kTogether) {
    const Index offset = (image * p.channels + channel) * pixels;
    Map map(min(channels.end - channel, kTogether), pixels, scratch);
    if (count > 0 && (p.is_maximum || !p.grad)) map.open(p.x + offset);
    if (p.grad) map.open_gradient(p.y + offset);
    const auto pool = [&](Index i, Index) { pool_region(p, map, regions[i], channel); };
    if (!in_blocks(count, 1, pool)) return;
    if (p.grad) map.close_gradient(p.y + offset);
  }
}

template <class T>
void pool_regions(const Regions<T>& p, const Share& share) {
  const Index blocks = ceil_div(p.channels, p.kChannelsTogether);
  const auto pool =
      p.method == RegionMethod::kLanes ? pool_channels<T, Lanes<T>> : pool_channels<T, Planes<T>>;
  for (Index unit = share.begin; unit < share.end; ++unit) {
    const Index first = unit % blocks * p.kChannelsTogether;
    pool(p, unit / blocks, {first, min(first + p.kChannelsTogether, p.channels)}, share.scratch);
  }
}

}  // namespace

OPSMITH_KERNEL(Regions, pool_regions);

}  // namespace opsmith
