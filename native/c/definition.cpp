#include "c/definition.h"

#include <algorithm>
#include <atomic>
#include <forward_list>

#include "c/copy.h"
#include "c/dlpack.h"
#include "c/status.h"
#include "c/values.h"
#include "ffi/results.h"
#include "runtime/leave_loop.h"
#include "runtime/parallel.h"

// What a body reaches its caller through.
struct OpsmithCall {
  opsmith::Results results;
  // Kept, so that a body that ignores a failure cannot pass off half a result as whole.
  std::optional<opsmith::Error> failure;
  bool is_in_loop = false;
  std::atomic<bool> was_used_in_loop{false};
};

namespace opsmith::c {
namespace {

constexpr const char* kUsedInLoop = "a result or a loop cannot be made inside parallel_for";

struct Definition {
  decltype(OpsmithDefinition::body) body;
  void* context;
  std::int32_t types[kMaxParameters];
  std::string names[kMaxParameters];
};

// A tensor as the body sees it.
struct Lent {
  OpsmithTensor tensor;
  std::int64_t strides[kMaxRank];
};

// The lists of a call, as the body sees them.
class LentLists {
 public:
  OpsmithValue add(Tensors tensors) {
    std::vector<const OpsmithTensor*>& list = lists_.emplace_front();
    for (const Tensor& tensor : tensors) {
      Lent& lent = elements_.emplace_front();
      list.push_back(&(lent.tensor = to_dlpack(tensor, lent.strides)));
    }
    return opsmith_tensors(list.data(), tensors.count);
  }

 private:
  std::forward_list<Lent> elements_;
  std::forward_list<std::vector<const OpsmithTensor*>> lists_;
};

OpsmithValue unpack(std::int32_t type, Argument argument, Lent& lent, LentLists& lists) {
  if (type & OPSMITH_OPTIONAL && argument.is(Value::Type::kNone)) return opsmith_none();
  switch (type & ~OPSMITH_OPTIONAL) {
    case OPSMITH_BOOL:
      return opsmith_bool(Unpacker<bool>::unpack(argument));
    case OPSMITH_INT:
      return opsmith_int(Unpacker<Index>::unpack(argument));
    case OPSMITH_FLOAT:
      return opsmith_float(Unpacker<double>::unpack(argument));
    case OPSMITH_TEXT:
      require(Unpacker<std::string_view>::unpack(argument).find('\0') == std::string_view::npos,
              argument.name, " holds a null character");
      return unpack_plain(argument.value);
    case OPSMITH_INTS:
      if (!argument.is(Value::Type::kDims)) argument.reject("a tuple of integers");
      return unpack_plain(argument.value);
    case OPSMITH_HANDLE:
      return opsmith_handle(Unpacker<Handle*>::unpack(argument));
    case OPSMITH_TENSORS:
    case OPSMITH_FLOATS_LIST:
      return lists.add(Unpacker<ContiguousList>::unpack(argument));
    case OPSMITH_OUT:
      return opsmith_none();
    default:
      lent.tensor = to_dlpack(Unpacker<Contiguous>::unpack(argument), lent.strides);
      return opsmith_tensor(&lent.tensor);
  }
}

// Runs a user's code, and returns the error that its status stands for.
template <class Code>
std::optional<Error> failure_of(const Code& code) {
  const auto forget_last_error = [] {
    if (!last_error().message.empty()) error_for(OPSMITH_RUNTIME_ERROR);
  };
  forget_last_error();  // An earlier call's error must not be taken for this one's.
  if (const int status = code(); status != OPSMITH_OK) return error_for(status);
  forget_last_error();  // One that the code handled may hold a Python exception, and its frames.
  return std::nullopt;
}

void run(const Function& function, const Value* arguments, int count, Host& host, Value& result) {
  const auto& definition = *static_cast<const Definition*>(function.context.get());
  OpsmithValue values[kMaxParameters];
  Lent lent[kMaxParameters];
  LentLists lists;
  for (int i = 0; i < count; ++i) {
    const Argument argument{arguments[i], function.parameter_names[i], host};
    values[i] = unpack(definition.types[i], argument, lent[i], lists);
  }
  OpsmithCall call{{host, result}, std::nullopt};
  const auto failure =
      failure_of([&] { return definition.body(definition.context, &call, values); });
  if (call.failure) throw *call.failure;
  if (failure) throw *failure;
  call.results.finish();
}

Kind kind_of(const OpsmithParameter& parameter, const char* function) {
  const std::int32_t type = parameter.type & ~OPSMITH_OPTIONAL;
  if (type == OPSMITH_FLOATS) return Kind::kFloats;
  if (type == OPSMITH_TENSOR) return Kind::kContiguous;
  if (type == OPSMITH_FLOATS_LIST) return Kind::kFloatsList;
  if (type == OPSMITH_TENSORS) return Kind::kList;
  if (type == OPSMITH_HANDLE) return Kind::kPlain;
  if (parameter.type == OPSMITH_OUT) return Kind::kOut;
  require(type >= OPSMITH_BOOL && type <= OPSMITH_INTS, "parameter ", parameter.name, " of '",
          function, "' has the unknown type ", parameter.type);
  return Kind::kPlain;
}

Function make_function(const OpsmithDefinition& given) {
  require(given.name, "a definition has a null name");
  const int arity = given.parameter_count;
  require(arity >= 0 && arity <= kMaxParameters, "'", given.name, "' must have 0 to ",
          kMaxParameters, " parameters, got ", arity);
  require(given.body && (given.parameters || arity == 0), "'", given.name,
          "' has a null body or null parameters");
  const auto definition = std::make_shared<Definition>();
  definition->body = given.body;
  definition->context = given.context;
  Function function{given.name, {}, arity, {}, {}, run, definition};
  for (int i = 0; i < arity; ++i) {
    const OpsmithParameter& parameter = given.parameters[i];
    require(parameter.name, "parameter ", i, " of '", given.name, "' has a null name");
    require(!std::count(definition->names, definition->names + i, parameter.name), "'", given.name,
            "' has two parameters called ", parameter.name);
    definition->types[i] = parameter.type;
    definition->names[i] = parameter.name;
    function.kinds[i] = kind_of(parameter, given.name);
    function.parameter_names[i] = definition->names[i].c_str();
  }
  require(std::count(function.kinds, function.kinds + arity, Kind::kOut) <= 1, "'", given.name,
          "' has more than one out parameter");
  return function;
}

// Loading a library again changes nothing.
bool is_registered(const OpsmithDefinition& given) {
  const Function* function = given.name ? find_function(given.name) : nullptr;
  if (!function || function->body != run) return false;
  const auto& known = *static_cast<const Definition*>(function->context.get());
  return known.body == given.body && known.context == given.context;
}

// Runs one of a body's requests.
template <class Work>
int serve(OpsmithCall* call, const Work& work) {
  if (!call) return opsmith_fail(OPSMITH_VALUE_ERROR, "the call is null");
  // The caller may be Python, whose lock a loop's threads do not hold.
  if (call->is_in_loop) {
    call->was_used_in_loop = true;
    return opsmith_fail(OPSMITH_RUNTIME_ERROR, kUsedInLoop);
  }
  if (!call->failure) call->failure = attempt(work);
  return report(call->failure);
}

}  // namespace

void add_definitions(const OpsmithDefinition* list) {
  std::vector<Function> functions;
  for (; list; list = list->next) {
    if (!is_registered(*list)) functions.push_back(make_function(*list));
  }
  add_user_functions(std::move(functions));
}

}  // namespace opsmith::c

using namespace opsmith;

int opsmith_register(const OpsmithDefinition* definitions) {
  return c::status_of([&] { c::add_definitions(definitions); });
}

int opsmith_allocate(OpsmithCall* call, const int64_t* shape, int32_t ndim, OpsmithDType dtype,
                     void** data) {
  if (data) *data = nullptr;
  return c::serve(call, [&] {
    require(data, "opsmith_allocate: data is null");
    *data = call->results.allocate(c::to_shape(shape, ndim, "a result"),
                                   c::to_dtype(dtype, "a result"));
  });
}

int opsmith_return(OpsmithCall* call, OpsmithValue given) {
  return c::serve(call, [&] {
    if (given.type == OPSMITH_TENSORS) fail(ErrorKind::kType, "must return its arrays one by one");
    if (given.type != OPSMITH_TENSOR) {
      Value value;
      c::pack_plain(given, "the result", value);
      return call->results.set(value);
    }
    const c::View view(given.as.tensor, "a result");
    const Tensor& from = view.tensor();
    c::copy(from,
            {call->results.allocate(from.shape, from.dtype), from.shape, nullptr, from.dtype});
  });
}

int opsmith_parallel_for(OpsmithCall* call, int64_t count, double cycles_each,
                         int (*run)(void* context, int64_t begin, int64_t end), void* context) {
  return c::serve(call, [&] {
    require(run, "parallel_for: the function is null");
    require(count >= 0 && count <= INT64_MAX / 2, "parallel_for: count cannot be ", count);
    require(cycles_each >= 0, "parallel_for: cycles_each must be 0 or more, got ", cycles_each);
    std::atomic<bool> has_failed{false};
    std::optional<Error> first_failure;
    const auto run_share = [&](const Share& share) {
      if (has_failed) return;
      leave_loop();
      auto failure = c::failure_of([&] { return run(context, share.begin, share.end); });
      if (failure && !has_failed.exchange(true)) first_failure = std::move(failure);
    };
    call->is_in_loop = true;
    const auto error = attempt([&] {
      parallel_for(call->results.host(), count, count * std::min(cycles_each, 1e12), run_share);
    });
    call->is_in_loop = false;
    if (error) throw *error;
    if (first_failure) throw *first_failure;
    if (call->was_used_in_loop) fail(ErrorKind::kRuntime, c::kUsedInLoop);
  });
}
