// The weights of a layer, in the form that its products read.
#pragma once

#include "ops/matrix/kernels/panels.h"
#include "ops/recurrent/kernels/recurrence.h"
#include "ops/weights/weight.h"

namespace opsmith {

// A matrix in C order, unless it is prepared.
template <class T>
struct LayerWeight {
  const T* values;
  const Weight* prepared = nullptr;
};

// Some rows of such a matrix.
template <class T>
struct WeightRows {
  LayerWeight<T> weight;
  Range rows;
  Index columns;

  double count() const { return 1.0 * size(rows) * columns; }
};

enum class WeightUse { kInPlace, kPacked, kTransposed };

template <class T>
class PanelMaker {
 public:
  // A prepared weight is packed whatever its use, and only once.
  PanelMaker(Isa isa, WeightUse use) : isa_(isa), use_(use) {}

  // The values that `make` needs room for.
  Index room_for(const WeightRows<T>& part) const {
    return part.weight.prepared || use_ == WeightUse::kInPlace ? 0 : panel_values(part);
  }

  // Moves `room` past what it has taken.
  StepWeight<T> make(const Out& out, const WeightRows<T>& part, T*& room) const {
    if (part.count() == 0) return shaped(part, nullptr, false);
    if (part.weight.prepared) return shaped(part, kept_panels(out, part), true);
    if (use_ == WeightUse::kInPlace) return plain(part, part.weight.values);
    pack(out, part, part.weight.values, room);
    return shaped(part, std::exchange(room, room + panel_values(part)), true);
  }

  Index width() const { return panel_width(isa_) * sizeof(float) / sizeof(T); }

 private:
  StepWeight<T> shaped(const WeightRows<T>& part, const T* values, bool is_packed) const {
    if (use_ == WeightUse::kTransposed) return {values, part.columns, size(part.rows), is_packed};
    return {values, size(part.rows), part.columns, is_packed};
  }

  StepWeight<T> plain(const WeightRows<T>& part, const T* matrix) const {
    return shaped(part, matrix + part.rows.begin * part.columns, false);
  }

  Index panel_values(const WeightRows<T>& part) const {
    const StepWeight<T> sizes = shaped(part, nullptr, true);
    return round_up(sizes.outputs, width()) * sizes.depth;
  }

  void pack(const Out& out, const WeightRows<T>& part, const T* matrix, T* panels) const {
    const StepPacking<T> packing{plain(part, matrix), use_ == WeightUse::kTransposed, panels};
    solve_on(isa_, out, packing, ceil_div(packing.plain.outputs, width()), part.count());
  }

  const T* kept_panels(const Out& out, const WeightRows<T>& part) const {
    const Weight& weight = *part.weight.prepared;
    const auto fill = [&](const void* stored, void* form, const Out&) {
      const Buffer matrix(weight.array().size() * sizeof(T), "for a prepared weight");
      const Tensor values{matrix.data(), weight.array().shape, nullptr, kFloatDType<T>};
      decode(stored, weight.format(), values, out);
      pack(out, part, matrix.data<T>(), static_cast<T*>(form));
    };
    const FormKey key{use_ == WeightUse::kTransposed ? "transposed_step_panels" : "step_panels",
                      {width(), sizeof(T), part.rows.begin, part.rows.end}};
    const Index bytes = panel_values(part) * sizeof(T);
    return static_cast<const T*>(weight.packed(key, bytes, fill, nullptr, out));
  }

  const Isa isa_;
  const WeightUse use_;
};

}  // namespace opsmith
