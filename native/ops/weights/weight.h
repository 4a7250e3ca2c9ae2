// A prepared weight: values that never change, and the forms in which layers have asked for them.
#pragma once

#include <functional>
#include <vector>

#include "ops/weights/format.h"
#include "runtime/buffer.h"

namespace opsmith {

// Names one arrangement of a weight. `options` are all else that it depends on, such as the
// instruction set's tile, the layout and the groups.
struct FormKey {
  std::string_view name;  // A literal.
  std::array<Index, 4> options{};

  bool operator==(const FormKey& other) const {
    return options == other.options && name == other.name;
  }
};

// Forms are made on first use and last as long as the weight, so a call that finds its form takes
// no lock. Two threads may make one at once; both then use the first to be finished.
// Like any read of data, asking for a form comes after the results are allocated.
class Weight {
 public:
  using Convert = std::function<void(const void* from, void* to, const Out& out)>;
  // Writes one row of a matrix, in `row_dtype(format)`. Many threads call it, and it cannot throw.
  using ReadRow = std::function<void(const void* form, Index row, void* values)>;

  // `fill(stored)` writes the values in `format`. With no `fill` nothing is stored, and the
  // weight must at once be given a form that can be unpacked.
  Weight(Dims shape, DType dtype, WeightFormat format, const std::function<void(void*)>& fill);
  Weight(const Weight&) = delete;
  Weight& operator=(const Weight&) = delete;
  ~Weight();

  // The shape and dtype that it stands for, with no memory.
  const Tensor& array() const { return array_; }
  WeightFormat format() const { return format_; }
  Index bytes_held() const;

  // The form called `key`, of `bytes` bytes. `pack(stored, form, out)` makes it. Given
  // `unpack(form, stored, out)`, which is kept and so captures by value, the form replaces the
  // stored values, and the weight grows no larger. Pass nullptr for a form that loses bits.
  template <class Pack, class Unpack>
  const void* packed(const FormKey& key, Index bytes, Pack pack, Unpack unpack,
                     const Out& out) const {
    return packed(key, bytes, pack, unpack, nullptr, out);
  }

  // With a ReadRow, which is kept too, `embedding` reads this form and needs no copy of its own.
  template <class Pack, class Unpack, class Read>
  const void* packed(const FormKey& key, Index bytes, Pack pack, Unpack unpack, Read read_row,
                     const Out& out) const {
    const Form* form = find(key);
    return (form ? form : add(key, bytes, pack, unpack, read_row, out))->memory->data();
  }

  // Null if no call has made it.
  const void* find_packed(const FormKey& key) const {
    const Form* form = find(key);
    return form ? form->memory->data() : nullptr;
  }

  // The stored bytes, as a form that is kept.
  const void* stored(const Out& out) const;

  // The values in C order, as a form that is kept, for a method with no form of its own.
  template <class T>
  const T* values(const Out& out) const {
    return static_cast<const T*>(values_as(kFloatDType<T>, out));
  }

  // The stored bytes, for as long as the caller holds them.
  std::shared_ptr<const Buffer> borrow_stored(const Out& out) const;

  // Where single rows can be read, for as long as the caller holds this.
  struct Rows {
    std::shared_ptr<const Buffer> memory;
    const ReadRow* read;  // Null if `memory` holds the stored bytes.
  };
  Rows borrow_rows(const Out& out) const;

 private:
  struct Form {
    FormKey key;
    std::shared_ptr<const Buffer> memory;
    Index bytes;
    Convert unpack;
    ReadRow read_row;
    const Form* older = nullptr;
  };

  const Form* find(const FormKey& key) const {
    const Form* form = newest_.load(std::memory_order_acquire);
    while (form && !(form->key == key)) form = form->older;
    return form;
  }

  std::shared_ptr<const Buffer> find_stored() const;
  const Form* add(const FormKey& key, Index bytes, const Convert& pack, Convert unpack,
                  ReadRow read_row, const Out& out) const;
  const Form* publish(Form made) const;
  const void* values_as(DType dtype, const Out& out) const;

  const std::vector<Index> sizes_;
  const Tensor array_;
  const WeightFormat format_;
  const Index stored_bytes_;
  // The stored bytes are let go once a form can give them back. They are borrowed through a weak
  // pointer because an atomic shared one takes a lock, which `fork` could leave taken.
  mutable std::shared_ptr<const Buffer> owned_;
  const std::weak_ptr<const Buffer> stored_;
  mutable std::atomic<bool> is_replaced_{false};
  mutable std::atomic<const Form*> newest_{nullptr};
};

// A parameter that takes a prepared weight too. The tensor then has no memory.
template <class Plain>
struct OrWeight : Plain {
  const Weight* prepared;
};

template <>
struct Unpacker<const Weight*> : PlainUnpacker {
  static const Weight* unpack(Argument a) {
    if (!a.is(Value::Type::kHandle) || !a.value.handle->stands_for) a.reject("a prepared Weight");
    return static_cast<const Weight*>(a.value.handle->object);
  }
};

template <class Plain>
struct Unpacker<OrWeight<Plain>> {
  static constexpr Kind kKind = Unpacker<Plain>::kKind;
  [[gnu::always_inline]] static OrWeight<Plain> unpack(Argument a) {
    if (!a.is(Value::Type::kHandle)) return {Unpacker<Plain>::unpack(a), nullptr};
    const Weight* weight = Unpacker<const Weight*>::unpack(a);
    return {{weight->array()}, weight};
  }
};

}  // namespace opsmith
