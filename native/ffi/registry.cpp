#include "ffi/registry.h"

#include <exception>
#include <new>

namespace opsmith {
namespace {

std::map<std::string, Function, std::less<>>& functions() {
  // Never destroyed: a daemon thread may be inside a call while the process exits.
  static auto* map = new std::map<std::string, Function, std::less<>>;
  return *map;
}

}  // namespace

const std::map<std::string, Function, std::less<>>& registry() { return functions(); }

Registration add_to_registry(Function function) {
  const std::size_t begin = function.name.find('.') + 1;
  function.label = function.name.substr(begin, function.name.find('.', begin) - begin);
  functions().emplace(function.name, function);
  return {};
}

std::optional<Error> Function::call(const Value* arguments, Host& host, Value& result) const {
  result.type = Value::Type::kNone;
  try {
    body(*this, arguments, host, result);
    return std::nullopt;
  } catch (const Error& error) {
    return Error{error.kind, label + ": " + error.message};
  } catch (const std::bad_alloc&) {
    return Error{ErrorKind::kMemory, label + ": no memory for temporary values"};
  } catch (const std::exception& error) {
    return Error{ErrorKind::kRuntime, label + ": " + error.what()};
  }
}

}  // namespace opsmith
