// What a kernel is called in its cubin, which holds no other.
#pragma once

#include <algorithm>
#include <string>

namespace lissom::runtime::cuda {

// The compiler's own names stay. People may write any text, and words that C++ has a use for.
inline std::string function_name(std::string name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  std::ranges::replace_if(name, [&](char c) { return !is_letter(c) && !is_digit(c); }, '_');
  const size_t stem = name.find_last_not_of("0123456789");
  const bool is_numbered = stem != std::string::npos && stem + 1 < name.size() && name[stem] == '_';
  return is_numbered && is_letter(name[0]) ? name : "kernel_" + name;
}

}  // namespace lissom::runtime::cuda
