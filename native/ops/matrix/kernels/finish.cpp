#include "ops/matrix/kernels/finish.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

template <class T>
void finish_tile(const Epilogue<T>& epilogue, Along along, Index filter, T* y, Index stride,
                 Index rows, Index columns) {
  Epilogue<T> linear = epilogue;
  if (is_curved(linear.activation)) linear.activation = ActivationType::kNone;
  for (Index row = 0; row < rows && !is_empty(linear); ++row) {
    T* const at = y + row * stride;
    along == Along::kFilters ? finish_run<Along::kFilters>(linear, filter, at, columns, at)
                             : finish_run<Along::kPixels>(linear, filter + row, at, columns, at);
  }
  if (is_curved(epilogue.activation)) activate_rows(epilogue.activation, y, stride, rows, columns);
}

template void finish_tile(const Epilogue<float>&, Along, Index, float*, Index, Index, Index);
template void finish_tile(const Epilogue<double>&, Along, Index, double*, Index, Index, Index);

}  // namespace OPSMITH_ISA
}  // namespace opsmith
