// opsmith's functions as tvm-ffi's. It is compiled on first use, against the installed tvm-ffi.
#include <dlpack/dlpack.h>
#include <opsmith.h>
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/shape.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>
#include <tvm/ffi/function.h>

#include <forward_list>
#include <string>
#include <utility>
#include <vector>

namespace {

namespace ffi = tvm::ffi;

[[noreturn]] void fail(int status, const std::string& message) {
  static constexpr const char* kKinds[] = {"TypeError", "ValueError", "IndexError", "AxisError",
                                           "MemoryError"};
  const bool has_kind = status <= OPSMITH_MEMORY_ERROR;
  throw ffi::Error(has_kind ? kKinds[status - OPSMITH_TYPE_ERROR] : "RuntimeError", message, "");
}

// One call, and what its packed values borrow.
class Call {
 public:
  explicit Call(const OpsmithFunction* function) : function_(function) {}
  ~Call() { opsmith_release(&result_); }

  ffi::Any run(ffi::PackedArgs arguments) {
    if (arguments.size() > OPSMITH_MAX_PARAMETERS) reject("got too many arguments");
    OpsmithValue values[OPSMITH_MAX_PARAMETERS];
    for (int i = 0; i < arguments.size(); ++i) values[i] = pack(arguments[i], i);
    if (const int status = opsmith_call(function_, values, arguments.size(), &result_)) {
      fail(status, opsmith_last_error());
    }
    if (result_.count == 0) return unpack(result_.value);
    ffi::Any first = result_.tensors[0] ? take(0) : given_out(arguments);
    if (result_.count == 1) return first;
    ffi::Array<ffi::Any> all{first};
    for (int i = 1; i < result_.count; ++i) all.push_back(take(i));
    return all;
  }

 private:
  [[noreturn]] void reject(const std::string& problem) const {
    fail(OPSMITH_TYPE_ERROR, opsmith_function_name(function_) + (": " + problem));
  }

  OpsmithValue pack(ffi::AnyView given, int position) {
    switch (given.type_index()) {
      case kTVMFFINone:
        return opsmith_none();
      case kTVMFFIBool:
        return opsmith_bool(given.cast<bool>());
      case kTVMFFIInt:
        return opsmith_int(given.cast<int64_t>());
      case kTVMFFIFloat:
        return opsmith_float(given.cast<double>());
      case kTVMFFITensor:
      case kTVMFFIDLTensorPtr:
        return opsmith_tensor(given.cast<DLTensor*>());
      case kTVMFFIDataType:
        return keep(ffi::DLDataTypeToString(given.cast<DLDataType>()));
    }
    if (auto text = given.try_cast<ffi::String>()) return keep(*text);
    if (auto shape = given.try_cast<ffi::Shape>()) {
      const ffi::Shape& kept = shapes_.emplace_front(std::move(*shape));
      return opsmith_ints(kept.data(), static_cast<int32_t>(kept.size()));
    }
    if (auto list = given.try_cast<ffi::Array<ffi::Tensor>>()) return keep(*list);
    const char* name = opsmith_parameter_name(function_, position);
    reject(std::string(name ? name : "an argument") + " cannot be this " + given.GetTypeKey());
  }

  OpsmithValue keep(const ffi::String& text) {
    const std::string& kept = texts_.emplace_front(text);
    if (kept.find('\0') != kept.npos) reject("a string holds a null character");
    return opsmith_text(kept.c_str());
  }

  OpsmithValue keep(const ffi::Array<ffi::Tensor>& list) {
    std::vector<const DLTensor*>& kept = lists_.emplace_front();
    for (const ffi::Tensor& tensor : owners_.emplace_front(list))
      kept.push_back(tensor.GetDLTensorPtr());
    return opsmith_tensors(kept.data(), static_cast<int32_t>(kept.size()));
  }

  ffi::Any unpack(OpsmithValue value) const {
    switch (value.type) {
      case OPSMITH_BOOL:
        return value.as.integer != 0;
      case OPSMITH_INT:
        return value.as.integer;
      case OPSMITH_FLOAT:
        return value.as.real;
      case OPSMITH_TEXT:
        return ffi::String(value.as.text);
      case OPSMITH_HANDLE:
        reject("returns a handle, which tvm-ffi cannot carry");
      default:
        return nullptr;
    }
  }

  ffi::Any take(int at) {
    return ffi::Tensor::FromDLPackVersioned(std::exchange(result_.tensors[at], nullptr));
  }

  // `out` comes back if it is last, as in every built-in operator, and has an owner to share.
  ffi::Any given_out(ffi::PackedArgs arguments) const {
    const int last = arguments.size() - 1;
    const bool is_out = opsmith_parameter_name(function_, last) == std::string("out");
    if (is_out && arguments[last].type_index() == kTVMFFITensor) return arguments[last];
    return nullptr;
  }

  const OpsmithFunction* const function_;
  OpsmithResult result_{};
  std::forward_list<std::string> texts_;
  std::forward_list<ffi::Shape> shapes_;
  std::forward_list<ffi::Array<ffi::Tensor>> owners_;
  std::forward_list<std::vector<const DLTensor*>> lists_;
};

ffi::Function wrap(const std::string& name) {
  const OpsmithFunction* function = opsmith_get_function(name.c_str());
  if (!function) fail(OPSMITH_VALUE_ERROR, opsmith_last_error());
  return ffi::Function::FromPacked([function](ffi::PackedArgs arguments, ffi::Any* result) {
    *result = Call(function).run(arguments);
  });
}

[[maybe_unused]] const bool kRegistered =
    (ffi::Function::SetGlobal("opsmith._wrap", ffi::Function::FromTyped(wrap), true), true);

}  // namespace
