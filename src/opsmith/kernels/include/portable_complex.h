// The functions of a complex number, in the C that both C++ and OpenCL accept. The includer
// defines what portable.h needs, and `_os_complex` with members x and y. Branch cuts are C's.

OPSMITH_FUNCTION _os_complex _os_pair(_os_real x, _os_real y) {
  _os_complex z;
  z.x = x;
  z.y = y;
  return z;
}

OPSMITH_FUNCTION _os_complex _os_times_i(_os_complex z) { return _os_pair(-z.y, z.x); }
OPSMITH_FUNCTION _os_complex _os_over_i(_os_complex z) { return _os_pair(z.y, -z.x); }

// A zero `factor` stays zero beside an infinite `scale`.
OPSMITH_FUNCTION _os_real _os_scaled(_os_real scale, _os_real factor) {
  return factor == 0 ? copysign((_os_real)1, scale) * factor : scale * factor;
}

OPSMITH_FUNCTION _os_complex _os_cexp(_os_complex z) {
  if (z.x == -INFINITY && !isfinite(z.y)) return _os_pair(0, 0);
  // In two factors where the result may be finite though exp(x) is not.
  const _os_real first = exp(z.x > 80 ? z.x / 2 : z.x), second = z.x > 80 ? first : 1;
  return _os_pair(first * cos(z.y) * second, _os_scaled(second, _os_scaled(first, sin(z.y))));
}

OPSMITH_FUNCTION _os_complex _os_clog(_os_complex z) {
  const _os_real size = hypot(z.x, z.y), angle = atan2(z.y, z.x);
  if (isinf(size)) return _os_pair(log(hypot(z.x / 2, z.y / 2)) + (_os_real)M_LN2, angle);
  if (!(size > (_os_real)0.7 && size < (_os_real)1.4)) return _os_pair(log(size), angle);
  const _os_real most = fmax(fabs(z.x), fabs(z.y)), least = fmin(fabs(z.x), fabs(z.y));
  return _os_pair(log1p((most - 1) * (most + 1) + least * least) / 2, angle);
}

OPSMITH_FUNCTION _os_complex _os_clog10(_os_complex z) {
  const _os_complex w = _os_clog(z);
  return _os_pair(w.x * (_os_real)M_LOG10E, w.y * (_os_real)M_LOG10E);
}

OPSMITH_FUNCTION _os_complex _os_csqrt(_os_complex z) {
  if (isinf(z.y)) return _os_pair(INFINITY, z.y);
  if (z.x == 0 && z.y == 0) return _os_pair(0, z.y);
  // Scaled by a square, so that nothing overflows or is subnormal.
  const _os_real root = fmax(fabs(z.x), fabs(z.y)) > 1 ? (_os_real)0.5 : (_os_real)0x1p27;
  const _os_real x = fabs(z.x) * root * root, y = z.y * root * root;
  const _os_real large = sqrt((x + hypot(x, y)) / 2) / root, small = fabs(z.y) / (2 * large);
  return z.x < 0 ? _os_pair(small, copysign(large, z.y)) : _os_pair(large, copysign(small, z.y));
}

OPSMITH_FUNCTION _os_complex _os_cproduct(_os_complex a, _os_complex b) {
  return _os_pair(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// Smith's method, in which no square overflows.
OPSMITH_FUNCTION _os_complex _os_cquotient(_os_complex a, _os_complex b) {
  if (b.x == 0 && b.y == 0) return _os_pair(a.x / fabs(b.x), a.y / fabs(b.x));
  if (fabs(b.x) < fabs(b.y)) {
    a = _os_over_i(a);
    b = _os_over_i(b);
  }
  const _os_real ratio = b.y / b.x, divisor = b.x + b.y * ratio;
  return _os_pair((a.x + a.y * ratio) / divisor, (a.y - a.x * ratio) / divisor);
}

OPSMITH_FUNCTION _os_complex _os_cpow(_os_complex z, _os_complex power) {
  if (power.x == 0 && power.y == 0) return _os_pair(1, 0);
  if (z.x == 0 && z.y == 0) return power.x > 0 ? _os_pair(0, 0) : _os_pair(NAN, NAN);
  if (power.y != 0 || power.x != floor(power.x) || fabs(power.x) >= 100) {
    return _os_cexp(_os_cproduct(power, _os_clog(z)));
  }
  // As in NumPy, a small whole power is a product, and so as exact as one.
  _os_complex result = _os_pair(1, 0);
  for (int bits = (int)fabs(power.x); bits; bits >>= 1, z = _os_cproduct(z, z)) {
    if (bits & 1) result = _os_cproduct(result, z);
  }
  return power.x < 0 ? _os_cquotient(_os_pair(1, 0), result) : result;
}

OPSMITH_FUNCTION _os_complex _os_csinh(_os_complex z) {
  return _os_pair(sinh(z.x) * cos(z.y), _os_scaled(cosh(z.x), sin(z.y)));
}

OPSMITH_FUNCTION _os_complex _os_ccosh(_os_complex z) {
  return _os_pair(cosh(z.x) * cos(z.y), _os_scaled(sinh(z.x), sin(z.y)));
}

// This and the inverse functions follow Kahan's formulas, which do not cancel.
OPSMITH_FUNCTION _os_complex _os_ctanh(_os_complex z) {
  if (fabs(z.x) > 20) {
    return _os_pair(copysign((_os_real)1, z.x), 4 * sin(z.y) * cos(z.y) * exp(-2 * fabs(z.x)));
  }
  const _os_real t = tan(z.y), secant2 = 1 + t * t, s = sinh(z.x), divisor = 1 + secant2 * s * s;
  return _os_pair(secant2 * sqrt(1 + s * s) * s / divisor, t / divisor);
}

OPSMITH_FUNCTION _os_complex _os_casin(_os_complex z) {
  const _os_complex a = _os_csqrt(_os_pair(1 - z.x, -z.y)), b = _os_csqrt(_os_pair(1 + z.x, z.y));
  return _os_pair(atan2(z.x, a.x * b.x - a.y * b.y), asinh(a.x * b.y - a.y * b.x));
}

OPSMITH_FUNCTION _os_complex _os_cacos(_os_complex z) {
  const _os_complex a = _os_csqrt(_os_pair(1 - z.x, -z.y)), b = _os_csqrt(_os_pair(1 + z.x, z.y));
  return _os_pair(2 * atan2(a.x, b.x), asinh(b.x * a.y - b.y * a.x));
}

OPSMITH_FUNCTION _os_complex _os_cacosh(_os_complex z) {
  const _os_complex w = _os_cacos(z);
  return _os_pair(fabs(w.y), copysign(w.x, z.y));
}

OPSMITH_FUNCTION _os_complex _os_catanh(_os_complex z) {
  const _os_real x = fabs(z.x), gap = hypot(1 - x, z.y);
  const _os_real size = isinf(gap)              ? 0
                        : gap < (_os_real)1e-15 ? 2 * (log((_os_real)2) - log(gap))
                                                : log1p(x / gap / gap * 4);
  const _os_real angle = gap > (_os_real)1e17 ? copysign((_os_real)M_PI, z.y)
                                              : atan2(2 * z.y, (1 - x) * (1 + x) - z.y * z.y);
  return _os_pair(copysign(size / 4, z.x), angle / 2);
}

// clang-format off
OPSMITH_FUNCTION _os_complex _os_ccos(_os_complex z) { return _os_ccosh(_os_times_i(z)); }
OPSMITH_FUNCTION _os_complex _os_csin(_os_complex z) { return _os_over_i(_os_csinh(_os_times_i(z))); }
OPSMITH_FUNCTION _os_complex _os_ctan(_os_complex z) { return _os_over_i(_os_ctanh(_os_times_i(z))); }
OPSMITH_FUNCTION _os_complex _os_catan(_os_complex z) { return _os_over_i(_os_catanh(_os_times_i(z))); }
OPSMITH_FUNCTION _os_complex _os_casinh(_os_complex z) { return _os_over_i(_os_casin(_os_times_i(z))); }
// clang-format on
