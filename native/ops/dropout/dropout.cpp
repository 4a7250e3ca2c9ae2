#include "ops/dropout/kernels/dropout.h"

#include "ops/common/operator.h"

namespace opsmith {
namespace {

static_assert(kElementsTogether % kDropoutBlock == 0);

void check_probability(double p) { require(p >= 0 && p <= 1, "p must be from 0 to 1, got ", p); }

void dropout(const Floats& data, double p, InPlaceOut out) {
  check_probability(p);
  char* const result = static_cast<char*>(out.allocate(data.shape, data.dtype));
  if (result == data.memory) return;
  const Index bytes = data.size() * item_size(data.dtype);
  parallel_for(out.host, bytes, 0.1 * bytes, [&](const Share& share) {
    std::memcpy(result + share.begin, data.data<char>() + share.begin, size(share));
  });
}

void dropout_in_training(const Floats& data, double p, Index key, InPlaceOut out) {
  if (p == 0) return dropout(data, p, out);
  check_probability(p);
  const auto threshold = static_cast<std::uint32_t>(std::min(p * 0x1p32, 0x1p32 - 1));
  with_float_type(data.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Dropout<T> problem{data.data<T>(), allocate<T>(out, data.shape),
                             static_cast<std::uint64_t>(key), threshold,
                             static_cast<T>(p < 1 ? 1 / (1 - p) : 0)};
    solve(out, problem, data.size(), 2.5 * data.size(), kElementsTogether);
  });
}

const Registration kDropout = register_function<dropout>("npx.dropout", "data", "p", "out");
const Registration kTraining =
    register_function<dropout_in_training>("npx.dropout.training", "data", "p", "key", "out");

}  // namespace
}  // namespace opsmith
