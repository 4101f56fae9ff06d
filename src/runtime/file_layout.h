// What the writer and the reader of .lsm files agree on, besides program.fbs.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "runtime/alignment.h"

namespace lissom::runtime {

// As PNG's, it shows up a transfer that took the file for text.
inline constexpr std::array<char, 8> kMagic = {'\x89', 'L', 'S', 'M', '\r', '\n', '\x1a', '\n'};
inline constexpr uint64_t kFormatVersion = 1;

struct FileHeader {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kFormatVersion;
  uint64_t file_bytes = 0;
  uint64_t index_bytes = 0;
  uint64_t index_checksum = 0;
  uint64_t header_checksum = 0;  // Of the fields above.

  std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof(*this)}; }
  std::string_view checked_bytes() const {
    return bytes().substr(0, sizeof(*this) - sizeof(header_checksum));
  }
  int64_t first_blob() const { return padded(static_cast<int64_t>(sizeof(*this) + index_bytes)); }
};

// XXH3, of 64 bits.
uint64_t checksum(std::string_view bytes);

}  // namespace lissom::runtime
