// Walks the rows in blocks: loads their keys, orders them by the plan's method, writes the results.
#include "ops/sort/kernels/sort.h"

#include "ops/sort/kernels/order.h"
#include "ops/sort/kernels/results.h"
#include "ops/sort/kernels/select.h"

namespace opsmith {
namespace {

template <class Key>
class RowSorter {
 public:
  RowSorter(const Sort<Key>& problem, char* scratch)
      : p_(problem),
        plan_(problem.plan),
        workspace_(problem.workspace ? problem.workspace : scratch + kRadixCountBytes),
        keys_(at<Key>(plan_.keys)),
        phases_{problem.workers, scratch} {}

  // False means abandoned.
  bool sort(RowBlock& block) const {
    block.order = plan_.in_place ? static_cast<Item*>(p_.indices) + block.outers[0] * p_.count
                                 : at<Item>(plan_.order);
    if (plan_.method == SortMethod::kCount) {
      count_places(block);
      write_results(p_, block, {0, p_.wanted});
      return true;
    }
    const bool is_loaded = plan_.block > 1;
    if (is_loaded) gather_raw(p_, block.sources, block.rows, keys_, plan_.key_stride, 1);
    for (Index r = 0; r < block.rows; ++r) {
      const Row row{block.sources[r], is_loaded, keys_ + r * plan_.key_stride,
                    block.order + r * plan_.order_stride};
      if (!(plan_.method == SortMethod::kSelect ? select(row) : order_whole(row))) return false;
    }
    if (plan_.in_place && !p_.values) return true;
    return phases_.over(p_.wanted, 3 * block.rows,
                        [&](Range places) { write_results(p_, block, places); });
  }

 private:
  struct Row {
    const char* source;
    bool is_loaded;  // `keys` already holds the raw values.
    Key* keys;
    Item* order;
  };

  template <class T>
  T* at(Index offset) const {
    return reinterpret_cast<T*>(workspace_ + offset);
  }

  void make_keys(const Row& row, Range range, Key* keys) const {
    row.is_loaded ? encode_in_place(p_.code, keys, size(range))
                  : load_keys(p_, row.source + range.begin * p_.step, size(range), keys);
  }

  RowOrder<Key> row_order(Key* keys, Index count, Item* order) const {
    // Typical floats use a handful of their exponents, and so waste the other bits of that field.
    const int skew = !p_.code.sign ? 0 : p_.item_bytes == 8 ? 8 : p_.item_bytes == 4 ? 5 : 2;
    return {keys, count,  p_.wanted, order, at<Item>(plan_.spare), at<char>(plan_.tables),
            skew, phases_};
  }

  bool order_whole(const Row& row) const {
    return row_order(row.keys, p_.count, row.order).run([&](Range range) {
      make_keys(row, range, row.keys + range.begin);
    });
  }

  // On noise few keys beat all those before them, but in a row that keeps improving, all do.
  [[gnu::noinline]] Key sampled_cutoff(const Row& row, Range range, Index samples,
                                       Index part) const {
    Key* const keys =
        at<Key>(plan_.samples + part * sample_bytes(p_.count, p_.wanted, sizeof(Key)));
    with_raw_type<Key>(p_.item_bytes, [&](auto zero) {
      // One from each stretch, at offsets that follow no period of the data's.
      const Index stretch = size(range) / samples;
      const std::uint64_t reach = min(stretch, Index{1} << 32);
      std::uint32_t random = 0;
      for (Index i = 0; i < samples; ++i, random = random * 1664525 + 1013904223) {
        const Index position = range.begin + i * stretch + (random * reach >> 32);
        keys[i] = read_raw<decltype(zero)>(row.source + position * p_.step);
      }
    });
    encode_in_place(p_.code, keys, samples);
    return find_cutoff(keys, samples, p_.wanted, keys).key;
  }

  bool select(const Row& row) const {
    constexpr Index kChunk = 1024;
    const Index bytes = selector_bytes(p_.wanted, sizeof(Key));
    const bool fed = phases_.each(plan_.selectors, p_.count, [&](Index part, char*) {
      auto& selector = Selector<Key>::start(at<char>(plan_.candidates + part * bytes), p_.wanted);
      const Range whole = split(p_.count, plan_.selectors, part, kChunk);
      const Index samples = sample_size(size(whole), p_.wanted);
      const auto look_ahead = [&] { return sampled_cutoff(row, whole, samples, part); };
      const Index patience =
          size(whole) < 4 * samples ? size(whole) + 1 : samples + selection_capacity(p_.wanted);
      alignas(64) Key buffer[kChunk];
      for (Index first = whole.begin; first < whole.end; first += kChunk) {
        const Range chunk{first, min(first + kChunk, whole.end)};
        Key* const keys = row.is_loaded ? row.keys + first : buffer;
        make_keys(row, chunk, keys);
        selector.feed(keys, size(chunk), first, patience, look_ahead);
        if (chunk.end % (1 << 20) == 0 && cancelled()) return false;
      }
      selector.trim();
      return true;
    });
    if (!fed) return false;

    Selector<Key>& best = *at<Selector<Key>>(plan_.candidates);
    for (Index part = 1; part < plan_.selectors; ++part) {
      best.merge(*at<Selector<Key>>(plan_.candidates + part * bytes));
    }
    best.trim();
    if (best.is_ordered()) {
      for (Index i = 0; i < p_.wanted; ++i) row.order[i] = best.positions()[i];
      return true;
    }
    return row_order(best.keys(), p_.wanted, row.order).run([](Range) {}) &&
           phases_.over(p_.wanted, 2, [&](Range places) {
             for (Index i = places.begin; i < places.end; ++i) {
               row.order[i] = best.positions()[row.order[i]];
             }
           });
  }

  // Compares every pair of keys, a vector of rows at a time. No branch depends on the data.
  void count_places(const RowBlock& block) const {
    constexpr int kWidth = kLanes<Key>;
    const Index count = p_.count;
    Vec<Key>* const keys = at<Vec<Key>>(plan_.keys);
    Vec<Key>* const places = at<Vec<Key>>(plan_.spare);
    for (Index first = 0; first < block.rows; first += kWidth) {
      const Index rows = min(kWidth, block.rows - first);
      gather_raw(p_, block.sources + first, rows, keys_, 1, kWidth);
      encode_in_place(p_.code, keys_, count * kWidth);
      // Each key starts at its position. A pair that is out of order trades one place.
      places[0] = Vec<Key>{};
      for (Index i = count % 2; i < count; i += 2) enter_pair(keys, places, i);
      for (Index r = 0; r < rows; ++r) {
        Item* const order = block.order + (first + r) * plan_.order_stride;
        const Key* const place = reinterpret_cast<const Key*>(places) + r;
        for (Index i = 0; i < count; ++i) order[place[i * kWidth]] = i;
      }
    }
  }

  // Enters keys i and i + 1 among those before them.
  OPSMITH_INLINE static void enter_pair(const Vec<Key>* keys, Vec<Key>* places, Index i) {
    const Vec<Key> a = keys[i], b = keys[i + 1], swapped = a > b;
    Vec<Key> place_a = static_cast<Key>(i) - swapped, place_b = static_cast<Key>(i + 1) + swapped;
#pragma GCC unroll 2
    for (Index j = 0; j < i; ++j) {
      const Vec<Key> over_a = keys[j] > a, over_b = keys[j] > b;
      place_a += over_a;
      place_b += over_b;
      places[j] -= over_a + over_b;
    }
    places[i] = place_a;
    places[i + 1] = place_b;
  }

  const Sort<Key>& p_;
  const SortPlan& plan_;
  char* const workspace_;
  Key* const keys_;
  const Phases phases_;
};

template <class Key>
void sort_rows(const Sort<Key>& p, const Share& share) {
  const RowSorter<Key> sorter(p, share.scratch);
  const Index run_length = p.rows->sizes[0], run_stride = p.rows->strides[0];
  Index outer = share.begin / p.inner, inner = share.begin % p.inner, left_in_run = 0;
  const char* source = nullptr;
  RowBlock block;
  for (Index row = share.begin; row < share.end;) {
    block.rows = min(p.plan.block, share.end - row);
    for (Index r = 0; r < block.rows; ++r, ++row, --left_in_run, source += run_stride) {
      if (left_in_run == 0) {
        source = p.data + row_offset(*p.rows, row);
        left_in_run = run_length - row % run_length;
      }
      block.sources[r] = source;
      block.outers[r] = outer;
      block.inners[r] = inner;
      if (++inner < p.inner) continue;
      inner = 0;
      ++outer;
    }
    if (!sorter.sort(block)) return;
  }
}

}  // namespace

OPSMITH_PLAIN_KERNEL(Sort<std::int32_t>, sort_rows);
OPSMITH_PLAIN_KERNEL(Sort<std::int64_t>, sort_rows);

}  // namespace opsmith
