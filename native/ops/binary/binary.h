// What the binary operators share: operands that are numbers or packed bits, and scale and bias.
#pragma once

#include <limits>

#include "ops/binary/kernels/binary.h"
#include "ops/common/operator.h"
#include "runtime/buffer.h"

namespace opsmith {

// Results are int32, and a distance must stay below its largest value.
inline constexpr Index kMaxBits = std::numeric_limits<std::int32_t>::max() - 1;

// Cycles to compare a byte of one row with a byte of another.
inline constexpr double kTiledByteCost = 0.03, kDirectByteCost = 0.08;

inline void check_signed(const Tensor& x, const char* name) {
  if (x.dtype < DType::kUInt8 || x.dtype > DType::kUInt64) return;
  fail(ErrorKind::kType, name, " has dtype ", x.dtype,
       ", whose values are all >= 0; pass signed numbers or bools, or for bits that are already "
       "packed, PackedBits.from_bytes(",
       name, ")");
}

inline void check_bytes(const Tensor& x, const char* name) {
  if (x.dtype == DType::kUInt8) return;
  fail(ErrorKind::kType, name, " must be PackedBits, or uint8 rows as np.packbits makes them, got ",
       x.dtype);
}

// Numbers, or if `bits` is given, that many bits packed along the last axis.
struct Signs {
  const Tensor& array;
  std::optional<Index> bits;
  const char* name;

  void check(int least_rank) const {
    require(array.rank() >= least_rank, name, " must have at least ", least_rank,
            least_rank == 1 ? " axis, got " : " axes, got ", array.rank());
    if (!bits) return check_signed(array, name);
    check_bytes(array, name);
    const Index bytes = array.shape[array.rank() - 1];
    require(*bits <= kMaxBits, name, " has ", *bits, " bits a row, too many for an int32 result");
    require(*bits >= 0 && ceil_div(*bits, 8) == bytes, name, " cannot hold ", *bits, " bits in ",
            bytes, " bytes");
  }

  // The shape of the numbers, whose `axis` is the packed one.
  Shape shape(int axis) const {
    Shape shape;
    if (!bits) return shape.add(array.shape);
    return shape.add(array.shape.slice(0, axis))
        .add(*bits)
        .add(array.shape.slice(axis, array.rank() - 1));
  }
};

inline BitRows code_rows(const Tensor& codes, const char* name) {
  check_bytes(codes, name);
  const int last = codes.rank() - 1;
  require(last == 0 || last == 1, name, " must have 1 or 2 axes, got shape ", codes.shape);
  const Index bytes = codes.shape[last];
  require(bytes <= kMaxBits / 8, name, " has ", bytes,
          " bytes a row, too many for int32 distances");
  return {codes.data<std::uint8_t>(), last ? codes.shape[0] : 1, bytes,
          last ? codes.byte_strides[0] : 0, bytes > 1 ? codes.byte_strides[last] : 1};
}

inline void check_same_width(BitRows a, const char* a_name, BitRows b, const char* b_name) {
  require(a.bytes == b.bytes, a_name, " has ", 8 * a.bytes, " bits a row, but ", b_name, " has ",
          8 * b.bytes);
}

inline void pack_into(const Tensor& x, int axis, std::uint8_t* bits, const Out& out) {
  const AroundAxis view(x.shape, axis);
  if (x.size() == 0) return;
  solve(out, Pack{x.memory, x.dtype, view.count, view.inner, bits}, view.outer, 0.3 * x.size());
}

// An operand as packed bytes, with `axis` last. Numbers are packed here.
class PackedOperand {
 public:
  PackedOperand(const Signs& x, int axis, const Out& out)
      : buffer_(x.bits ? 0 : packed_size(x.array, axis), "to pack the signs"),
        data_(x.bits ? x.array.data<std::uint8_t>() : buffer_.data<std::uint8_t>()) {
    if (!x.bits) pack_into(x.array, axis, buffer_.data<std::uint8_t>(), out);
  }

  BitRows rows(Index count, Index bytes) const { return {data_, count, bytes, bytes, 1}; }

 private:
  static Index packed_size(const Tensor& x, int axis) {
    const AroundAxis view(x.shape, axis);
    return view.outer * view.inner * ceil_div(view.count, 8);
  }

  Buffer buffer_;
  const std::uint8_t* data_;
};

// The rows as the tiled product takes them, or nothing for no groups.
class PairedRows {
 public:
  PairedRows(BitRows rows, Index groups, const Out& out)
      : count_(groups ? groups * ceil_div(rows.count / groups, 2) : 0),
        buffer_(count_ * pair_stride(rows.bytes), "to pair the rows") {
    if (count_ == 0) return;
    solve(out, PairRows{rows, rows.count / groups, buffer_.data<std::uint8_t>()}, count_,
          count_ * (20 + 0.3 * rows.bytes));
  }

  const std::uint8_t* data() const { return buffer_.data<std::uint8_t>(); }

 private:
  Index count_;
  Buffer buffer_;
};

enum class BitMethod { kRows, kTiles };

constexpr Choices<2> choices(BitMethod) { return {"rows", "tiles"}; }

inline const Registration kBitMethods = register_methods<BitMethod>("binary_product");

inline BitMethod choose_bit_product(Index a_rows, Index b_rows) {
  // Filling a panel costs as much as comparing it with a few rows, and its lanes must be of use.
  return choose_method<BitMethod>(
      [](BitMethod) { return true; },
      [&] { return a_rows >= 4 && b_rows >= 12 ? BitMethod::kTiles : BitMethod::kRows; });
}

// An even number of rows for a unit, such that there are units for all threads.
inline Index rows_per_unit(Index rows, Index other_units, double cost) {
  const Index threads = threads_for(cost);
  const Index wanted = threads == 1 ? 1 : ceil_div(4 * threads, other_units);
  return round_up(even_block(rows, clamp(ceil_div(rows, wanted), 32, kMaxBitRows)), 2);
}

using PerChannel = std::optional<Contiguous>;

inline const float* per_channel(const PerChannel& values, const char* name, Index channels) {
  if (!values) return nullptr;
  if (values->dtype != DType::kFloat32) {
    fail(ErrorKind::kType, name, " must be float32, got ", values->dtype);
  }
  require(values->rank() == 1 && values->shape[0] == channels, name,
          " must be a scalar or have shape (", channels, ",), one per output channel, got ",
          values->shape);
  return values->data<float>();
}

}  // namespace opsmith
