// Files of the cache whose readers, such as drivers, trust what they are given.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace lissom::runtime {

// Its checksum, in 16 hexadecimal digits.
std::string digest(std::string_view bytes);

// The bytes after their digest.
std::string seal(std::string_view bytes);
// Nothing if the file is absent or damaged.
std::optional<SharedBytes> unseal(const std::optional<SharedBytes>& file);

}  // namespace lissom::runtime
