#include "ops/indexing/kernels/embedding.h"

#include "ops/copy/contiguous.h"
#include "ops/indexing/indices.h"
#include "ops/weights/weight.h"
#include "runtime/buffer.h"

namespace opsmith {
namespace {

// A table is seldom in the cache, so rows are asked for this many indices ahead.
constexpr Index kLookAhead = 8;

void check_has_rows(Index rows, Index total) {
  if (rows == 0 && total > 0)
    fail(ErrorKind::kIndex, "data cannot index weight, which has no rows");
}

// Calls `copy(target, row of the table)` for each index.
template <class I, class Copy>
void look_up(const I* indices, Index total, const Tensor& weight, IndexMode mode, char* result,
             Host& host, Copy copy) {
  const char* const table = weight.data<char>();
  const Index rows = weight.shape[0], step = weight.byte_strides[0];
  const Index row_bytes = weight.shape[1] * item_size(weight.dtype);
  parallel_for(host, total, total * (8 + 0.12 * row_bytes), [=](const Share& share) {
    const auto row = [=](Index i) { return table + resolve(indices[i], rows, mode) * step; };
    for (Index i = share.begin; i < share.end; ++i) {
      if (i + kLookAhead < share.end) __builtin_prefetch(row(i + kLookAhead));
      copy(result + i * row_bytes, row(i));
    }
  });
}

// The arguments are values, which no store to `target` can change.
template <Index kBytes>
void gather(char* target, const char* row, Index width, Index step) {
#pragma GCC unroll 8
  for (Index i = 0; i < width; ++i) std::memcpy(target + i * kBytes, row + i * step, kBytes);
}

template <class I>
void copy_rows(const I* indices, Index total, const Tensor& weight, IndexMode mode, char* result,
               const Out& out) {
  const Index rows = weight.shape[0], width = weight.shape[1];
  const Index step = weight.byte_strides[1], item_bytes = item_size(weight.dtype);
  const Index row_bytes = width * item_bytes;
  const auto copy_whole = [&](const Tensor& table) {
    look_up(indices, total, table, mode, result, out.host,
            [=](char* target, const char* row) { std::memcpy(target, row, row_bytes); });
  };
  if (step == item_bytes && width > 2) return copy_whole(weight);
  // Each element of a transposed row is in a cache line of its own. If much of the table is
  // wanted, it is quicker to turn all of it.
  if (weight.byte_strides[0] == item_bytes && width > 2 && total > rows / 2) {
    const Buffer table(rows * row_bytes, "for a contiguous copy of weight");
    copy_contiguous(weight, table.data(), out);
    const Index strides[] = {row_bytes, item_bytes};
    return copy_whole({table.data(), weight.shape, strides, weight.dtype});
  }
  with_item_size(weight.dtype, [&](auto bytes) {
    look_up(indices, total, weight, mode, result, out.host, [=](char* target, const char* row) {
      gather<decltype(bytes)::value>(target, row, width, step);
    });
  });
}

// Reads the weight in whichever form it has, so that one which a dense layer shares is held once.
template <class I>
[[gnu::noinline]] void decode_rows(const I* indices, Index total, const Weight& weight,
                                   IndexMode mode, char* result, const Out& out) {
  const Tensor& table = weight.array();
  const WeightFormat format = weight.format();
  const DType dtype = row_dtype(format);
  const Index width = table.shape[1], row_bytes = width * item_size(dtype);
  const bool widens = dtype != table.dtype;
  const Buffer narrow(widens ? total * row_bytes : 0, "for the rows of weight");
  char* const target = widens ? narrow.data() : result;

  const Weight::Rows rows = weight.borrow_rows(out);
  char* const memory = rows.memory->data();
  if (!rows.read && float_dtype(format)) {
    const Index strides[] = {row_bytes, item_size(dtype)};
    copy_rows(indices, total, {memory, table.shape, strides, dtype}, mode, target, out);
  } else {
    parallel_for(out.host, total, total * (20 + 2.0 * width), [&](const Share& share) {
      for (Index i = share.begin; i < share.end; ++i) {
        const Index row = resolve(indices[i], table.shape[0], mode);
        rows.read ? (*rows.read)(memory, row, target + i * row_bytes)
                  : decode_row(memory, format, table.shape, row, target + i * row_bytes);
      }
    });
  }
  const Index count = total * width;
  if (widens) copy_contiguous({target, {&count, 1}, nullptr, dtype}, table.dtype, result, out);
}

void embedding(const Indices& data, const OrWeight<Strided>& weight, std::optional<Index> input_dim,
               std::optional<Index> output_dim, IndexMode mode, Out out) {
  require(weight.rank() == 2, "weight must have shape (input_dim, output_dim), got ", weight.shape);
  const Index rows = weight.shape[0], width = weight.shape[1], total = data.size();
  require(input_dim.value_or(rows) == rows, "input_dim is ", input_dim.value_or(0),
          ", but weight has shape ", weight.shape);
  require(output_dim.value_or(width) == width, "output_dim is ", output_dim.value_or(0),
          ", but weight has shape ", weight.shape);
  check_has_rows(rows, total);
  char* const result = static_cast<char*>(out.allocate(with_last_axis(data, width), weight.dtype));
  with_indices(data, [&](const auto* indices) {
    check_indices(indices, total, rows, 0, mode, "data");
    if (width == 0 || total == 0) return;
    if (weight.prepared) return decode_rows(indices, total, *weight.prepared, mode, result, out);
    copy_rows(indices, total, weight, mode, result, out);
  });
}

// A counting sort of the positions by row. `starts` has rows + 2 entries; `resolved` is scratch.
template <class I>
void list_uses(const I* indices, Index total, Index rows, IndexMode mode, Index* resolved,
               Index* starts, Index* uses) {
  std::fill_n(starts, rows + 2, 0);
  for (Index i = 0; i < total; ++i) ++starts[(resolved[i] = resolve(indices[i], rows, mode)) + 2];
  for (Index row = 2; row < rows + 2; ++row) starts[row] += starts[row - 1];
  for (Index i = 0; i < total; ++i) uses[starts[resolved[i] + 1]++] = i;
}

// One thread sums each row of the table, in the order of the indices, at any thread count.
void embedding_gradient(const Floats& grad, const Indices& data, Index input_dim, IndexMode mode,
                        Out out) {
  require(grad.rank() > 0 && grad.shape.slice(0, grad.rank() - 1) == data.shape,
          "grad must have the shape of data ", data.shape, " and one more axis, got ", grad.shape);
  require(input_dim >= 0, "input_dim must not be negative, got ", input_dim);
  const Index total = data.size(), width = grad.shape[grad.rank() - 1];
  check_has_rows(input_dim, total);
  with_float_type(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* const table = allocate<T>(out, Shape().add(input_dim).add(width));
    with_indices(data, [&](const auto* indices) {
      check_indices(indices, total, input_dim, 0, mode, "data");
    });
    if (width == 0) return;
    const Buffer lists((2 * total + input_dim + 2) * sizeof(Index), "to group the indices");
    Index *const uses = lists.data<Index>(), *const starts = uses + 2 * total;
    parallel_for(out.host, 1, 6.0 * total + input_dim, [&](const Share&) {
      with_indices(data, [&](const auto* indices) {
        list_uses(indices, total, input_dim, mode, uses + total, starts, uses);
      });
    });
    const double cost = (10 + 0.12 * sizeof(T) * width) * (total + input_dim);
    solve(out, EmbeddingGradient<T>{grad.data<T>(), starts, uses, table, width}, input_dim, cost);
  });
}

const Registration kEmbedding = register_function<embedding>(
    "npx.embedding", "data", "weight", "input_dim", "output_dim", "mode", "out");
const Registration kEmbeddingGradient = register_function<embedding_gradient>(
    "npx.embedding.gradient", "grad", "data", "input_dim", "mode", "out");

}  // namespace
}  // namespace opsmith
