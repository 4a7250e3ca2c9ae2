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

// Whether `pack_directly` takes this matrix.
bool packs_directly(const Tensor& matrix);

// Gives a weight that was made with no values its panels, in one pass over the matrix.
void pack_directly(const Tensor& matrix, const Weight& weight, const Out& out);

}  // namespace opsmith
