// Formatting for messages and generated text.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace lissom {

template <class... Args>
std::string str(std::string_view pattern, const Args&... args);

// The items with `separator` between them, each written as by str().
template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += str("{}", item);
    first = false;
  }
  return text;
}

namespace detail {

std::string format_pattern(std::string_view pattern, fmt::format_args args);

template <class T>
auto printable(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string_view(value);
  } else if constexpr (requires { value.begin(); }) {
    return str("[{}]", join(value));
  } else {
    return std::string(to_string(value));
  }
}

template <class... Args>
std::string format_printable(std::string_view pattern, const Args&... args) {
  return format_pattern(pattern, fmt::make_format_args(args...));
}

}  // namespace detail

// Takes {fmt} patterns. Ranges print as "[a, b]", and our own types through their to_string().
template <class... Args>
std::string str(std::string_view pattern, const Args&... args) {
  return detail::format_printable(pattern, detail::printable(args)...);
}

}  // namespace lissom
