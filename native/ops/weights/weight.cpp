#include "ops/weights/weight.h"

namespace opsmith {
namespace {

constexpr FormKey kStored{"stored"};

// An empty weight has memory too, so that no form is null.
std::shared_ptr<const Buffer> make_memory(Index bytes) {
  return std::make_shared<const Buffer>(max(bytes, 1), "for a prepared weight");
}

}  // namespace

Weight::Weight(Dims shape, DType dtype, WeightFormat format, const std::function<void(void*)>& fill)
    : sizes_(shape.values, shape.values + shape.count),
      array_{nullptr, {sizes_.data(), shape.count}, nullptr, dtype},
      format_(format),
      stored_bytes_(stored_bytes(format, shape)),
      owned_(make_memory(fill ? stored_bytes_ : 0)),
      stored_(owned_) {
  if (fill) fill(owned_->data());
}

Weight::~Weight() {
  for (const Form* form = newest_; form;) delete std::exchange(form, form->older);
}

Index Weight::bytes_held() const {
  Index bytes = is_replaced_ ? 0 : stored_bytes_;
  for (const Form* form = newest_; form; form = form->older) bytes += form->bytes;
  return bytes;
}

std::shared_ptr<const Buffer> Weight::find_stored() const {
  // A thread that has seen the flag also sees the form that replaced them.
  while (!is_replaced_) {
    if (auto held = stored_.lock()) return held;
  }
  const Form* kept = find(kStored);
  return kept ? kept->memory : nullptr;
}

std::shared_ptr<const Buffer> Weight::borrow_stored(const Out& out) const {
  if (auto held = find_stored()) return held;
  const Form* form = newest_;
  while (!form->unpack) form = form->older;
  auto memory = make_memory(stored_bytes_);
  form->unpack(form->memory->data(), memory->data(), out);
  return memory;
}

Weight::Rows Weight::borrow_rows(const Out& out) const {
  if (auto held = find_stored()) return {std::move(held), nullptr};
  for (const Form* form = newest_; form; form = form->older) {
    if (form->read_row) return {form->memory, &form->read_row};
  }
  stored(out);
  return {find_stored(), nullptr};
}

const void* Weight::stored(const Out& out) const {
  const Form* form = find(kStored);
  if (form) return form->memory->data();
  const auto copy = [bytes = stored_bytes_](const void* from, void* to, const Out&) {
    std::memcpy(to, from, bytes);
  };
  return publish({kStored, borrow_stored(out), stored_bytes_, copy, nullptr})->memory->data();
}

const void* Weight::values_as(DType dtype, const Out& out) const {
  if (float_dtype(format_) == dtype) return stored(out);
  const auto widen = [&](const void* stored, void* values, const Out&) {
    decode(stored, format_, {values, array_.shape, nullptr, dtype}, out);
  };
  const Index bytes = array_.size() * item_size(dtype);
  return packed({"values", {static_cast<Index>(dtype)}}, bytes, widen, nullptr, out);
}

const Weight::Form* Weight::add(const FormKey& key, Index bytes, const Convert& pack,
                                Convert unpack, ReadRow read_row, const Out& out) const {
  auto memory = make_memory(bytes);
  pack(borrow_stored(out)->data(), memory->data(), out);
  return publish({key, std::move(memory), bytes, std::move(unpack), std::move(read_row)});
}

const Weight::Form* Weight::publish(Form made) const {
  auto form = std::make_unique<Form>(std::move(made));
  form->older = newest_;
  do {
    if (const Form* other = find(form->key)) return other;
  } while (!newest_.compare_exchange_weak(form->older, form.get()));
  if (form->unpack && !is_replaced_.exchange(true)) owned_.reset();
  return form.release();
}

}  // namespace opsmith
