#include "ops/quantised/stored.h"

#include "ops/copy/contiguous.h"
#include "ops/quantised/kernels/problems.h"
#include "runtime/buffer.h"

namespace opsmith {
namespace {

float as_float(Word word) {
  float value;
  std::memcpy(&value, &word, sizeof value);
  return value;
}

// One of a word's two bfloat16 numbers.
float half_of(Word word, int half) { return as_float(half == 0 ? word << 16 : word & 0xffff'0000); }

void decode_span(IntegerFormat f, const Word* row, const Word* span, Index step, float* values) {
  std::uint8_t bytes[kSpan];
  for (Index i = 0; i < 2 * f.bits; ++i) {
    std::memcpy(bytes + i * sizeof(Word), span + (scale_words(f) + i) * step, sizeof(Word));
  }
  if (f.bits == 8) {
    const float scale = as_float(*row), zero = f.has_zero_points ? as_float(row[step]) : 128;
    for (int i = 0; i < kSpan; ++i) values[i] = (bytes[i] - zero) * scale;
    return;
  }
  for (int block = 0; block < 2; ++block, values += kNibbleBlock) {
    const float scale = f.is_linear ? as_float(span[block * step]) : half_of(*span, block);
    const float zero = f.has_zero_points ? half_of(span[2 * step], block) : 8;
    float levels[16];
    for (int i = 0; i < 16; ++i) {
      // Adding zero leaves no -0.0 where the scale is negative.
      levels[i] = (f.is_linear ? i - zero : kNibbleLevels[i] - middle_level(4)) * scale + 0.0f;
    }
    for (int i = 0; i < 16; ++i) {
      values[i] = levels[bytes[16 * block + i] & 15];
      values[i + 16] = levels[bytes[16 * block + i] >> 4];
    }
  }
}

}  // namespace

Index IntegerRows::bytes() const {
  // Leaves room to fill the last panel.
  if ((rows + 1.0 * kPanelRows) * (depth + 2.0 * kSpan) > 0x1p62) {
    fail(ErrorKind::kMemory, "no memory for a prepared weight of ", rows, " rows of ", depth);
  }
  return rows * words() * sizeof(Word);
}

void IntegerRows::encode(const Tensor& values, Word* stored, const Out& out) const {
  constexpr Index kValuesAtOnce = 1 << 17;
  const int bits = format.bits;
  const bool is_ready = values.dtype == DType::kFloat32 && !values.byte_strides;
  const Index at_once = is_ready ? rows : min(rows, max(kValuesAtOnce / max(depth, 1), 1));
  const Buffer floats(is_ready ? 0 : at_once * depth * sizeof(float), "for a weight's rows");
  Index sizes[kMaxRank];
  std::copy_n(values.shape.values, values.rank(), sizes);
  for (Index first = 0; first < rows; first += at_once) {
    if (first > 0) check_interrupt(out.host);
    const Index count = min(at_once, rows - first);
    if (!is_ready && depth > 0) {
      Tensor part{values.memory, {sizes, values.rank()}, values.byte_strides, values.dtype};
      if (values.rank() >= 2) {
        const Index stride = part.byte_strides ? *part.byte_strides : depth * item_size(part.dtype);
        part.memory = static_cast<char*>(values.memory) + first * stride;
        sizes[0] = count;
      }
      copy_contiguous(part, DType::kFloat32, floats.data(), out);
    }
    bool is_finite = true;
    const RoundWeights problem{bits, is_ready ? values.data<float>() : floats.data<float>(), depth,
                               stored + first * words(), &is_finite};
    const Index spans = count * ceil_div(depth, kSpan);
    if (bits == 8) {
      solve(out, problem, count, 1.0 * kSpan * spans);
    } else {
      solve(out, problem, spans, 20.0 * kSpan * spans, 8);
    }
    require(is_finite, "weight must be finite as float32 to become int", Index{bits},
            ", but it holds an infinity or a NaN");
  }
}

void IntegerRows::decode(const Word* stored, const Tensor& values, const Out& out) const {
  with_float_type(values.dtype, [&](auto zero) {
    auto* const first = static_cast<decltype(zero)*>(values.memory);
    parallel_for(out.host, rows, 1.0 * rows * (depth + kSpan), [&](const Share& share) {
      for (Index row = share.begin; row < share.end; ++row) {
        decode_row(stored + row * words(), 1, first + row * depth);
      }
    });
  });
}

template <class T>
void IntegerRows::decode_row(const Word* row, Index step, T* values) const {
  for (Index at = 0; at < depth; at += kSpan) {
    float span[kSpan];
    decode_span(format, row, row + row_words(format, at) * step, step, span);
    std::copy_n(span, min(kSpan, depth - at), values + at);
  }
}

template void IntegerRows::decode_row(const Word*, Index, float*) const;

}  // namespace opsmith
