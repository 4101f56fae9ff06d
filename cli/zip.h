// Zip archives in memory.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace lissom::cli {

// Contents by file name.
using Archive = std::map<std::string, std::string>;

// Throws an Error if the bytes are no archive, or a damaged one.
Archive unzip(std::string_view bytes);
// Without compression.
std::string zip(const Archive& archive);

}  // namespace lissom::cli
