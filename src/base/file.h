// Reading and writing whole files. Errors name the file and the cause.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace lissom {

// Bytes together with what keeps them alive.
struct SharedBytes {
  std::shared_ptr<const std::byte> data;
  size_t size = 0;

  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
  SharedBytes part(size_t offset, size_t length) const {
    return {{data, data.get() + offset}, length};
  }
};

SharedBytes share(std::string bytes);

// Maps a file read-only. An empty file gives no bytes.
SharedBytes map_file(const std::string& path);

// Writes the pieces in order. The file appears whole or not at all.
void write_file(const std::string& path, std::span<const std::string_view> pieces);
void write_file(const std::string& path, std::string_view bytes);

}  // namespace lissom
