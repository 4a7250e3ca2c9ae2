#pragma once

#include "ops/common/kernels/prefetch.h"

namespace opsmith {
inline namespace OPSMITH_ISA {

// A queue of rows that will be needed soon, which the loops fetch a few at a time as they compute.
// A head's rows are short and far apart, so the CPU does not foresee them.
class Fetcher {
 public:
  // What does not fit is dropped.
  void add(const void* first, Index step, Index rows, Index row_bytes) {
    if (rows <= 0 || row_bytes <= 0 || end_ - next_ == kCapacity) return;
    runs_[end_++ % kCapacity] = {static_cast<const char*>(first), step, rows,
                                 min(row_bytes, kLongestRow)};
  }

  // At least a row, if any is waiting.
  OPSMITH_INLINE void fetch(Index bytes) {
    while (bytes > 0 && next_ != end_) {
      Run& run = runs_[next_ % kCapacity];
      const Index step = run.step, row_bytes = run.row_bytes;
      const char* row = run.row;
      Index rows = run.rows;
      for (; bytes > 0 && rows > 0; bytes -= row_bytes, --rows, row += step) {
        const char* const last = row + row_bytes - 1;
        for (const char* line = row; line < last; line += 128) {
          prefetch_far(line);
          prefetch_far(line + 64);
        }
        prefetch_far(last);
      }
      run.row = row, run.rows = rows;
      next_ += rows == 0;
    }
  }

  void clear() { next_ = end_; }

 private:
  struct Run {
    const char* row;
    Index step, rows, row_bytes;
  };

  static constexpr std::size_t kCapacity = 16;
  static constexpr Index kLongestRow = 1024;
  Run runs_[kCapacity];
  std::size_t next_ = 0, end_ = 0;
};

}  // namespace OPSMITH_ISA
}  // namespace opsmith
