// Operators that use, and misuse, each part of opsmith.hpp.
#include <algorithm>
#include <opsmith.hpp>

using opsmith::Array;
using opsmith::Floats;
using opsmith::Function;
using opsmith::Ints;
using opsmith::Out;

int64_t answer() noexcept { return 42; }
OPSMITH_REGISTER("test.answer", answer);

std::string describe(bool flag, int64_t integer, double real, std::string_view text, Ints integers,
                     std::optional<Array> array) {
  return std::to_string(flag) + " " + std::to_string(integer) + " " + std::to_string(real) + " " +
         std::string(text) + " " + std::to_string(integers[-1]) + " " +
         (array ? std::to_string(array->data<int16_t>()[array->size() - 1]) : "none");
}
OPSMITH_REGISTER("test.describe", describe, "flag", "integer", "real", "text", "integers", "array");

// Reads all of `a` for each result, so an `out` that overlapped it would show.
void reverse_add(const Floats& a, const Floats& b, Out out) {
  opsmith::require(a.size() == b.size(), "a and b must be of one size");
  a.with_type([&](auto zero) {
    using T = decltype(zero);
    T* y = out.allocate<T>(a.shape());
    out.parallel_for(a.size(), 50, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) y[i] = a.data<T>()[a.size() - 1 - i] + b.data<T>()[i];
    });
  });
}
OPSMITH_REGISTER("test.reverse_add", reverse_add, "a", "b", "out");

void zeros(int64_t count, Ints shape, Out out) {
  for (int64_t i = 0; i < count; ++i) {
    int32_t* data = out.allocate<int32_t>(shape);
    int64_t size = 1;
    for (const int64_t length : shape) size *= length;
    std::fill_n(data, size, 0);
  }
}
OPSMITH_REGISTER("test.zeros", zeros, "count", "shape", "out");

double misbehave(std::string how, Out out) {
  if (how == "axis") throw opsmith::Error(OPSMITH_AXIS_ERROR, "no such axis");
  if (how == "standard") throw std::logic_error("it cannot be");
  if (how == "memory") throw std::bad_alloc();
  if (how == "integer") throw 3;
  if (how == "both") *out.allocate<float>({1}) = 0;
  if (how == "ignore") {
    try {
      out.allocate<float>({-1});
    } catch (const opsmith::Error&) {
    }
  }
  out.parallel_for(1000, 1e4, [&](int64_t, int64_t end) {
    opsmith::require(how != "loop" || end < 1000, "the last range failed");
    if (how == "allocate in loop") out.allocate<float>({1});
  });
  return 0.5;
}
OPSMITH_REGISTER("test.misbehave", misbehave, "how", "out");

void forward(std::string name, Array data, Out out) {
  const opsmith::Result result = Function(name)(data);
  for (int32_t i = 0; i < std::max(result.count(), 1); ++i) out.copy(result.array(i));
}
OPSMITH_REGISTER("test.forward", forward, "name", "data", "out");

std::string forward_plain(std::string name) {
  const std::vector<int64_t> integers{4, 5};
  return Function(name)(true, 2, 0.5, "text", integers, std::nullopt).text();
}
OPSMITH_REGISTER("test.forward_plain", forward_plain, "name");

std::string catch_error(std::string name) {
  try {
    Function{name}();
  } catch (const opsmith::Error& error) {
    return std::to_string(error.status) + " " + error.what();
  }
  return "none";
}
OPSMITH_REGISTER("test.catch_error", catch_error, "name");

// Calls `name(i)` from the pool's threads.
void tabulate(std::string name, int64_t count, Out out) {
  const Function function(name);
  double* y = out.allocate<double>({count});
  out.parallel_for(count, 1e6, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) y[i] = function(i).real();
  });
}
OPSMITH_REGISTER("test.tabulate", tabulate, "name", "count", "out");

void tabulate_within(std::string name, int64_t count, Out out) {
  const opsmith::Result result = Function("test.tabulate")(name, count);
  out.copy(result.array());
}
OPSMITH_REGISTER("test.tabulate_within", tabulate_within, "name", "count", "out");

// Writes the result before it reads the last array, so an `out` that overlapped one would show.
void add_all(opsmith::List<Floats> terms, Floats start, Out out) {
  start.with_type([&](auto zero) {
    using T = decltype(zero);
    T* y = out.allocate<T>(start.shape());
    std::copy_n(start.data<T>(), start.size(), y);
    for (int32_t k = 0; k < terms.size(); ++k) {
      opsmith::require(terms[k].size() == start.size(), "terms must have the size of start");
      for (int64_t i = 0; i < start.size(); ++i) y[i] += terms[k].data<T>()[i];
    }
  });
}
OPSMITH_REGISTER("test.add_all", add_all, "terms", "start", "out");

void forward_list(std::string name, opsmith::List<Array> arrays, std::optional<Array> more,
                  Out out) {
  const opsmith::Result result = Function(name)(arrays, more);
  out.copy(result.array());
}
OPSMITH_REGISTER("test.forward_list", forward_list, "name", "arrays", "more", "out");

struct Counted {
  static inline int64_t living = 0;
  explicit Counted(int64_t number) : value(number) { ++living; }
  ~Counted() { --living; }
  int64_t value;
};

opsmith::Handle box(int64_t value, std::string type) {
  return {type.c_str(), std::make_unique<Counted>(value)};
}
OPSMITH_REGISTER("test.box", box, "value", "type");

int64_t unbox(opsmith::Handle boxed) { return boxed.as<Counted>("test.box").value; }
OPSMITH_REGISTER("test.unbox", unbox, "boxed");

int64_t living() { return Counted::living; }
OPSMITH_REGISTER("test.living", living);

opsmith::Handle forward_handle(std::string name, opsmith::Handle handle) {
  return Function(name)(handle).handle();
}
OPSMITH_REGISTER("test.forward_handle", forward_handle, "name", "handle");

// A result that nobody asks for is dropped at once.
void box_unseen() {
  const OpsmithValue arguments[] = {opsmith_int(1), opsmith_text("test.box")};
  opsmith::check(opsmith_call(opsmith_get_function("test.box"), arguments, 2, nullptr));
}
OPSMITH_REGISTER("test.box_unseen", box_unseen);

// An array must not outlive its Result, so a temporary one lends none.
template <class Result, class = void>
constexpr bool kLends = false;
template <class Result>
constexpr bool kLends<Result, std::void_t<decltype(std::declval<Result>().array())>> = true;
static_assert(kLends<opsmith::Result&> && !kLends<opsmith::Result>);

void layers(Floats x, Floats weight, std::optional<Floats> bias, int64_t count, Out out) {
  const Function dense("npx.fully_connected");
  opsmith::Result y = dense(x, weight, bias, std::nullopt, std::nullopt, true);
  while (--count > 0) y = dense(y.array(), weight, bias, std::nullopt, std::nullopt, true);
  out.copy(y.array());
}
OPSMITH_REGISTER("test.layers", layers, "x", "weight", "bias", "count", "out");
