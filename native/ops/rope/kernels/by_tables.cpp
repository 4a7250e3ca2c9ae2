#include "ops/rope/kernels/by_tables.h"

#include "ops/common/kernels/copy.h"
#include "ops/common/kernels/loops.h"

namespace opsmith {
namespace {

template <class T>
void rotate_neighbours(const T* x, const T* cosines, const T* sines, T* y, Index count) {
  Vec<T> signs{};
  for (int i = 0; i < kLanes<T>; ++i) signs[i] = i % 2 ? 1 : -1;
  for_each_vector<T>(count, [=](Index at, Index lanes) {
    const Vec<T> own = load_up_to(x + at, lanes);
    const Vec<T> crossed = shuffle<Swap<1>>(own, own) * signs * load_up_to(sines + at, lanes);
    store_up_to(y + at, fma(own, load_up_to(cosines + at, lanes), crossed), lanes);
  });
}

template <class T>
void rotate_halves(const T* x, const T* cosines, const T* sines, T* y, Index half, Index skip) {
  for_each_vector<T>(half, [=](Index at, Index lanes) {
    const auto read = [=](const T* row) { return load_up_to(row + at, lanes); };
    const Vec<T> first = read(x), second = read(x + half);
    store_up_to(y + at, fma(first, read(cosines), -(second * read(sines))), lanes);
    store_up_to(y + half + at, fma(second, read(cosines + skip), first * read(sines + skip)),
                lanes);
  });
}

template <class T>
[[gnu::flatten]] void rope_by_tables(const RopeByTables<T>& p, const Share& share) {
  const auto [inner, middle, outer] = p.axes;
  const Index width = p.width, rotated = p.rotated;
  Index i = share.begin % inner.size, j = share.begin / inner.size % middle.size;
  Index k = share.begin / inner.size / middle.size;
  for (Index row = share.begin; row < share.end; ++row) {
    const T* const x = p.x + i * inner.data_step + j * middle.data_step + k * outer.data_step;
    const Index at = i * inner.table_step + j * middle.table_step + k * outer.table_step;
    T* const y = p.y + row * width;
    p.is_interleaved
        ? rotate_neighbours(x, p.cosines + at, p.sines + at, y, rotated)
        : rotate_halves(x, p.cosines + at, p.sines + at, y, rotated / 2, p.second_half);
    map(x + rotated, y + rotated, width - rotated, [](Vec<T> same) { return same; });
    if (++i == inner.size) i = 0, ++j;
    if (j == middle.size) j = 0, ++k;
  }
}

}  // namespace

OPSMITH_KERNEL(RopeByTables, rope_by_tables);

}  // namespace opsmith
