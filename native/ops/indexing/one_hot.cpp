#include "ops/indexing/indices.h"

namespace opsmith {
namespace {

// Rows are filled this many elements ahead of their ones, so that those find them in the cache.
constexpr Index kFilledTogether = 4096;

template <class Raw>
void fill_with(Raw* target, Index count, Raw value) {
  if (value == 0) return static_cast<void>(std::memset(target, 0, count * sizeof(Raw)));
  // Doubling a filled run leaves the vectorising to memcpy.
  Index filled = min(count, 16);
  std::fill_n(target, filled, value);
  for (Index more; filled < count; filled += more) {
    more = min(min(filled, kFilledTogether), count - filled);
    std::memcpy(target + filled, target, more * sizeof(Raw));
  }
}

template <class Raw, class I>
void encode_by(const I* indices, Index total, Index depth, Raw on, Raw off, Raw* result,
               Host& host) {
  if (depth == 0) return;
  const Index together = max(1, kFilledTogether / depth);
  parallel_for(host, total, total * (2 + 0.1 * sizeof(Raw) * depth), [=](const Share& share) {
    for (Index row = share.begin; row < share.end;) {
      const Index last = min(share.end, row + together);
      fill_with(result + row * depth, (last - row) * depth, off);
      for (; row < last; ++row) {
        const I index = indices[row];
        if (in_range(index, depth)) result[row * depth + static_cast<Index>(index)] = on;
      }
    }
  });
}

// `read(Raw{}, 0)` gives the bits of the on value, and `read(Raw{}, 1)` those of the off value.
template <class Read>
void encode(const Tensor& data, Index depth, DType dtype, Read read, const Out& out) {
  require(depth >= 0, "depth must not be negative, got ", depth);
  void* const result = out.allocate(with_last_axis(data, depth), dtype);
  with_indices(data, [&](const auto* indices) {
    check_indices(indices, data.size(), depth, 0, IndexMode::kClip, "data");
    with_item_size(dtype, [&](auto bytes) {
      using Raw = Unsigned<decltype(bytes)::value>;
      encode_by<Raw>(indices, data.size(), depth, read(Raw{}, 0), read(Raw{}, 1),
                     static_cast<Raw*>(result), out.host);
    });
  });
}

void one_hot(const Indices& data, Index depth, std::optional<AnyDType> dtype, Out out) {
  const DType type = dtype ? dtype->value : DType::kFloat32;
  const std::uint64_t one = bits_of_one(type);
  encode(data, depth, type, [=](auto, int which) { return which ? 0 : one; }, out);
}

void one_hot_of_values(const Indices& data, Index depth, const Contiguous& values, Out out) {
  require(values.size() == 2, "values must be the on and the off value, got shape ", values.shape);
  const auto read = [&](auto raw, int which) { return values.data<decltype(raw)>()[which]; };
  encode(data, depth, values.dtype, read, out);
}

const Registration kOneHot =
    register_function<one_hot>("npx.one_hot", "data", "depth", "dtype", "out");
const Registration kOneHotOfValues =
    register_function<one_hot_of_values>("npx.one_hot.values", "data", "depth", "values", "out");

}  // namespace
}  // namespace opsmith
