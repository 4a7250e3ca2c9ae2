#include "ops/dropout/kernels/dropout.h"

#include "simd/vector.h"

namespace opsmith {
namespace {

using Word = std::uint32_t;
using Words = Vec<Word>;

constexpr Index kHalf = kDropoutBlock / 2;
// Independent chains, which hide each other's latency.
constexpr int kChains = 4;
constexpr Index kBatch = 2 * kChains * kLanes<Word>;
static_assert(kBatch % kDropoutBlock == 0);

// The words of kBatch elements from `first` on. The generator is from Salmon et al., "Parallel
// random numbers: as easy as 1, 2, 3" (2011).
OPSMITH_INLINE void draw(std::uint64_t key, Index first, Word* words) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr Word kParity = 0x1BD11BDA;
  static constexpr Word kLaneNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const Word low = key, high = key >> 32, keys[] = {low, high, low ^ high ^ kParity};
  Words a[kChains], b[kChains];
  OPSMITH_UNROLL
  for (int c = 0; c < kChains; ++c) {
    const Index counter = first / 2 + c * kLanes<Word>;
    a[c] = load(kLaneNumbers) + static_cast<Word>(counter + keys[0]);
    b[c] = splat(static_cast<Word>((counter >> 32) + keys[1]));
  }
  OPSMITH_UNROLL
  for (int round = 0; round < 20; ++round) {
    const int rotation = kRotations[round % 8];
    const Word injection = round / 4 + 1;
    OPSMITH_UNROLL
    for (int c = 0; c < kChains; ++c) {
      a[c] += b[c];
      b[c] = (b[c] << rotation | b[c] >> (32 - rotation)) ^ a[c];
      if (round % 4 < 3) continue;
      a[c] += keys[injection % 3];
      b[c] += keys[(injection + 1) % 3] + injection;
    }
  }
  OPSMITH_UNROLL
  for (int c = 0; c < kChains; ++c) {
    const Index counter = c * kLanes<Word>, at = counter / kHalf * kDropoutBlock + counter % kHalf;
    store(words + at, a[c]);
    store(words + at + kHalf, b[c]);
  }
}

template <class T>
void drop(const Dropout<T>& p, const Share& share) {
  using Drawn = typename VectorOf<Word, kLanes<T> * sizeof(Word)>::Unaligned;
  const Bits<T> scale = bits_of(splat(p.scale));
  const Word threshold = p.threshold;
  Word words[kBatch];
  for (Index first = share.begin; first < share.end; first += kBatch) {
    draw(p.key, first, words);
    const auto factors = [&](Index i) {
      const auto kept = *reinterpret_cast<const Drawn*>(words + i) >= threshold;
      return (Vec<T>)(__builtin_convertvector(kept, Bits<T>) & scale);
    };
    const T* const x = p.x + first;
    T* const y = p.y + first;
    const Index count = min(kBatch, share.end - first);
    Index i = 0;
    for (; i + kLanes<T> <= count; i += kLanes<T>) store(y + i, load(x + i) * factors(i));
    if (i < count) store_first(y + i, load_first(x + i, count - i) * factors(i), count - i);
  }
}

}  // namespace

OPSMITH_KERNEL(Dropout, drop);

}  // namespace opsmith
