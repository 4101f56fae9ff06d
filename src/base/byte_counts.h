// Amounts of memory, as people write them.
#pragma once

#include <cstdint>
#include <string_view>

namespace lissom {

// "4096", "512M", "512 MiB" or "2GB". The units are powers of 1024. Throws an Error that names the
// option.
int64_t parse_bytes(std::string_view option, std::string_view text);

}  // namespace lissom
