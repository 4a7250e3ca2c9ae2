// The forms in which the methods read their weights. A prepared weight keeps each after its first
// use. A form's layout depends on the instruction set, so its kernel must run on the same one.
#pragma once

#include "ops/convolution/kernels/packed.h"
#include "ops/convolution/methods.h"

namespace opsmith {

// Each of these exists for float and double.

// Sets `p.weight`, for a method with no form of its own.
template <class T>
void use_values(const Out& out, Convolution<T>& p);

template <class T>
bool has_finite_weights(const Out& out, const Convolution<T>& p);

// Writes `panels_size(p)` values.
template <class T>
void pack_panels(const Out& out, Isa isa, const Convolution<T>& p, bool transposed, T* panels);

// Writes depthwise weights as (taps, channels).
void pack_by_tap(const Convolution<float>& p, float* by_tap);

// These two need a prepared weight.
template <class T>
const T* kept_panels(const Out& out, Isa isa, const Convolution<T>& p, bool transposed);
WinogradForm kept_winograd_form(const Out& out, Isa isa, const Convolution<float>& p,
                                bool is_transformed);

}  // namespace opsmith
