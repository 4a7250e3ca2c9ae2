// Cuts a resampling into passes: the last two axes together if they can be, and others alone.
#include "ops/resize/resample.h"

#include "ops/copy/contiguous.h"
#include "ops/resize/lane_table.h"

namespace opsmith {
namespace {

// Rows are resampled with their pixels only if a ring of them fits in the scratch memory.
constexpr Index kLongestRowBytes = kScratchBytes / 2 / Pass<float>::kLargestRing;
constexpr Index kElementsPerRun = 16384;

template <class T>
struct Step {
  const Table<T>*down, *across;  // The first may be null.

  double growth() const {
    const double along = 1.0 * across->outputs() / across->inputs;
    return down ? along * down->outputs() / down->inputs : along;
  }
};

// Those that shrink come first, so nothing in between is larger than both the data and the result.
template <class T>
int list_steps(const Tensor& data, const Tables<T>& tables, Step<T>* steps) {
  int count = 0;
  for (const Table<T>& table : tables) steps[count++] = {nullptr, &table};
  if (count < 2) return count;
  const Table<T>&down = tables[count - 2], &across = tables[count - 1];
  const Index pixel = data.shape.slice(across.axis + 1, data.rank()).product() * sizeof(T);
  if (down.axis + 1 == across.axis &&
      max(across.inputs, across.outputs()) <= kLongestRowBytes / pixel) {
    steps[--count - 1] = {&down, &across};
  }
  if (count > 1) {
    std::stable_sort(steps, steps + count,
                     [](const Step<T>& a, const Step<T>& b) { return a.growth() < b.growth(); });
  }
  return count;
}

// Resampling along a row costs more than summing rows, so it is done where there are fewer of
// them, unless it skips most of the row.
template <class T>
Index ring_for(const Table<T>& down, const Table<T>& across, Index channels) {
  const bool skips_most = across.tap_count() * max(channels, 8) < across.inputs * channels;
  if (down.outputs() <= down.inputs && !skips_most) return 0;
  const Index reach = down.reach();
  Index ring = 1;
  while (ring < reach) ring *= 2;
  return ring <= Pass<T>::kLargestRing ? ring : 0;
}

template <bool kPicks, class T>
void run_step(const Step<T>& step, const Tensor& x, void* y, const Out& out) {
  const Table<T>& across = *step.across;
  const Taps<T> down = step.down ? step.down->view() : Taps<T>{};
  const Index planes = x.shape.slice(0, (step.down ? *step.down : across).axis).product();
  const Index pixel = x.shape.slice(across.axis + 1, x.rank()).product() * item_size(x.dtype);
  if (kPicks && (pixel == 1 || pixel == 2 || pixel == 4) && across.repeats() == 2) {
    if (const Index repeats = step.down ? step.down->repeats() : 1) {
      const Doubling doubling{x.memory, y, across.inputs * pixel, pixel, repeats};
      const double cost = (0.2 * doubling.row_bytes + 5) * planes * down.outputs;
      return solve(out, doubling, planes * down.inputs, cost);
    }
  }
  const Index item = min(item_size(x.dtype), sizeof(T));  // 8 bytes are picked as two floats.
  const Index channels = pixel / item, rows = planes * down.outputs;

  const Isa isa = active_isa;
  const LaneTable<T> lanes(across, channels, item == sizeof(T) ? rows : 0, isa);
  // Runs of narrow pixels must start at whole vectors.
  const Index run = step.down       ? across.outputs()
                    : channels < 16 ? kElementsPerRun / 16
                                    : ceil_div(kElementsPerRun, channels);
  const Index ring = step.down && !kPicks ? ring_for(*step.down, across, channels) : 0;
  const Pass<T> pass{x.memory, y, channels, down, across.view(), lanes.view(), run, ring};

  const Index units = rows * ceil_div(across.outputs(), run);
  const double summed_rows = step.down && !kPicks ? 1.0 * planes * step.down->tap_count() : 0;
  const double cost = 0.06 * pixel * summed_rows * (ring ? across.outputs() : across.inputs) +
                      (0.1 * pixel + !pass.lanes.taps) * rows * across.tap_count() + 20.0 * units;
  if constexpr (kPicks) {
    solve_on(isa, out, Picking{pass, item}, units, cost);
  } else if (channels >= 32 && step.down && step.down->has_pairs() && across.has_pairs()) {
    solve_on(isa, out, CornerPass<T>{pass}, units, cost);
  } else {
    solve_on(isa, out, pass, units, cost);
  }
}

template <bool kPicks, class T>
void run_steps(const Tensor& data, const Tables<T>& tables, void* result, const Out& out) {
  if (tables.empty()) return copy_contiguous(data, result, out);
  Step<T> steps[kMaxRank];
  const int count = list_steps(data, tables, steps);
  Index sizes[kMaxRank];
  std::copy_n(data.shape.values, data.rank(), sizes);
  Tensor x{data.memory, {sizes, data.rank()}, nullptr, data.dtype};
  std::optional<Buffer> between[2];
  for (int i = 0; i < count; ++i) {
    const auto [down, across] = steps[i];
    void* y = result;
    if (i < count - 1) {
      Index bytes = x.size() * item_size(x.dtype) / across->inputs;
      if (down) bytes = bytes / down->inputs * down->outputs();
      y = between[i % 2].emplace(bytes * across->outputs(), "of partly resized data").data();
    }
    run_step<kPicks>(steps[i], x, y, out);
    x.memory = y;
    sizes[across->axis] = across->outputs();
    if (down) sizes[down->axis] = down->outputs();
  }
}

}  // namespace

template <class T>
void resample_by_sums(const Tensor& data, const Tables<T>& tables, void* result, const Out& out) {
  if (data.dtype == kFloatDType<T>) return run_steps<false>(data, tables, result, out);
  const Buffer widened(data.size() * sizeof(T), "of converted data");
  const Tensor x{widened.data(), data.shape, nullptr, kFloatDType<T>};
  copy_contiguous(data, x.dtype, x.memory, out);
  if (!is_float(data.dtype)) return run_steps<false>(x, tables, result, out);

  Index count = data.size();
  for (const Table<T>& table : tables) count /= table.inputs;
  for (const Table<T>& table : tables) count *= table.outputs();
  const Buffer sums(count * sizeof(T), "of sums");
  run_steps<false>(x, tables, sums.data(), out);
  copy_contiguous({sums.data(), {&count, 1}, nullptr, x.dtype}, data.dtype, result, out);
}

template void resample_by_sums(const Tensor&, const Tables<float>&, void*, const Out&);
template void resample_by_sums(const Tensor&, const Tables<double>&, void*, const Out&);

void resample_by_picks(const Tensor& data, const Tables<float>& tables, void* result,
                       const Out& out) {
  run_steps<true>(data, tables, result, out);
}

}  // namespace opsmith
