#include "base/byte_counts.h"

#include <cctype>
#include <charconv>
#include <string>

#include "base/error.h"

namespace lissom {

int64_t parse_bytes(std::string_view option, std::string_view text) {
  int64_t count = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), count);
  std::string unit;
  for (const unsigned char letter : std::string_view(stop, text.end())) {
    if (std::isspace(letter) == 0) unit += static_cast<char>(std::toupper(letter));
  }
  int64_t scale = 1;
  for (const std::string prefix : {"", "K", "M", "G"}) {
    const bool is_meant = unit == prefix || unit == prefix + "B" || unit == prefix + "IB";
    int64_t bytes = 0;
    if (is_meant && error == std::errc() && count >= 0 &&
        !__builtin_mul_overflow(count, scale, &bytes))
      return bytes;
    scale *= 1024;
  }
  fail("{}: \"{}\" is not a number of bytes; write one as 4096, 512M or 2G", option, text);
}

}  // namespace lissom
