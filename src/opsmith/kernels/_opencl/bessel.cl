// The Bessel functions that the CPU takes from libm.

// J and Y of order 0 or 1, by Hankel's expansion, for x >= 25.
void _os_hankel(int order, double x, double* j, double* y) {
  double term = 1, p = 1, q = 0;
  for (int k = 1; k < 26; ++k) {
    term *= (4 * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
    if (k % 2) q += k % 4 == 1 ? term : -term;
    else p += k % 4 ? -term : term;
  }
  const double plus = sin(x) + cos(x), minus = sin(x) - cos(x), scale = 0.5641895835477563 / sqrt(x);
  const double cosine = order ? minus : plus, sine = order ? -plus : minus;
  *j = isinf(x) ? 0 : scale * (p * cosine - q * sine);
  *y = isinf(x) ? 0 : scale * (p * sine + q * cosine);
}

// Returns J of order n for x > 0, by Miller's downward recurrence. Neumann's series over the same
// terms give Y of orders 0 and 1.
double _os_miller(int n, double x, double* y) {
  double above = 0, here = 1, wanted = 0, total = 0, even = 0, odd = 0;
  const double top = fmax(n, x);
  for (long k = 2 * (long)((top + 20 + sqrt(40 * top)) / 2); k > 0; --k) {
    const double below = 2 * k / x * here - above, weight = (k % 4 ? -2.0 : 2.0) / k;
    if (k == n) wanted = here;
    if (k % 2 == 0) total += 2 * here, even += weight * here, odd += weight * (below - above);
    const double scale = fabs(below) > 1e10 ? 1 / fabs(below) : 1;
    above = here * scale, here = below * scale;
    wanted *= scale, total *= scale, even *= scale, odd *= scale;
  }
  total += here;
  const double logarithm = log(x / 2) + 0.5772156649015329;
  y[0] = 0.6366197723675814 * (logarithm * here - 2 * even) / total;
  y[1] = 0.6366197723675814 * (logarithm * above - here / x + odd) / total;
  return (n ? wanted : here) / total;
}

// From orders 0 and 1 to order n.
double _os_upward(int n, double x, const double* first) {
  double below = first[0], here = first[1];
  for (int k = 1; k < n && isfinite(here); ++k) {
    const double above = 2.0 * k / x * here - below;
    below = here, here = above;
  }
  return n ? here : below;
}

double _os_jn(int n, double given) {
  const double x = fabs(given), sign = n % 2 && given < 0 ? -1 : 1;
  double j[2], y[2];
  if (n < 0 || isnan(x)) return NAN;
  if (x < 1e-9) return sign * pown(x / 2, n) / tgamma(n + 1.0);
  if (x < 25 || n > x) return sign * _os_miller(n, x, y);
  for (int order = 0; order < 2; ++order) _os_hankel(order, x, j + order, y + order);
  return sign * _os_upward(n, x, j);
}

double _os_yn(int n, double x) {
  double j[2], y[2];
  if (n < 0 || !(x >= 0)) return NAN;
  if (x < 1e-9) {
    y[0] = 0.6366197723675814 * (log(x) - 0.11593151565841244);
    y[1] = -0.6366197723675814 / fabs(x);
  } else if (x < 25) {
    _os_miller(0, x, y);
  } else {
    for (int order = 0; order < 2; ++order) _os_hankel(order, x, j + order, y + order);
  }
  return _os_upward(n, x, y);
}
