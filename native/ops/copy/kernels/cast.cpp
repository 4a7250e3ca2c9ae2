#include "ops/copy/kernels/cast.h"

#include "ops/common/kernels/loops.h"
#include "simd/formats.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace {

// Floats that round to 16 bits as the doubles do. They keep 13 digits, of which the last is set if
// any was lost, so that no false tie arises.
OPSMITH_INLINE Vec<float> load_for_rounding(const double* source, Index count) {
  constexpr std::int64_t kDropped = (std::int64_t{1} << 40) - 1;
  float singles[kLanes<float>] = {};
  for_each_vector<double>(count, [&](Index at, Index lanes) {
    const Bits<double> bits = bits_of(load_up_to(source + at, lanes));
    const Bits<double> odd = (bits | ((bits & kDropped) + kDropped)) & ~kDropped;
    store_as(singles + at, (Vec<double>)odd, kLanes<double>);
  });
  return load(singles);
}

OPSMITH_INLINE Vec<float> load_for_rounding(const float* source, Index count) {
  return load_up_to(source, count);
}

template <class From, class To>
OPSMITH_INLINE void cast_vector(const From* source, To* target, Index lanes) {
  if constexpr (std::is_same_v<To, BFloat16>) {
    store_part(target, to_bfloat16(load_for_rounding(source, lanes)), lanes);
  } else if constexpr (std::is_same_v<To, Float16>) {
    store_part(target, to_float16(load_for_rounding(source, lanes)), lanes);
  } else if constexpr (std::is_same_v<To, std::int64_t>) {
    for (Index i = 0; i < lanes; ++i) {
      target[i] = std::is_same_v<From, Flag> ? source[i] != From{} : static_cast<To>(source[i]);
    }
  } else {
    Vec<To> values = load_converted<To>(source, lanes);
    if constexpr (std::is_same_v<From, Float16> && kIsSingle<To>) {
      if (any(values != values)) values = from_float16_bitwise(load_part<Halves>(source, lanes));
    }
    store_up_to(target, values, lanes);
  }
}

// NumPy aligns to 16 bytes, and a vector that straddles two cache lines costs as much as two.
template <class Wide, class T>
OPSMITH_INLINE Index lanes_before_boundary(const T* address) {
  return -(reinterpret_cast<std::uintptr_t>(address) / sizeof(T)) % kLanes<Wide>;
}

template <class From, class To>
[[gnu::flatten, gnu::noinline]] void cast_rows(const void* source, Index source_stride, Index rows,
                                               Index width, void* target, Index target_stride) {
  using Wide = std::conditional_t<sizeof(To) == 8, double, float>;
  constexpr Index kRowsAhead = 4;
  for (Index row = 0; row < rows; ++row) {
    const From* const from = static_cast<const From*>(source) + row * source_stride;
    To* const to = static_cast<To*>(target) + row * target_stride;
    // The hardware does not foresee rows that lie apart.
    const Index ahead = row + kRowsAhead < rows ? kRowsAhead * source_stride : 0;
    const Index head = width < 16 * kLanes<Wide>   ? 0
                       : sizeof(From) > sizeof(To) ? lanes_before_boundary<Wide>(from)
                                                   : lanes_before_boundary<Wide>(to);
    if (head) cast_vector(from, to, head);
    for_each_vector<Wide>(width - head, [&](Index at, Index lanes) {
      prefetch(from + head + ahead + at);
      cast_vector(from + head + at, to + head + at, lanes);
    });
  }
}

// Only a weight that is being prepared is cast so, which does not earn these pairs their own loops.
template <class From, class To>
void cast_through_float(const void* source, Index source_stride, Index rows, Index width,
                        void* target, Index target_stride) {
  constexpr Index kPiece = 1024;
  alignas(64) float singles[kPiece];
  for (Index row = 0; row < rows; ++row) {
    const From* const from = static_cast<const From*>(source) + row * source_stride;
    To* const to = static_cast<To*>(target) + row * target_stride;
    for (Index at = 0; at < width; at += kPiece) {
      cast_rows<From, float>(from + at, 0, 1, min(kPiece, width - at), singles, 0);
      cast_rows<float, To>(singles, 0, 1, min(kPiece, width - at), to + at, 0);
    }
  }
}

template <class From>
CastRows caster_from(DType to) {
  if constexpr (std::is_floating_point_v<From>) {
    if (to == DType::kFloat16) return cast_rows<From, Float16>;
    if (to == DType::kBFloat16) return cast_rows<From, BFloat16>;
  } else {
    if (to == DType::kFloat16) return cast_through_float<From, Float16>;
    if (to == DType::kBFloat16) return cast_through_float<From, BFloat16>;
  }
  if constexpr (std::is_integral_v<From> || std::is_same_v<From, Flag>) {
    if (to == DType::kInt64) return cast_rows<From, std::int64_t>;
  }
  return to == DType::kFloat32 ? cast_rows<From, float> : cast_rows<From, double>;
}

}  // namespace

CastRows caster(DType from, DType to) {
  static constexpr CastRows (*kByDType[])(DType) = {
      caster_from<Flag>,          caster_from<std::int8_t>,   caster_from<std::int16_t>,
      caster_from<std::int32_t>,  caster_from<std::int64_t>,  caster_from<std::uint8_t>,
      caster_from<std::uint16_t>, caster_from<std::uint32_t>, caster_from<std::uint64_t>,
      caster_from<Float16>,       caster_from<BFloat16>,      caster_from<float>,
      caster_from<double>};
  return kByDType[static_cast<int>(from)](to);
}

}  // namespace OPSMITH_ISA
}  // namespace opsmith
