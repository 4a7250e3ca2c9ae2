// A chain's program is an int32 array with a row for each value: (operation, a, b, c, is_result).
// The arguments are earlier rows. For an operand, `a` is its position, and for a constant its bits.
#pragma once

#include "ops/chain/kernels/chain.h"
#include "ops/common/operator.h"

namespace opsmith {

inline constexpr int kMaxChainOperands = 8;
inline constexpr int kMaxChainResults = kMaxResults - 1;  // The order of their axes may follow.

// A set of values, or of axes.
using BitSet = std::uint64_t;

constexpr BitSet only(int member) { return BitSet{1} << member; }
constexpr bool holds(BitSet set, int member) { return set >> member & 1; }
constexpr int lowest(BitSet set) { return __builtin_ctzll(set); }

// A checked copy.
struct ChainProgram {
  struct Row {
    Operation operation;
    int arguments[3];
    BitSet reads;  // Empty for an operand or a constant.
  };

  Row rows[kMaxChainValues];
  int count, result_count = 0;
  BitSet results = 0;

  ChainProgram(const Tensor& table, int operand_count) {
    constexpr Index kColumns = 5;
    if (table.dtype != DType::kInt32) {
      fail(ErrorKind::kType, "program must hold int32, got ", table.dtype);
    }
    require(table.rank() == 2 && table.shape[0] <= kMaxChainValues && table.shape[1] == kColumns,
            "program must have 5 columns and at most ", kMaxChainValues, " rows, but has shape ",
            table.shape);
    count = table.shape[0];
    require(table.memory, "a call cannot be described, since its results depend on its program");
    for (int i = 0; i < count; ++i)
      read(i, table.data<std::int32_t>() + i * kColumns, operand_count);
    require(result_count >= 1 && result_count <= kMaxChainResults, "program must have from 1 to ",
            kMaxChainResults, " results, but has ", result_count);
  }

 private:
  static int arity(Operation operation) {
    if (operation >= Operation::kErf) return 1;
    if (operation >= Operation::kMultiplyAdd) return 3;
    if (operation >= Operation::kAdd) return 2;
    return operation >= Operation::kAbsolute;
  }

  void read(int i, const std::int32_t* fields, int operand_count) {
    constexpr int kOperations =
        static_cast<int>(Operation::kActivation) + static_cast<int>(ActivationType::kNone);
    const int code = fields[0], first = fields[1];
    require(code >= 0 && code < kOperations, "program's row ", i, " has no operation: ", code);
    Row& row = rows[i] = {static_cast<Operation>(code), {first, first, first}, 0};
    require(row.operation != Operation::kOperand || (first >= 0 && first < operand_count),
            "program's row ", i, " reads operand ", first, ", but got ", operand_count);
    for (int k = 0, end = arity(row.operation); k < end; ++k) {
      const int argument = row.arguments[k] = fields[1 + k];
      require(argument >= 0 && argument < i, "program's row ", i,
              " must read earlier rows, but reads row ", argument);
      row.reads |= only(argument);
    }
    if (!fields[4]) return;
    require(row.reads, "program's row ", i, " is a result, so it must compute something");
    results |= only(i);
    ++result_count;
  }
};

}  // namespace opsmith
