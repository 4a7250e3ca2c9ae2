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

  OPSMITH_INLINE void fetch(Index bytes) {
    while (bytes > 0 && next_ != end_) {
      Run& run = runs_[next_ % kCapacity];
      for (Index at = 0; at < run.row_bytes; at += 64) prefetch_far(run.row + at);
      prefetch_far(run.row + run.row_bytes - 1);
      bytes -= run.row_bytes;
      if (--run.rows == 0) {
        ++next_;
      } else {
        run.row += run.step;
      }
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
