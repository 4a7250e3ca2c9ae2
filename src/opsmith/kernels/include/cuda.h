// CUDA's vocabulary on the CPU. User code lives in the same namespace, where these hide libc's
// names. The functions are templates, so that a preamble's own function of the same name wins.
#pragma once

#include "base.h"
#include "constants.h"
#include "maths.h"

#define __device__
#define __host__
#define __constant__ const
#define __forceinline__ inline
#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))
#define HUGE_VALF (__builtin_inff())
#define HUGE_VAL (__builtin_inf())
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

namespace std {}

// Set as the library loads. The compiler knows of atomics in headers and macros; Python does not.
OPSMITH_EXPORTED bool opsmith_uses_atomics;
bool opsmith_uses_atomics = false;

namespace _os {

template <class Stored>
bool notes_atomic = opsmith_uses_atomics = true;

// The type of the arguments' sum. Anything but numbers rules the overload out.
template <class... Numbers>
using Common = decltype((... + +some<Numbers>()));

// The type in which a maths function works: integers alone are computed as double. Complex
// numbers rule the overload out.
template <class... Numbers>
using Real = Choose<kSame<Common<Numbers...>, float>, float,
                    decltype(static_cast<double>(some<Common<Numbers...>>()))>;

}  // namespace _os

namespace _os_kernel {

using float16 = _os::Half;

// Each defines NAME, which follows its arguments' types, and NAMEf.
#define OPSMITH_UNARY(name, single, wide)    \
  template <class A, class R = _os::Real<A>> \
  OPSMITH_INLINE auto name(A a) {            \
    if constexpr (_os::kSame<R, float>) {    \
      return single(R(a));                   \
    } else {                                 \
      return wide(R(a));                     \
    }                                        \
  }                                          \
  template <class = void>                    \
  OPSMITH_INLINE auto name##f(float a) {     \
    return single(a);                        \
  }
#define OPSMITH_BINARY(name, single, wide)                                     \
  template <class A, class B, class R = _os::Real<A, B>>                       \
  OPSMITH_INLINE R name(A a, B b) {                                            \
    return _os::kSame<R, float> ? R(single(R(a), R(b))) : R(wide(R(a), R(b))); \
  }                                                                            \
  template <class = void>                                                      \
  OPSMITH_INLINE float name##f(float a, float b) {                             \
    return single(a, b);                                                       \
  }
#define OPSMITH_OWN(name) OPSMITH_UNARY(name, _os::name, _os::name)
#define OPSMITH_LIBM(name) OPSMITH_UNARY(name, __builtin_##name##f, __builtin_##name)
#define OPSMITH_LIBM2(name) OPSMITH_BINARY(name, __builtin_##name##f, __builtin_##name)
#define OPSMITH_PORTABLE(name) OPSMITH_UNARY(name, (float)_os_##name, _os_##name)

// As in CUDA, a NaN loses to a number.
template <class A, class B, class R = _os::Common<A, B>>
OPSMITH_INLINE R min(A a, B b) {
  const R x = a, y = b, least = x < y ? x : y;
  return y != y ? x : least;
}

template <class A, class B, class R = _os::Common<A, B>>
OPSMITH_INLINE R max(A a, B b) {
  const R x = a, y = b, most = x > y ? x : y;
  return y != y ? x : most;
}

// clang-format off
OPSMITH_OWN(exp) OPSMITH_OWN(expm1) OPSMITH_OWN(log) OPSMITH_OWN(log1p) OPSMITH_OWN(tanh)
OPSMITH_LIBM(sqrt) OPSMITH_LIBM(cbrt) OPSMITH_LIBM(exp2) OPSMITH_LIBM(log2) OPSMITH_LIBM(log10)
OPSMITH_LIBM(sin) OPSMITH_LIBM(cos) OPSMITH_LIBM(tan) OPSMITH_LIBM(asin) OPSMITH_LIBM(acos)
OPSMITH_LIBM(atan) OPSMITH_LIBM(sinh) OPSMITH_LIBM(cosh) OPSMITH_LIBM(asinh) OPSMITH_LIBM(acosh)
OPSMITH_LIBM(atanh) OPSMITH_LIBM(erf) OPSMITH_LIBM(erfc) OPSMITH_LIBM(tgamma) OPSMITH_LIBM(lgamma)
OPSMITH_LIBM(fabs) OPSMITH_LIBM(floor) OPSMITH_LIBM(ceil) OPSMITH_LIBM(trunc) OPSMITH_LIBM(round)
OPSMITH_LIBM(rint) OPSMITH_LIBM(nearbyint) OPSMITH_LIBM(logb) OPSMITH_LIBM(ilogb)
OPSMITH_LIBM(lrint) OPSMITH_LIBM(llrint) OPSMITH_LIBM(lround) OPSMITH_LIBM(llround)
OPSMITH_LIBM2(pow) OPSMITH_LIBM2(atan2) OPSMITH_LIBM2(hypot) OPSMITH_LIBM2(fmod) OPSMITH_LIBM2(fdim)
OPSMITH_LIBM2(remainder) OPSMITH_LIBM2(copysign) OPSMITH_LIBM2(nextafter)
OPSMITH_BINARY(fmin, min, min) OPSMITH_BINARY(fmax, max, max)
OPSMITH_UNARY(rsqrt, 1 / sqrt, 1 / sqrt) OPSMITH_UNARY(rcbrt, 1 / cbrt, 1 / cbrt)

#define OPSMITH_FUNCTION inline
using _os_real = double;
using _os_i64 = long long;
using _os_u64 = unsigned long long;
#include "portable.h"

inline double _os_exp10(double x) { return pow(10, x); }
// The argument is reduced first, exactly, so that whole numbers give exact zeros.
inline double _os_sinpi(double x) {
  const double r = remainder(x, 2);
  return sin(M_PI * (fabs(r) > 0.5 ? copysign(1, r) - r : r));
}
inline double _os_cospi(double x) { return sin(M_PI * (0.5 - fabs(remainder(x, 2)))); }

OPSMITH_PORTABLE(erfcx) OPSMITH_PORTABLE(erfinv) OPSMITH_PORTABLE(erfcinv) OPSMITH_PORTABLE(normcdf)
OPSMITH_PORTABLE(normcdfinv) OPSMITH_PORTABLE(exp10) OPSMITH_PORTABLE(sinpi) OPSMITH_PORTABLE(cospi)

template <class A, class R = _os::Common<A>, class = _os::Real<A>>
OPSMITH_INLINE R abs(A a) {
  // clang-format on
  if constexpr (_os::kSame<R, _os::Real<A>>) {
    return fabs(a);
  } else {
    return a < 0 ? -a : a;
  }
}

template <class A, class B, class C, class R = _os::Real<A, B, C>>
OPSMITH_INLINE R fma(A a, B b, C c) {
  return _os::kSame<R, float> ? R(__builtin_fmaf(a, b, c)) : R(__builtin_fma(a, b, c));
}

template <class A, class R = _os::Real<A>>
OPSMITH_INLINE R ldexp(A a, int exponent) {
  return __builtin_ldexp(a, exponent);
}

template <class A, class R = _os::Real<A>>
R frexp(A a, int* exponent) {
  return __builtin_frexp(a, exponent);
}

template <class A, class R>
R modf(A a, R* whole) {
  double wide;
  const R fraction = __builtin_modf(a, &wide);
  *whole = wide;
  return fraction;
}

template <class A, class R>
OPSMITH_INLINE void sincos(A a, R* sine, R* cosine) {
  *sine = sin(R(a));
  *cosine = cos(R(a));
}

#define OPSMITH_TEST(name, test)             \
  template <class A, class R = _os::Real<A>> \
  OPSMITH_INLINE bool name(A given) {        \
    const R a = given;                       \
    return test;                             \
  }
#define OPSMITH_DEFINE(type, name, parameters, result) \
  template <class = void>                              \
  OPSMITH_INLINE type name parameters {                \
    return result;                                     \
  }

// clang-format off
OPSMITH_TEST(isnan, a != a)
OPSMITH_TEST(isinf, fabs(a) == R(INFINITY))
OPSMITH_TEST(isfinite, fabs(a) < R(INFINITY))
OPSMITH_TEST(signbit, copysign(R(1), a) < 0)
OPSMITH_DEFINE(float, fmaf, (float a, float b, float c), fma(a, b, c))
OPSMITH_DEFINE(float, ldexpf, (float a, int exponent), ldexp(a, exponent))
OPSMITH_DEFINE(float, frexpf, (float a, int* exponent), frexp(a, exponent))
OPSMITH_DEFINE(float, modff, (float a, float* whole), modf(a, whole))
OPSMITH_DEFINE(void, sincosf, (float a, float* sine, float* cosine), sincos(a, sine, cosine))
OPSMITH_DEFINE(long, labs, (long a), abs(a))
OPSMITH_DEFINE(long long, llabs, (long long a), abs(a))
OPSMITH_DEFINE(float, __expf, (float a), exp(a))
OPSMITH_DEFINE(float, __exp10f, (float a), exp10(a))
OPSMITH_DEFINE(float, __logf, (float a), log(a))
OPSMITH_DEFINE(float, __log2f, (float a), log2(a))
OPSMITH_DEFINE(float, __log10f, (float a), log10(a))
OPSMITH_DEFINE(float, __sinf, (float a), sin(a))
OPSMITH_DEFINE(float, __cosf, (float a), cos(a))
OPSMITH_DEFINE(float, __tanf, (float a), tan(a))
OPSMITH_DEFINE(float, __powf, (float a, float b), pow(a, b))
OPSMITH_DEFINE(float, __fdividef, (float a, float b), a / b)
OPSMITH_DEFINE(float, __fadd_rn, (float a, float b), a + b)
OPSMITH_DEFINE(float, __fsub_rn, (float a, float b), a - b)
OPSMITH_DEFINE(float, __fmul_rn, (float a, float b), a * b)
OPSMITH_DEFINE(float, __fmaf_rn, (float a, float b, float c), fma(a, b, c))
OPSMITH_DEFINE(float, __saturatef, (float a), _os_saturate(a))
OPSMITH_DEFINE(int, __float2int_rn, (float a), _os_to_int(rint(a)))
OPSMITH_DEFINE(int, __float2int_rz, (float a), _os_to_int(trunc(a)))
OPSMITH_DEFINE(int, __float2int_rd, (float a), _os_to_int(floor(a)))
OPSMITH_DEFINE(int, __float2int_ru, (float a), _os_to_int(ceil(a)))
OPSMITH_DEFINE(int, __float_as_int, (float a), _os::bit_cast<int>(a))
OPSMITH_DEFINE(unsigned, __float_as_uint, (float a), _os::bit_cast<unsigned>(a))
OPSMITH_DEFINE(float, __int_as_float, (int a), _os::bit_cast<float>(a))
OPSMITH_DEFINE(float, __uint_as_float, (unsigned a), _os::bit_cast<float>(a))
OPSMITH_DEFINE(long long, __double_as_longlong, (double a), _os::bit_cast<long long>(a))
OPSMITH_DEFINE(double, __longlong_as_double, (long long a), _os::bit_cast<double>(a))
OPSMITH_DEFINE(int, __popc, (unsigned a), __builtin_popcount(a))
OPSMITH_DEFINE(int, __popcll, (_os_u64 a), __builtin_popcountll(a))
OPSMITH_DEFINE(int, __clz, (unsigned a), a ? __builtin_clz(a) : 32)
OPSMITH_DEFINE(int, __clzll, (_os_u64 a), a ? __builtin_clzll(a) : 64)
OPSMITH_DEFINE(int, __ffs, (int a), __builtin_ffs(a))
OPSMITH_DEFINE(int, __ffsll, (long long a), __builtin_ffsll(a))
OPSMITH_DEFINE(unsigned, __brev, (unsigned a), _os_brev(a))
OPSMITH_DEFINE(_os_u64, __brevll, (_os_u64 a), _os_brevll(a))
OPSMITH_DEFINE(int, __mulhi, (int a, int b), _os_mulhi(a, b))
OPSMITH_DEFINE(unsigned, __umulhi, (unsigned a, unsigned b), _os_umulhi(a, b))
OPSMITH_DEFINE(_os_u64, __umul64hi, (_os_u64 a, _os_u64 b), (unsigned __int128)a * b >> 64)

// A kernel that calls an atomic runs on one thread, so these are plain updates. That is faster than
// a few threads that contend, and float sums come out the same every time.
#define OPSMITH_ATOMIC(name, result)                                              \
  template <class Stored, class Given>                                            \
  OPSMITH_INLINE _os::Computed<Stored> name(Stored* address, Given given) {       \
    (void)&_os::notes_atomic<Stored>;                                             \
    const _os::Computed<Stored> old = *address, value = given;                    \
    *address = result;                                                            \
    return old;                                                                   \
  }
OPSMITH_ATOMIC(atomicAdd, old + value)
OPSMITH_ATOMIC(atomicSub, old - value)
OPSMITH_ATOMIC(atomicMin, min(old, value))
OPSMITH_ATOMIC(atomicMax, max(old, value))
OPSMITH_ATOMIC(atomicAnd, old & value)
OPSMITH_ATOMIC(atomicOr, old | value)
OPSMITH_ATOMIC(atomicXor, old ^ value)
OPSMITH_ATOMIC(atomicExch, value)

template <class Stored, class Expected, class Given>
OPSMITH_INLINE Stored atomicCAS(Stored* address, Expected expected, Given given) {
  // clang-format on
  (void)&_os::notes_atomic<Stored>;
  const Stored old = *address;
  if (old == Stored(expected)) *address = given;
  return old;
}

// `std::` finds the functions above, and whatever the preamble includes.
namespace std {
using namespace ::std;
using ::int16_t, ::int32_t, ::int64_t, ::int8_t, ::ptrdiff_t, ::size_t, ::uint16_t, ::uint32_t,
    ::uint64_t, ::uint8_t;
using namespace _os_kernel;
using _os_kernel::max, _os_kernel::min;
}  // namespace std

}  // namespace _os_kernel
