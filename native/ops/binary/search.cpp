#include "ops/binary/binary.h"
#include "ops/sort/kernels/sort.h"

namespace opsmith {
namespace {

void check_mask(const Tensor& mask, Index codes) {
  if (mask.dtype != DType::kBool) fail(ErrorKind::kType, "mask must hold bools, got ", mask.dtype);
  require(mask.rank() == 1 && mask.shape[0] == codes, "mask must have shape (", codes,
          ",), one per code, got ", mask.shape);
}

Index count_kept(const Tensor& mask, Index codes, Host& host) {
  std::atomic<Index> kept{0};
  const Index step = mask.byte_strides[0];
  parallel_for(host, codes, codes, [&](const Share& share) {
    Index here = 0;
    for (Index i = share.begin; i < share.end; ++i) here += mask.data<char>()[i * step] != 0;
    kept += here;
  });
  return kept;
}

void search(const Contiguous& queries, const Strided& codes, Index k,
            const std::optional<Strided>& mask, Out out) {
  const BitRows a = code_rows(queries, "queries"), b = code_rows(codes, "codes");
  require(codes.rank() == 2, "codes must have 2 axes, a row per code, got shape ", codes.shape);
  check_same_width(a, "queries", b, "codes");
  const Index mask_step = mask && mask->rank() ? mask->byte_strides[0] : 0;
  require(k >= 0, "k must not be negative, got ", k);
  require(k <= b.count, "k is ", k, ", but there are only ", b.count, " codes");
  require(k <= kMaxBits, "k is too large: ", k);
  if (mask) check_mask(*mask, b.count);
  out.expect(2);
  Shape shape;
  shape.add(queries.shape.slice(0, queries.rank() - 1)).add(k);
  auto* const distances = static_cast<std::int32_t*>(out.allocate(shape, DType::kInt32));
  auto* const indices = static_cast<Index*>(out.allocate(shape, DType::kInt64));
  if (mask) {
    const Index kept = count_kept(*mask, b.count, out.host);
    require(k <= kept, "k is ", k, ", but mask keeps only ", kept, " codes");
  }
  if (k == 0 || a.count == 0) return;

  const BitMethod method = running(choose_bit_product(a.count, b.count));
  const PairedRows pairs(a, method == BitMethod::kTiles ? 1 : 0, out);
  const double query_cost =
      b.count * (a.bytes * (pairs.data() ? kTiledByteCost : kDirectByteCost) + 0.5);
  const Index threads = threads_for(query_cost * a.count);
  // Threads share the codes, so that each is read once, unless they would keep most of their part.
  const Index parts = clamp(b.count / (16 * k + 2048), 1, threads);
  const Index units = ceil_div(threads, parts);
  const Index affordable = max(2, (16 << 20) / selector_bytes(k, 4));
  const Index unit_queries =
      round_up(even_block(ceil_div(a.count, units), min(affordable, kMaxBitRows)), 2);
  const Index batch = min(units * unit_queries, a.count);
  const Buffer selectors(batch * parts * selector_bytes(k, 4), "to keep the nearest codes");

  BitScan scan{{a, b, pairs.data(), use_vector_popcount},
               {},
               mask ? mask->data<std::uint8_t>() : nullptr,
               mask_step,
               k,
               parts,
               unit_queries,
               selectors.data()};
  for (Index first = 0; first < a.count; first += batch) {
    if (first) check_interrupt(out.host);
    scan.queries = {first, min(first + batch, a.count)};
    const Index count = size(scan.queries);
    solve(out, scan, ceil_div(count, unit_queries) * parts, query_cost * count);
    solve(out, BitRanking{&scan, distances, indices}, count, 30.0 * count * k * parts);
  }
  for (Index query = 0; query < a.count; ++query) {
    if (indices[query * k] < 0)
      fail(ErrorKind::kRuntime, "codes or mask changed during the search");
  }
}

const Registration kSearch =
    register_function<search>("binary.search", "queries", "codes", "k", "mask", "out");

}  // namespace
}  // namespace opsmith
