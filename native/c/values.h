// The plain values of the C interface to packed values, and back.
#pragma once

#include "ffi/registry.h"
#include "opsmith.h"

namespace opsmith::c {

// Anything but tensors.
inline void pack_plain(const OpsmithValue& given, const char* name, Value& value) {
  switch (given.type) {
    case OPSMITH_NONE:
      value.type = Value::Type::kNone;
      return;
    case OPSMITH_BOOL:
      return pack(value, given.as.integer != 0);
    case OPSMITH_INT:
      return pack(value, static_cast<Index>(given.as.integer));
    case OPSMITH_FLOAT:
      return pack(value, given.as.real);
    case OPSMITH_TEXT:
      require(given.as.text, name, " is null text");
      return pack(value, std::string_view(given.as.text));
    case OPSMITH_INTS: {
      require(given.count >= 0 && given.count <= kMaxRank, name, " must have 0 to ", kMaxRank,
              " entries, got ", given.count);
      require(given.as.integers || given.count == 0, name, " has entries, but a null pointer");
      // Null would mean one integer for every axis.
      static constexpr Index kNoEntries[1] = {};
      const auto* entries = reinterpret_cast<const Index*>(given.as.integers);
      value.type = Value::Type::kDims;
      value.dims = {entries ? entries : kNoEntries, given.count};
      return;
    }
    case OPSMITH_HANDLE:
      require(given.as.handle, name, " is a null handle");
      return pack(value, given.as.handle);
    default:
      fail(ErrorKind::kType, name, " has the unknown type ", given.type);
  }
}

inline OpsmithValue unpack_plain(const Value& value) {
  switch (value.type) {
    case Value::Type::kBool:
      return opsmith_bool(value.integer);
    case Value::Type::kInt:
      return opsmith_int(value.integer);
    case Value::Type::kFloat:
      return opsmith_float(value.real);
    case Value::Type::kText:
      return opsmith_text(value.text.chars);
    case Value::Type::kDims:
      return opsmith_ints(reinterpret_cast<const std::int64_t*>(value.dims.values),
                          value.dims.count);
    case Value::Type::kHandle:
      return opsmith_handle(value.handle);
    default:
      return opsmith_none();
  }
}

}  // namespace opsmith::c
