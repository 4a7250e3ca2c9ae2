#include "ops/matrix/prepared.h"

namespace opsmith {

template <class T>
void run_prepared_product(const Out& out, Factor a, const Weight& weight, Index depth,
                          Epilogue<T> epilogue, T* c) {
  const Factor b = dense_factor(weight.values<T>(out), weight.array().shape[0], depth);
  run_product<T>(out, {a, b, depth, epilogue, c});
}

template void run_prepared_product(const Out&, Factor, const Weight&, Index, Epilogue<float>,
                                   float*);
template void run_prepared_product(const Out&, Factor, const Weight&, Index, Epilogue<double>,
                                   double*);

}  // namespace opsmith
