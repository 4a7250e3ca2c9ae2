// Finding a function and calling it from C. The rules are those of native/python/call.cpp.
#include <atomic>
#include <forward_list>
#include <utility>

#include "c/caller_lock.h"
#include "c/copy.h"
#include "c/dlpack.h"
#include "c/status.h"
#include "c/values.h"
#include "ffi/overlap.h"
#include "ffi/promotion.h"
#include "ops/copy/contiguous.h"
#include "runtime/defaults.h"

namespace opsmith::c {
namespace {

static_assert(OPSMITH_MAX_PARAMETERS == kMaxParameters && OPSMITH_MAX_RESULTS == kMaxResults &&
              OPSMITH_MAX_LIST_LENGTH == kMaxListLength);

// A level takes tens of kilobytes of stack, and Python's own limit would come too late.
constexpr int kMaxDepth = 32;
thread_local int depth = 0;

std::atomic<const CallerLock*> caller_lock{nullptr};

OpsmithHandle* handle_in(const OpsmithValue& value) {
  return value.type == OPSMITH_HANDLE ? value.as.handle : nullptr;
}

class Call final : public Host {
 public:
  explicit Call(const Function& function) : function_(function) { ++depth; }
  ~Call() { --depth; }

  // The error has the function's label.
  std::optional<Error> run(const OpsmithValue* given, int count, OpsmithResult* result) {
    if (auto error = attempt([&] { prepare(given, count); })) return function_.labelled(*error);
    Value plain;
    if (auto error = function_.call(values_, count_, *this, plain)) return error;
    if (auto error = attempt([&] { deliver(plain, result); })) return function_.labelled(*error);
    return std::nullopt;
  }

  void* allocate(Dims shape, DType dtype) override {
    OwnedTensor& result = results_[result_count_++];
    if (result_count_ == 1 && out_position_ >= 0) {
      const View& out = *inputs_[out_position_].view;
      check_out(out.tensor(), shape, delivered_as(dtype));
      if (out.tensor().dtype == dtype && out.is_clean() &&
          spares_inputs(function_, values_, out_position_, out.tensor())) {
        return out.tensor().memory;
      }
    }
    result = make_tensor(shape, dtype, "for a result");
    return result->dl_tensor.data;
  }

  DType delivered_as(DType dtype) const override { return promotion_.delivered_as(dtype); }

  void begin_long_work() override {
    const CallerLock* lock = caller_lock;
    released_ = lock ? lock->release() : nullptr;
  }

  void end_long_work() override {
    if (released_) caller_lock.load()->retake(released_);
  }

  bool interrupted() override { return false; }

 private:
  struct Input {
    std::unique_ptr<View> view;
    OwnedTensor copy;
  };

  struct ListInput {
    Kind kind;  // Of an element.
    std::vector<Input> inputs;
    std::vector<Tensor> tensors;
  };

  bool takes_any() const { return function_.arity == kAnyArity; }
  const char* name(int at) const {
    return takes_any() ? "an argument" : function_.parameter_names[at];
  }
  Kind kind(int at) const { return takes_any() ? Kind::kContiguous : function_.kinds[at]; }

  void prepare(const OpsmithValue* given, int count) {
    if (depth > kMaxDepth) fail(ErrorKind::kRuntime, "calls are nested over ", kMaxDepth, " deep");
    const int most = takes_any() ? kMaxParameters : function_.arity;
    if (count < 0 || count > most)
      fail(ErrorKind::kType, "takes ", most, " arguments, got ", count);
    require(given || count == 0, "the arguments are null");
    count_ = takes_any() ? count : most;
    for (int i = 0; i < count_; ++i) values_[i].type = Value::Type::kNone;
    for (int i = 0; i < count; ++i) {
      const bool is_ignored = kind(i) == Kind::kBias && i + 1 < count && is_true(given[i + 1]);
      if (given[i].type != OPSMITH_NONE && !is_ignored) collect(i, given[i]);
    }
    promotion_.settle();
    for (int i = 0; i < count; ++i) {
      if (!inputs_[i].view || i == out_position_) continue;
      if (kind(i) == Kind::kState) check_state(i);
      values_[i].tensor = pack_array(kind(i), inputs_[i]);
    }
    for (ListInput& list : lists_) {
      std::transform(list.inputs.begin(), list.inputs.end(), list.tensors.begin(),
                     [&](Input& input) { return pack_array(list.kind, input); });
    }
  }

  static bool is_true(const OpsmithValue& flag) {
    return (flag.type == OPSMITH_BOOL || flag.type == OPSMITH_INT) && flag.as.integer;
  }

  void collect(int at, const OpsmithValue& given) {
    Value& value = values_[at];
    if (given.type == OPSMITH_TENSOR) {
      value.type = Value::Type::kTensor;
    } else if (given.type == OPSMITH_TENSORS) {
      collect_list(at, given);
    } else {
      pack_plain(given, name(at), value);
    }
    const Argument argument{value, name(at), *this};
    switch (kind(at)) {
      case Kind::kPlain:
        if (given.type == OPSMITH_TENSOR) value = foreign("an array");
        return;
      case Kind::kFloatsList:
      case Kind::kList:
        if (given.type != OPSMITH_TENSORS) argument.reject("a list of arrays");
        return;
      case Kind::kResultType:
      case Kind::kDType: {
        const DType dtype = named_dtype(Unpacker<std::string_view>::unpack(argument), name(at));
        if (kind(at) == Kind::kDType) return pack(value, static_cast<Index>(dtype));
        if (!is_float(dtype)) argument.reject("float16, bfloat16, float32 or float64");
        return promotion_.request_result(dtype);
      }
      case Kind::kOut:
      case Kind::kInPlaceOut:
        if (given.type != OPSMITH_TENSOR) argument.reject("an array or None");
        value.type = Value::Type::kNone;
        out_position_ = at;
        return check_writable(at, view(at, given));
      default:
        if (given.type != OPSMITH_TENSOR) return promotion_.include(kind(at), value);
        promotion_.include(kind(at), view(at, given).tensor().dtype);
    }
  }

  void collect_list(int at, const OpsmithValue& given) {
    require(given.count >= 0 && given.count <= kMaxListLength, name(at), " must have 0 to ",
            kMaxListLength, " arrays, got ", given.count);
    require(given.as.tensors || given.count == 0, name(at), " has entries, but a null pointer");
    ListInput& list = lists_.emplace_front(ListInput{element_of(kind(at)), {}, {}});
    for (int i = 0; i < given.count; ++i) {
      list.inputs.push_back({std::make_unique<View>(given.as.tensors[i], name(at)), nullptr});
      promotion_.include(list.kind, list.inputs.back().view->tensor().dtype);
    }
    list.tensors.resize(given.count);
    values_[at].type = Value::Type::kTensors;
    values_[at].tensors = {list.tensors.data(), given.count};
  }

  static Value foreign(std::string_view what) {
    Value value;
    pack(value, what);
    value.type = Value::Type::kForeign;
    return value;
  }

  const View& view(int at, const OpsmithValue& given) {
    return *(inputs_[at].view = std::make_unique<View>(given.as.tensor, name(at)));
  }

  Tensor pack_array(Kind kind, Input& input) {
    const Tensor& given = input.view->tensor();
    const DType dtype = promotion_.passed_as(kind, given.dtype);
    const bool is_ready = keeps_strides(kind) ? input.view->is_aligned() : input.view->is_clean();
    if (is_ready && dtype == given.dtype && kind != Kind::kState) return given;
    input.copy = make_tensor(given.shape, dtype, "for a contiguous copy");
    const Tensor copied{input.copy->dl_tensor.data, given.shape, nullptr, dtype};
    fill(copied, *input.view);
    if (kind != Kind::kStrided) return copied;
    input.view = std::make_unique<View>(&input.copy->dl_tensor, "a copy");
    return input.view->tensor();
  }

  // `target` is clean.
  void fill(const Tensor& target, const View& source) {
    if (!source.is_aligned()) return copy(source.tensor(), target);
    copy_contiguous(source.tensor(), target.dtype, target.memory, {*this});
  }

  void check_writable(int at, const View& target) const {
    require(!target.may_overlap_itself(), name(at), " is written to, but its elements overlap");
  }

  void check_state(int at) const {
    const View& state = *inputs_[at].view;
    if (!is_float(state.tensor().dtype)) {
      fail(ErrorKind::kType, name(at), " is updated in place, so it must hold floats, got ",
           state.tensor().dtype);
    }
    check_writable(at, state);
    for (int i = 0; i < count_; ++i) {
      if (i == at || !inputs_[i].view || (kind(i) != Kind::kState && i != out_position_)) continue;
      require(!may_overlap(state.tensor(), inputs_[i].view->tensor()), name(at), " and ", name(i),
              " may share memory, but both are written");
    }
  }

  static void check_out(const Tensor& out, Dims shape, DType dtype) {
    require(out.shape == shape, "out has shape ", out.shape, ", but the result has shape ", shape);
    if (out.dtype == dtype) return;
    fail(ErrorKind::kType, "out has dtype ", out.dtype, ", but the result has dtype ", dtype);
  }

  // Everything that can fail comes before the first write to one of the caller's arrays.
  void deliver(const Value& plain, OpsmithResult* result) {
    const bool fills_out = out_position_ >= 0 && result_count_ > 0;
    for (int i = fills_out; i < result_count_; ++i) {
      const View computed(&results_[i]->dl_tensor, "the result");
      const DType wanted = delivered_as(computed.tensor().dtype);
      if (wanted == computed.tensor().dtype) continue;
      OwnedTensor cast = make_tensor(computed.tensor().shape, wanted, "for a result");
      fill({cast->dl_tensor.data, computed.tensor().shape, nullptr, wanted}, computed);
      results_[i] = std::move(cast);
    }
    if (fills_out && results_[0]) {
      const View computed(&results_[0]->dl_tensor, "the result");
      const View& out = *inputs_[out_position_].view;
      out.is_clean() ? fill(out.tensor(), computed) : copy(computed.tensor(), out.tensor());
      results_[0] = nullptr;
    }
    for (int i = 0; i < count_; ++i) {
      if (kind(i) == Kind::kState && inputs_[i].view)
        copy(values_[i].tensor, inputs_[i].view->tensor());
    }
    if (!result) return opsmith_release_handle(handle_in(unpack_plain(plain)));
    result->value = unpack_plain(plain);
    result->count = result_count_;
    for (int i = 0; i < result_count_; ++i) result->tensors[i] = results_[i].release();
  }

  const Function& function_;
  Value values_[kMaxParameters];
  Input inputs_[kMaxParameters];
  std::forward_list<ListInput> lists_;
  OwnedTensor results_[kMaxResults];
  int count_ = 0, result_count_ = 0, out_position_ = -1;
  Promotion promotion_;
  void* released_ = nullptr;
};

const Function* from_handle(const OpsmithFunction* handle) {
  return reinterpret_cast<const Function*>(handle);
}

const OpsmithFunction* to_handle(const Function* function) {
  return reinterpret_cast<const OpsmithFunction*>(function);
}

}  // namespace

void set_caller_lock(const CallerLock& lock) { caller_lock = &lock; }

}  // namespace opsmith::c

using namespace opsmith;

int32_t opsmith_interface_version(void) { return OPSMITH_INTERFACE_VERSION; }

const OpsmithFunction* opsmith_get_function(const char* name) {
  const Function* function = nullptr;
  c::status_of([&] {
    require(name, "opsmith_get_function: the name is null");
    function = find_function(name);
    require(function, "no function is called '", name, "'");
  });
  return c::to_handle(function);
}

const OpsmithFunction* opsmith_next_function(const OpsmithFunction* previous) {
  return c::to_handle(previous ? c::from_handle(previous)->older : newest_function());
}

const char* opsmith_function_name(const OpsmithFunction* function) {
  return function ? c::from_handle(function)->name.c_str() : nullptr;
}

const char* opsmith_parameter_name(const OpsmithFunction* handle, int32_t position) {
  const Function* function = c::from_handle(handle);
  const bool exists = function && position >= 0 && position < function->arity;
  return exists ? function->parameter_names[position] : nullptr;
}

int opsmith_call(const OpsmithFunction* function, const OpsmithValue* arguments, int32_t count,
                 OpsmithResult* result) {
  // Apart from `result`, whose value a caller may be passing back in.
  OpsmithResult made{};
  const int status = c::status_of([&] {
    require(function, "opsmith_call: the function is null");
    apply_defaults();
    c::Call call(*c::from_handle(function));
    if (auto error = call.run(arguments, count, result ? &made : nullptr)) throw *error;
  });
  if (result) *result = made;
  return status;
}

void opsmith_release(OpsmithResult* result) {
  if (!result) return;
  for (OpsmithOwnedTensor* tensor : result->tensors) {
    if (tensor) tensor->deleter(tensor);
  }
  opsmith_release_handle(c::handle_in(result->value));
  *result = {};
}
