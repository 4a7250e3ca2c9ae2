// A user's operators. They keep to the first release's header, so they compile against every one.
#include <opsmith.hpp>

void scale(opsmith::Floats data, double factor, opsmith::Out out) {
  opsmith::require(factor != 0, "factor must not be 0");
  data.with_type([&](auto zero) {
    using T = decltype(zero);
    T* y = out.allocate<T>(data.shape());
    out.parallel_for(data.size(), 50, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) y[i] = data.data<T>()[i] * static_cast<T>(factor);
    });
  });
}
OPSMITH_REGISTER("old.scale", scale, "data", "factor", "out");

std::string describe(bool flag, int64_t integer, std::string_view text, opsmith::Ints integers,
                     std::optional<opsmith::Array> array) {
  return std::string(text) + std::to_string(flag + integer + integers[-1]) +
         (array ? std::to_string(array->ndim()) : "none");
}
OPSMITH_REGISTER("old.describe", describe, "flag", "integer", "text", "integers", "array");

void softmax(opsmith::Floats data, opsmith::Out out) {
  const opsmith::Function built_in("npx.softmax");
  const opsmith::Result result = built_in(data, -1, std::nullopt, std::nullopt, false);
  out.copy(result.array());
}
OPSMITH_REGISTER("old.softmax", softmax, "data", "out");
