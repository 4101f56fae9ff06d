#include "base/words.h"

#include <algorithm>

#include "base/error.h"

namespace lissom {

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t start = 0, end = 0; start <= text.size(); start = end + 1) {
    end = std::min(text.find_first_of(separators, start), text.size());
    parts.push_back(trim(text.substr(start, end - start)));
  }
  return parts;
}

bool parse_flag(std::string_view key, std::string_view text) {
  if (text == "true" || text == "True" || text == "1") return true;
  if (text == "false" || text == "False" || text == "0") return false;
  fail("{} must be true or false, got \"{}\"", key, text);
}

std::string counted(int64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return str("1 {}", noun);
  return plural.empty() ? str("{} {}s", count, noun) : str("{} {}", count, plural);
}

}  // namespace lissom
