#include "runtime/scratch.h"

#include <sys/mman.h>

#include <new>
#include <utility>

#include "runtime/share.h"

namespace opsmith {
namespace {

constexpr Index kHugePage = 2 << 20;
// The rest, on both sides, stays inaccessible: a kernel that overruns faults at once.
constexpr Index kMappedBytes = kScratchBytes + 2 * kHugePage;

}  // namespace

Scratch::~Scratch() {
  if (mapping_) munmap(mapping_, kMappedBytes);
}

void Scratch::swap(Scratch& other) {
  std::swap(mapping_, other.mapping_);
  std::swap(memory_, other.memory_);
  std::swap(is_large_, other.is_large_);
}

char* Scratch::get_large() {
  char* const memory = get();
#ifdef MADV_HUGEPAGE
  if (!std::exchange(is_large_, true)) {
    // Physically contiguous panels spread evenly over the L2 cache's sets. Small pages that are
    // already there would stay.
    madvise(memory, kScratchBytes, MADV_DONTNEED);
    madvise(memory, kScratchBytes, MADV_HUGEPAGE);
  }
#endif
  return memory;
}

char* Scratch::reserve() {
  void* mapping = mmap(nullptr, kMappedBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  char* memory = reinterpret_cast<char*>(round_up(reinterpret_cast<Index>(mapping) + 1, kHugePage));
  if (mprotect(memory, kScratchBytes, PROT_READ | PROT_WRITE) != 0) {
    munmap(mapping, kMappedBytes);
    throw std::bad_alloc();
  }
  mapping_ = mapping;
  memory_ = memory;
#ifdef MADV_HUGEPAGE
  // A thread that makes only small calls must not hold 2 MB for each place that it touches.
  madvise(memory_, kScratchBytes, MADV_NOHUGEPAGE);
#endif
  return memory_;
}

}  // namespace opsmith
