// Elementwise steps on float32, run one after another on a block that stays in the first cache.
#pragma once

#include "ffi/value.h"
#include "ops/activation/kernels/type.h"
#include "ops/common/kernels/problem.h"

namespace opsmith {

// `OPERATIONS` in onnx/_nodes/chains.py has the same order. A truth is 1 or 0.
enum class Operation : std::uint8_t {
  kOperand,
  kConstant,
  // Of one value.
  kAbsolute,
  kExp,
  kExpm1OfNegative,  // exp(min(a, 0)) - 1
  kLog,
  kSquareRoot,
  // Of two.
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMaximum,
  kMinimum,
  kEqual,
  kLess,
  kLessOrEqual,
  kLeaky,  // a < 0 ? a * b : a
  // Of three.
  kMultiplyAdd,  // It rounds twice, as the separate steps do.
  kClip,         // The bounds b and c are never NaN.
  kRequantise,   // round(a / b) * c, for quotients under 2^22. Ties go to even.
  kWhere,
  // Of one again.
  kErf,
  kActivation,  // Each ActivationType has a number, from this one on.
};

inline constexpr int kMaxChainValues = 64;
// The most elements in a block that uses buffers. Five such arrays fit a first cache of 32 KB.
inline constexpr Index kChainBlock = 1536;

// A unit is a block: the whole of the axes before `cut_axis`, and a piece of that one. Axes are
// listed innermost first, and the results are dense.
struct Chain {
  enum class Reading : std::uint8_t { kInPlace, kOneNumber, kGathered };

  struct Input {
    const char* memory;
    bool holds_bools;
    Reading reading;
    int value;
    Index byte_strides[kMaxRank];
  };

  struct Constant {
    float number;
    int value;
  };

  // Its arguments are numbers of values. Any that it does not need repeat the first.
  struct Step {
    Operation operation;
    int value, arguments[3];
    int buffer;     // Which of the thread's buffers it writes,
    float* result;  // unless it writes to this array.
  };

  int rank, cut_axis;
  Index piece;
  int input_count, constant_count, step_count;
  Index sizes[kMaxRank];
  Constant constants[kMaxChainValues];
  Step steps[kMaxChainValues];
  Input inputs[kMaxChainValues];
};

}  // namespace opsmith
