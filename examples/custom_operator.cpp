// Operators of your own. custom_operator.py compiles, loads and times them.
#include <cmath>
#include <opsmith.hpp>

// Divides each row by its root mean square, as the LLaMA models do, and scales it by `gain`.
void rms_norm(opsmith::Floats data, opsmith::Floats gain, double eps, opsmith::Out out) {
  opsmith::require(data.ndim() >= 1, "data must have at least 1 axis");
  const int64_t width = data.shape()[-1];
  opsmith::require(gain.ndim() == 1 && gain.size() == width, "gain must be as long as data's rows");
  opsmith::require(eps >= 0, "eps must be 0 or more");

  data.with_type([&](auto zero) {
    using T = decltype(zero);
    const T *x = data.data<T>(), *g = gain.data<T>();
    T* y = out.allocate<T>(data.shape());
    const int64_t rows = width ? data.size() / width : 0;
    out.parallel_for(rows, 5.0 * width, [=](int64_t begin, int64_t end) {
      for (int64_t at = begin * width; at < end * width; at += width) {
        double squares = 0;
        for (int64_t i = 0; i < width; ++i) squares += double{x[at + i]} * x[at + i];
        const double scale = 1 / std::sqrt(squares / width + eps);
        for (int64_t i = 0; i < width; ++i) y[at + i] = x[at + i] * scale * g[i];
      }
    });
  });
}
OPSMITH_REGISTER("example.rms_norm", rms_norm, "data", "gain", "eps", "out");

// Calls a built-in operator, then any function by name, which may be written in Python.
void softmax_then(opsmith::Floats data, std::string name, opsmith::Out out) {
  static const opsmith::Function softmax("npx.softmax");
  const opsmith::Result weights = softmax(data, -1, std::nullopt, std::nullopt, false);
  const opsmith::Result last = opsmith::Function(name)(weights.array());
  out.copy(last.array());
}
OPSMITH_REGISTER("example.softmax_then", softmax_then, "data", "name", "out");
