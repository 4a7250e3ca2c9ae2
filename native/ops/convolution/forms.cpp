#include "ops/convolution/forms.h"

#include <limits>

#include "ops/weights/weight.h"

namespace opsmith {
namespace {

template <class T>
bool are_finite(const T* values, Index count) {
  // Only inf and NaN carry from the exponent into the sign.
  using Bits = Unsigned<sizeof(T)>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1),
                 kOne = Bits{1} << (std::numeric_limits<T>::digits - 1);
  Bits carries = 0;
  const auto add = [&](const T* weights, Index count) {
    for (Index i = 0; i < count; ++i) {
      Bits bits;
      std::memcpy(&bits, weights + i, sizeof bits);
      carries |= (bits & ~kSign) + kOne;
    }
  };
  constexpr Index kRun = 64;  // The compiler vectorises only a loop of known length.
  for (Index i = 0; i + kRun <= count; i += kRun) add(values + i, kRun);
  add(values + count / kRun * kRun, count % kRun);
  return carries < kSign;
}

// Calls `use(values)` with the stored values as T.
template <class T, class Use>
void with_values(const Weight& weight, const void* stored, const Out& out, Use use) {
  if (float_dtype(weight.format()) == kFloatDType<T>) return use(static_cast<const T*>(stored));
  const FlushToZero::Pause pause;
  const Buffer values(weight.array().size() * sizeof(T), "to pack a prepared weight");
  decode(stored, weight.format(), {values.data(), weight.array().shape, nullptr, kFloatDType<T>},
         out);
  use(values.data<T>());
}

// What the order of the values means, and the vectors that they are packed for.
Index reading_of(Isa isa, const ConvolutionShape& s, bool transposed) {
  return static_cast<Index>(isa) << 6 | s.item_bytes << 2 | s.channels_last << 1 | transposed;
}

template <class Problem>
void solve_packing(Isa isa, const Out& out, const Problem& p, double cycles_each) {
  solve_on(isa, out, p, p.groups * ceil_div(p.filters, kDirectFilters),
           cycles_each * panels_size(p));
}

}  // namespace

template <class T>
void use_values(const Out& out, Convolution<T>& p) {
  if (p.prepared) p.weight = p.prepared->template values<T>(out);
}

template <class T>
bool has_finite_weights(const Out& out, const Convolution<T>& p) {
  const Index count = p.groups * p.channels * p.filters * tap_count(p.window);
  if (!p.prepared) return are_finite(p.weight, count);
  const auto check = [&](const void* stored, void* fact, const Out&) {
    with_values<T>(*p.prepared, stored, out,
                   [&](const T* values) { *static_cast<bool*>(fact) = are_finite(values, count); });
  };
  return *static_cast<const bool*>(
      p.prepared->packed({"is finite", {sizeof(T)}}, 1, check, nullptr, out));
}

template <class T>
void pack_panels(const Out& out, Isa isa, const Convolution<T>& p, bool transposed, T* panels) {
  solve_packing(isa, out, FilterPacking<T>{p, transposed, false, p.weight, panels}, 3);
}

template <class T>
const T* kept_panels(const Out& out, Isa isa, const Convolution<T>& p, bool transposed) {
  const Weight& weight = *p.prepared;
  // These fix the order of the taps.
  Index periods = 0;
  for (const WindowAxis& a : {p.window.d, p.window.h, p.window.w}) {
    periods = periods * a.kernel + tap_period(a, transposed) - 1;
  }
  const FormKey key{"packed filters", {reading_of(isa, p, transposed), p.groups, periods}};
  if (const void* found = weight.find_packed(key)) return static_cast<const T*>(found);

  const auto pack = [&](const void* stored, void* panels, const Out&) {
    with_values<T>(weight, stored, out, [&](const T* values) {
      pack_panels<T>(out, isa, {p, nullptr, values, {}, nullptr}, transposed,
                     static_cast<T*>(panels));
    });
  };
  Weight::Convert unpack;
  if (const auto dtype = float_dtype(weight.format());
      dtype && item_size(*dtype) <= Index{sizeof(T)}) {
    unpack = [isa, shape = ConvolutionShape(p), transposed](const void* panels, void* stored,
                                                            const Out& out) {
      const Tensor& array = shape.prepared->array();
      const WeightFormat format = shape.prepared->format();
      const bool converts = float_dtype(format) != kFloatDType<T>;
      const FlushToZero::Pause pause;
      const Buffer wide(converts ? array.size() * sizeof(T) : 0, "to unpack a prepared weight");
      T* const values = converts ? wide.data<T>() : static_cast<T*>(stored);
      solve_packing(
          isa, out,
          FilterPacking<T>{shape, transposed, true, static_cast<const T*>(panels), values}, 3);
      if (converts) encode({values, array.shape, nullptr, kFloatDType<T>}, format, stored, out);
    };
  }
  return static_cast<const T*>(weight.packed(key, panels_size(p) * sizeof(T), pack, unpack, out));
}

void pack_by_tap(const Convolution<float>& p, float* by_tap) {
  const Index taps = tap_count(p.window);
  for (Index tap = 0; tap < taps; ++tap) {
    for (Index c = 0; c < p.groups; ++c) *by_tap++ = p.weight[c * taps + tap];
  }
}

WinogradForm kept_winograd_form(const Out& out, Isa isa, const Convolution<float>& p,
                                bool is_transformed) {
  const auto pack = [&](const void*, void* memory, const Out&) {
    solve_packing(isa, out, WinogradPacking{p, {memory, is_transformed}}, is_transformed ? 4 : 1);
  };
  const Index floats = winograd_bounds_size(p) + panels_size(p) * (is_transformed ? 4 : 1);
  const FormKey key{"winograd", {reading_of(isa, p, false), p.groups, is_transformed}};
  return {p.prepared->packed(key, floats * sizeof(float), pack, nullptr, out), is_transformed};
}

template void use_values(const Out&, Convolution<float>&);
template bool has_finite_weights(const Out&, const Convolution<float>&);
template void pack_panels(const Out&, Isa, const Convolution<float>&, bool, float*);
template const float* kept_panels(const Out&, Isa, const Convolution<float>&, bool);
template void use_values(const Out&, Convolution<double>&);
template bool has_finite_weights(const Out&, const Convolution<double>&);
template void pack_panels(const Out&, Isa, const Convolution<double>&, bool, double*);
template const double* kept_panels(const Out&, Isa, const Convolution<double>&, bool);

}  // namespace opsmith
