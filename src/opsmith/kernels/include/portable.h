// CUDA's functions that neither libm nor OpenCL has, in the C that both C++ and OpenCL accept.
// The includer defines OPSMITH_FUNCTION, and `_os_real`, `_os_u64` and `_os_i64`.

// exp(x^2) erfc(x)
OPSMITH_FUNCTION _os_real _os_erfcx(_os_real x) {
  if (!(x > 4)) return exp(x * x) * erfc(x);
  _os_real fraction = x;
  for (int k = 30; k > 0; --k) fraction = x + (_os_real)k / 2 / fraction;
  return (_os_real)0.5641895835477563 / fraction;
}

// For |y| <= 1/2, by Newton's method.
OPSMITH_FUNCTION _os_real _os_erfinv_near_zero(_os_real y) {
  _os_real x = y * (_os_real)0.886226925452758;
  for (int k = 0; k < 4; ++k) x -= (erf(x) - y) * exp(x * x) * (_os_real)0.886226925452758;
  return x;
}

OPSMITH_FUNCTION _os_real _os_erfcinv(_os_real y) {
  const _os_real tail = y > 1 ? 2 - y : y;
  if (tail >= (_os_real)0.5) return _os_erfinv_near_zero(1 - y);
  // Newton's method on log erfc, which is nearly a parabola and does not underflow.
  const _os_real target = log(tail);
  _os_real x = sqrt(-target);
  for (int k = 0; k < 6 && tail > 0; ++k) {
    const _os_real scaled = _os_erfcx(x);
    x += (log(scaled) - x * x - target) * scaled * (_os_real)0.886226925452758;
  }
  return y > 1 ? -x : x;
}

OPSMITH_FUNCTION _os_real _os_erfinv(_os_real y) {
  return fabs(y) <= (_os_real)0.5 ? _os_erfinv_near_zero(y) : copysign(_os_erfcinv(1 - fabs(y)), y);
}

OPSMITH_FUNCTION _os_real _os_normcdf(_os_real x) {
  return erfc(x * (_os_real)-0.7071067811865476) / 2;
}

OPSMITH_FUNCTION _os_real _os_normcdfinv(_os_real p) {
  return _os_erfcinv(2 * p) * (_os_real)-1.4142135623730951;
}

OPSMITH_FUNCTION unsigned int _os_brev(unsigned int x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  x = (x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f);
  return x << 24 | (x & 0xff00) << 8 | (x >> 8 & 0xff00) | x >> 24;
}

OPSMITH_FUNCTION _os_u64 _os_brevll(_os_u64 x) {
  return (_os_u64)_os_brev((unsigned int)x) << 32 | _os_brev((unsigned int)(x >> 32));
}

OPSMITH_FUNCTION int _os_mulhi(int a, int b) { return (int)((_os_i64)a * b >> 32); }

OPSMITH_FUNCTION unsigned int _os_umulhi(unsigned int a, unsigned int b) {
  return (unsigned int)((_os_u64)a * b >> 32);
}

// A whole number as an int, saturated. NaN gives 0.
OPSMITH_FUNCTION int _os_to_int(float x) {
  return x != x ? 0 : x >= 2147483648.0f ? INT_MAX : x <= -2147483648.0f ? INT_MIN : (int)x;
}

OPSMITH_FUNCTION float _os_saturate(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }

// I of order 0 or 1.
OPSMITH_FUNCTION _os_real _os_bessel_i(int order, _os_real given) {
  const _os_real x = fabs(given), sign = order && given < 0 ? -1 : 1;
  _os_real term = 1, sum = 1;
  if (x < 20) {
    for (int k = 1; k < 40; ++k) sum += term *= x * x / (4 * k * (k + order));
    return order ? sum * given / 2 : sum;
  }
  if (x == INFINITY) return sign * x;
  for (int k = 1; k < 30; ++k) sum += term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x);
  const _os_real root = exp(x / 2);
  return sign * sum * root / sqrt(x) * (_os_real)0.3989422804014327 * root;
}

OPSMITH_FUNCTION unsigned int _os_byte_perm(unsigned int a, unsigned int b, unsigned int choice) {
  unsigned int result = 0;
  for (int k = 0; k < 4; ++k) {
    result |= (unsigned int)(((_os_u64)b << 32 | a) >> 8 * (choice >> 4 * k & 7) & 255) << 8 * k;
  }
  return result;
}

// The high parts of the quotient are not kept, but the lowest three bits and the sign are.
OPSMITH_FUNCTION int _os_quotient_bits(_os_real a, _os_real b) {
  const _os_real rest = fmod(fabs(a), 8 * fabs(b));
  const _os_real steps = rint(rest / fabs(b) - remainder(rest, fabs(b)) / fabs(b));
  return (steps == steps ? (int)steps & 7 : 0) * ((a < 0) != (b < 0) ? -1 : 1);
}
