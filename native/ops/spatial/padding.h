// The forms that `pad` may take.
#pragma once

#include "ffi/parameters.h"

namespace opsmith {

// At most one member is set. With none, there is no padding.
struct Padding {
  // As many windows as strides fit the image. An odd cell goes after it, or for kLower before.
  enum class Same { kNo, kUpper, kLower };

  std::optional<PerAxis> even;
  Dims pairs{};  // The cells before and after each axis, in turn.
  Same same = Same::kNo;
};

template <>
struct Unpacker<Padding> : PlainUnpacker {
  [[gnu::always_inline]] static Padding unpack(Argument a) {
    if (a.is(Value::Type::kNone)) return {};
    if (a.is(Value::Type::kInt) || a.is(Value::Type::kDims)) return {Unpacker<PerAxis>::unpack(a)};
    // The only tensor that reaches a plain parameter is the one that the binding makes of pairs.
    if (a.is(Value::Type::kTensor)) {
      const Tensor& pairs = a.value.tensor;
      return {std::nullopt, {pairs.data<Index>(), static_cast<int>(pairs.size())}};
    }
    constexpr std::string_view kWanted =
        "'same', 'same_lower', an integer, or an integer or a (before, after) pair per spatial "
        "axis";
    if (!a.is(Value::Type::kText)) a.reject(kWanted);
    const std::string_view text = a.value.text.view();
    require(text == "same" || text == "same_lower", a.name, " must be ", kWanted, ", got '", text,
            "'");
    return {std::nullopt, {}, text == "same" ? Padding::Same::kUpper : Padding::Same::kLower};
  }
};

// The padding of one axis.
struct Ends {
  Index before, after;

  Index total() const { return before + after; }
};

inline void append(std::string& message, Ends ends) {
  const Index both[] = {ends.before, ends.after};
  ends.before == ends.after ? append(message, ends.before) : append(message, Dims{both, 2});
}

inline Ends split_padding(Index total, Padding::Same same) {
  const Index before = (total + (same == Padding::Same::kLower)) / 2;
  return {before, total - before};
}

}  // namespace opsmith
