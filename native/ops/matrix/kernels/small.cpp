#include "ops/matrix/kernels/small.h"

#include "ops/matrix/kernels/finish.h"
#include "ops/matrix/kernels/reading.h"

namespace opsmith {
namespace {

template <class T>
[[gnu::noinline]] void multiply_ready(const Product<T>& p, Rows<T> a, Rows<T> b) {
  const Index rows = p.a.count, columns = p.b.count, depth = p.depth;
  const Epilogue<T> epilogue = p.epilogue;
  T* c = p.c;
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) {
      T sum = 0;
      for (Index k = 0; k < depth; ++k)
        sum += a.first[i * a.stride + k] * b.first[j * b.stride + k];
      finish_one<T>(epilogue, j, sum, c++);
    }
  }
}

template <class T>
[[gnu::noinline]] void convert_and_multiply(const Product<T>& p) {
  constexpr Index kStride = 16;  // Whole vectors, on every instruction set.
  static_assert(SmallProduct<T>::kLongestSide <= kStride);
  alignas(64) T a[kStride * kStride], b[kStride * kStride];
  pack_along(p.a, {0, p.a.count}, {0, p.depth}, a, kStride);
  pack_along(p.b, {0, p.b.count}, {0, p.depth}, b, kStride);
  multiply_ready<T>(p, {a, kStride}, {b, kStride});
}

template <class T>
void small_product(const SmallProduct<T>& small, const Share&) {
  const Product<T>& p = small.product;
  const auto is_ready = [](const Factor& f) {
    return f.dtype == kDTypeOf<T> && runs_along_depth(f);
  };
  if (!is_ready(p.a) || !is_ready(p.b)) return convert_and_multiply(p);
  multiply_ready<T>(p, {reinterpret_cast<const T*>(p.a.memory), p.a.step},
                    {reinterpret_cast<const T*>(p.b.memory), p.b.step});
}

}  // namespace

OPSMITH_KERNEL(SmallProduct, small_product);

}  // namespace opsmith
