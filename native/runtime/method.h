// An operator with several methods first chooses one, from shapes alone, and then runs it. Its
// methods are an enum, named by `choices(Method)`. Tests read which one ran, and force each.
#pragma once

#include <atomic>

#include "ffi/registry.h"

namespace opsmith {

inline constexpr int kNoMethod = -1;

template <class Method>
inline std::atomic<int> forced_method{kNoMethod};
template <class Method>
inline thread_local int last_method = kNoMethod;

// `can_compute(method)` holds a kernel's limits, and `fastest()` picks among those within them.
template <class Method, class CanCompute, class Fastest>
[[gnu::always_inline]] inline Method choose_method(CanCompute can_compute, Fastest fastest) {
  const int forced = forced_method<Method>.load(std::memory_order_relaxed);
  if (__builtin_expect(forced == kNoMethod, true)) return fastest();
  static constexpr auto kNames = choices(Method{});
  require(can_compute(static_cast<Method>(forced)), "the forced method '", kNames[forced],
          "' cannot compute this problem");
  return static_cast<Method>(forced);
}

// Records and returns the method that is about to run.
template <class Method>
Method running(Method method) {
  last_method<Method> = static_cast<int>(method);
  return method;
}

// An enum of methods, as the packed functions see it.
struct Choice {
  std::string_view name;
  std::vector<std::string_view> methods;
  std::atomic<int>& forced;
  int (*last)();
};

Registration add_choice(Choice choice);

template <class Method>
Registration register_methods(std::string_view name) {
  const auto names = choices(Method{});
  return add_choice({name, {names.begin(), names.end()}, forced_method<Method>, [] {
                       return last_method<Method>;
                     }});
}

}  // namespace opsmith
