// Reading the lists that people type, and writing counts for them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lissom {

inline constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";

std::string_view trim(std::string_view text);

// Cuts at each of the separators, and trims the parts. Blank ones stay, so there is at least one.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// Takes true and false, also as Python writes them, and 1 and 0. Throws an Error that names the
// key.
bool parse_flag(std::string_view key, std::string_view text);

// "1 node" or "3 nodes". `plural` is for a noun that does not just take an s.
std::string counted(int64_t count, std::string_view noun, std::string_view plural = {});

}  // namespace lissom
