// The epilogues that no kernel inlines. A curve takes a second pass over the results, which is
// quicker than a call for each vector.
#include "ops/matrix/kernels/finish.h"

namespace opsmith {
inline namespace OPSMITH_ISA {
namespace {

template <class T>
OPSMITH_INLINE void run_before_curve(Epilogue<T> epilogue, Along along, Index filter, const T* sums,
                                     Index count, T* y) {
  const auto run = [&](auto finisher_at) __attribute__((always_inline)) {
    for_each_vector<T>(count, [&](Index i, Index lanes) __attribute__((always_inline)) {
      const Vec<T> values = load_up_to(sums + i, lanes);
      store_up_to(y + i, finisher_at(i, lanes).before_curve(values, y + i, lanes), lanes);
    });
  };
  if (along == Along::kPixels) {
    return run([same = Finisher<T>(epilogue, along, filter)](Index, Index) { return same; });
  }
  run([&](Index i, Index lanes) {
    return Finisher<T>(epilogue, Along::kFilters, filter + i, lanes);
  });
}

template <class T>
OPSMITH_INLINE void apply_curve(ActivationType type, T* y, Index stride, Index rows,
                                Index columns) {
  if (!is_curved(type)) return;
  stride == columns ? activate_rows(type, y, 0, 1, rows * columns)
                    : activate_rows(type, y, stride, rows, columns);
}

}  // namespace

template <class T>
[[gnu::flatten]] void finish_tile(const Epilogue<T>& epilogue, Along along, Index filter, T* y,
                                  Index stride, Index rows, Index columns) {
  if (epilogue.bias || epilogue.residual_offset || !is_curved(epilogue.activation)) {
    for (Index row = 0; row < rows && !is_empty(epilogue); ++row) {
      T* const at = y + row * stride;
      run_before_curve(epilogue, along, filter + (along == Along::kPixels ? row : 0), at, columns,
                       at);
    }
  }
  apply_curve(epilogue.activation, y, stride, rows, columns);
}

template <class T>
[[gnu::flatten]] void finish_fused_run(const Epilogue<T>& epilogue, Along along, Index filter,
                                       const T* sums, Index count, T* y) {
  run_before_curve(epilogue, along, filter, sums, count, y);
  apply_curve(epilogue.activation, y, 0, 1, count);
}

template <Along kAlong, class T>
[[gnu::flatten]] void finish_fused_transposed(const Epilogue<T>& epilogue, Index filters_apart,
                                              const T* sums, Index stride, Index rows,
                                              Index columns, T* y, Index y_stride) {
  transpose(sums, stride, rows, columns, y, y_stride, false,
            [epilogue, filters_apart](Vec<T> values, const T* at, Index lanes, Index y_row,
                                      Index y_column) {
              const Index filter =
                  y_row * filters_apart + (kAlong == Along::kFilters ? y_column : 0);
              return Finisher<T>(epilogue, kAlong, filter, lanes).before_curve(values, at, lanes);
            });
  apply_curve(epilogue.activation, y, y_stride, columns, rows);
}

#define OPSMITH_FINISHES(T)                                                                   \
  template void finish_tile(const Epilogue<T>&, Along, Index, T*, Index, Index, Index);       \
  template void finish_fused_run(const Epilogue<T>&, Along, Index, const T*, Index, T*);      \
  template void finish_fused_transposed<Along::kFilters>(const Epilogue<T>&, Index, const T*, \
                                                         Index, Index, Index, T*, Index);     \
  template void finish_fused_transposed<Along::kPixels>(const Epilogue<T>&, Index, const T*,  \
                                                        Index, Index, Index, T*, Index)

OPSMITH_FINISHES(float);
OPSMITH_FINISHES(double);

}  // namespace OPSMITH_ISA
}  // namespace opsmith
