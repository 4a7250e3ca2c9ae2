// A dense layer on 8- or 4-bit weights.
#pragma once

#include "ops/matrix/kernels/factor.h"
#include "ops/weights/weight.h"

namespace opsmith {

// y = epilogue(x weight^T), which is not empty. float32 data is rounded to bytes.
void run_integer_product(const Out& out, const Factor& x, const Weight& weight,
                         const Epilogue<float>& epilogue, float* y);

// float64 data is not: it multiplies the values that the weight stands for.
void run_integer_product(const Out& out, const Factor& x, const Weight& weight,
                         const Epilogue<double>& epilogue, double* y);

}  // namespace opsmith
