// Tells kinds of files by their names.
#pragma once

#include <algorithm>
#include <string_view>

namespace lissom {

// `extension` has its dot and small letters. The path may have it in capitals too.
inline bool has_extension(std::string_view path, std::string_view extension) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return path.size() >= extension.size() &&
         std::ranges::equal(path.substr(path.size() - extension.size()), extension, {}, lower);
}

}  // namespace lissom
