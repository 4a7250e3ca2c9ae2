// The gradient of pick, sort and topk: each value goes back to where it was taken from.
#include "ops/indexing/indices.h"

namespace opsmith {
namespace {

// Zeros are written this many bytes ahead of the values, so that those find them in the cache.
constexpr Index kClearedTogether = 16 << 10;

// From values of shape (outer, taken, inner) to a result of shape (outer, count, inner).
template <Index kItemSize, class I>
struct Scatter {
  const char* values;
  const I* indices;
  char* result;
  Index taken, count, inner;
  IndexMode mode;

  // Takes a copy, because a store of bytes might change anything that is read through a pointer.
  static void place(const Scatter s, Range elements) {
    const auto move = [&](Index from, Index row) {
      const Index to = row + resolve(s.indices[from], s.count, s.mode) * s.inner;
      std::memcpy(s.result + to * kItemSize, s.values + from * kItemSize, kItemSize);
    };
    const Index slab = s.taken * s.inner;
    if (slab == 1) {
      for (Index at = elements.begin; at < elements.end; ++at) move(at, at * s.count);
      return;
    }
    Index column = elements.begin % s.inner;
    for (Index at = elements.begin, outer = at / slab; at < elements.end; ++outer) {
      for (const Index end = min(elements.end, (outer + 1) * slab); at < end; ++at) {
        move(at, outer * s.count * s.inner + column);
        if (++column == s.inner) column = 0;
      }
    }
  }
};

template <Index kItemSize, class I>
void scatter_by(const Tensor& values, const I* indices, Dims shape, AroundAxis view, IndexMode mode,
                const Out& out) {
  using Job = Scatter<kItemSize, I>;
  const Index total = values.size(), slab = total / view.outer;
  const Index slab_bytes = view.count * view.inner * kItemSize;
  Job job{values.data<char>(), indices, nullptr, slab / view.inner, view.count, view.inner, mode};
  if (slab_bytes > kClearedTogether) {
    job.result = static_cast<char*>(allocate_zeros(out, shape, values.dtype));
    return parallel_for(out.host, total, 4.0 * total,
                        [&](const Share& share) { Job::place(job, share); });
  }
  job.result = static_cast<char*>(out.allocate(shape, values.dtype));
  const double cost = 0.1 * slab_bytes * view.outer + 2.0 * total;
  parallel_for(out.host, view.outer, cost, [&](const Share& share) {
    for (Index first = share.begin, last; first < share.end; first = last) {
      last = min(share.end, first + kClearedTogether / slab_bytes);
      std::memset(job.result + first * slab_bytes, 0, (last - first) * slab_bytes);
      Job::place(job, {first * slab, last * slab});
    }
  });
}

// Zeros in the shape of `like`, with `values` at `index` along the axis. A row's indices differ.
void scatter(const Contiguous& values, const Indices& index, const Strided& like,
             std::optional<Index> axis, IndexMode mode, Out out) {
  const Index total = values.size(), size = like.size();
  const AroundAxis view =
      axis ? AroundAxis(like.shape, checked_axis(*axis, like.rank(), "like", like.shape))
           : AroundAxis({&size, 1}, 0);
  require(index.size() == total, "index must have an entry for each of ", total,
          " values, got shape ", index.shape);
  if (total == 0) return static_cast<void>(allocate_zeros(out, like.shape, values.dtype));
  require(size > 0 && total % (view.outer * view.inner) == 0, "values of shape ", values.shape,
          " were not taken from an array of shape ", like.shape);
  with_item_size(values.dtype, [&](auto bytes) {
    with_indices(index, [&](const auto* indices) {
      scatter_by<decltype(bytes)::value>(values, indices, like.shape, view, mode, out);
    });
  });
}

const Registration kScatter =
    register_function<scatter>("npx.scatter", "values", "index", "like", "axis", "mode", "out");

}  // namespace
}  // namespace opsmith
