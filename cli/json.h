// What the commands share to write JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "output.h"

namespace lissom::cli {

using Json = nlohmann::ordered_json;

// A model's names need not be UTF-8. An indent of -1 gives one line.
inline std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

inline void print_json(const Json& json) { line("{}", dump(json, 2)); }

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace lissom::cli
