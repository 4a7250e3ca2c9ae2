// The matrix product with a prepared weight of floats.
#pragma once

#include "ops/matrix/product.h"
#include "ops/weights/weight.h"

namespace opsmith {

// c = epilogue(a weight^T), with the weight seen as (shape[0], depth). c is contiguous, and is not
// empty. It chooses a method and runs it.
template <class T>
void run_prepared_product(const Out& out, Factor a, const Weight& weight, Index depth,
                          Epilogue<T> epilogue, T* c);

}  // namespace opsmith
